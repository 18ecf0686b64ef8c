"""The little of CUDA that TensorRT needs around it: a stream, buffers and graph capture."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dfm_stream.backends.cuda_driver import gpu_name
from dfm_stream.backends.interface import Array
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Shape

try:
    from cuda.bindings import driver
except ModuleNotFoundError:
    raise DfmError('TensorRT needs cuda-bindings. In a dfm-stream checkout, run: pip install ".[tensorrt]"') from None


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a driver call, which returns its status first."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise DfmError(f"CUDA failed with {result[0].name}")
    return result[1] if len(result) > 1 else None


class CudaDevice:
    def __init__(self, gpu: int) -> None:
        self.description = gpu_name(gpu)
        checked(driver.cuInit(0))
        device = checked(driver.cuDeviceGet(gpu))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(device))
        self.select()
        self.stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        self.release_with(self, driver.cuStreamDestroy, self.stream)

    def select(self) -> None:
        """The current context belongs to the thread, and a stream may move between threads."""
        checked(driver.cuCtxSetCurrent(self._context))

    def wait(self) -> None:
        checked(driver.cuStreamSynchronize(self.stream))

    def release_with(self, owner: object, release: Callable[[Any], object], handle: object) -> None:
        weakref.finalize(owner, _release, self._context, release, handle).atexit = False

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` puts on the stream as a CUDA graph, and return a call that replays it."""
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        checked(driver.cuStreamBeginCapture(self.stream, mode))
        try:
            enqueue()
        finally:
            graph = checked(driver.cuStreamEndCapture(self.stream))
        executable = checked(driver.cuGraphInstantiate(graph, 0))
        checked(driver.cuGraphDestroy(graph))

        def replay() -> None:
            self.select()
            checked(driver.cuGraphLaunch(executable, self.stream))

        self.release_with(replay, driver.cuGraphExecDestroy, executable)
        # The graph uses memory that belongs to whatever `enqueue` holds.
        vars(replay)["recorded"] = enqueue
        return replay


class CudaBuffer:
    """Device memory with a pinned twin on the host."""

    def __init__(self, shape: Shape, device: CudaDevice) -> None:
        self.shape, self._device, self._bytes = shape, device, 4 * math.prod(shape)
        device.select()
        self.address = checked(driver.cuMemAlloc(self._bytes))
        self._pinned = checked(driver.cuMemAllocHost(self._bytes))
        self._host: Array = np.ctypeslib.as_array(ctypes.cast(self._pinned, ctypes.POINTER(ctypes.c_float)), shape)
        device.release_with(self, driver.cuMemFree, self.address)
        device.release_with(self, driver.cuMemFreeHost, self._pinned)
        self.write(0.0)

    def write(self, values: Array | float) -> None:
        self._device.select()
        # An earlier copy may still be reading the pinned memory.
        self._device.wait()
        self._host[...] = values
        checked(driver.cuMemcpyHtoDAsync(self.address, self._pinned, self._bytes, self._device.stream))

    def read(self) -> Array:
        self._device.select()
        checked(driver.cuMemcpyDtoHAsync(self._pinned, self.address, self._bytes, self._device.stream))
        self._device.wait()
        return self._host


def _release(context: object, release: Callable[[Any], object], handle: object) -> None:
    driver.cuCtxPushCurrent(context)
    release(handle)
    driver.cuCtxPopCurrent()
