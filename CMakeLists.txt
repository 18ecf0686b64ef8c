cmake_minimum_required(VERSION 3.21)
project(dfm_stream LANGUAGES C)

# A plain library for ctypes, named like an extension module so that Python's importer can locate it.
add_library(_ring MODULE engine/dfm_stream/live/ring.c)
set_target_properties(_ring PROPERTIES PREFIX "" C_STANDARD 11 C_STANDARD_REQUIRED ON)

if(WIN32)
  set_target_properties(_ring PROPERTIES SUFFIX ".pyd" WINDOWS_EXPORT_ALL_SYMBOLS ON)
else()
  set_target_properties(_ring PROPERTIES SUFFIX ".so")
  find_package(Threads REQUIRED)
  target_link_libraries(_ring PRIVATE Threads::Threads)
endif()

if(MSVC)
  target_compile_options(_ring PRIVATE /experimental:c11atomics)
else()
  target_compile_options(_ring PRIVATE -Wall -Wextra)
endif()

install(TARGETS _ring LIBRARY DESTINATION dfm_stream/live)
