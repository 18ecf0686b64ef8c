"""Asks the NVIDIA driver whether a GPU is usable. It needs no CUDA package, so it can explain their failures."""

import ctypes
import sys

from dfm_stream.errors import DfmError

NO_GPU_ADVICE = "or use --device cpu, which is fast enough for a live microphone"
# The runtime packages that the extras install are built for CUDA 13.
MIN_DRIVER_CUDA = 13000


def gpu_name(gpu: int) -> str:
    driver, device, name = require_gpu(gpu), ctypes.c_int(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), gpu)
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def require_gpu(gpu: int) -> ctypes.CDLL:
    """Returns the driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise DfmError(
            f"no NVIDIA driver was found. Install it (in Docker, pass --gpus all), {NO_GPU_ADVICE}"
        ) from None
    count, version = ctypes.c_int(), ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        raise DfmError(
            f"the NVIDIA driver found no usable GPU (CUDA error {status}). Check nvidia-smi and "
            f"CUDA_VISIBLE_DEVICES, {NO_GPU_ADVICE}"
        )
    if gpu >= count.value:
        raise DfmError(f"there is no cuda:{gpu}: the driver sees {count.value} GPUs, counted from 0")
    driver.cuDriverGetVersion(ctypes.byref(version))
    if version.value < MIN_DRIVER_CUDA:
        raise DfmError(
            f"the NVIDIA driver supports CUDA {version.value // 1000}, and 13 is needed. Update it to 580 or "
            f"later, {NO_GPU_ADVICE}"
        )
    return driver
