"""The little of CUDA that the GPU back ends need around them: a stream, memory and graph capture."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dfm_stream.backends.cuda_driver import gpu_name
from dfm_stream.backends.interface import Array
from dfm_stream.errors import DfmError

try:
    from cuda.bindings import driver
except ModuleNotFoundError:
    raise DfmError('a GPU needs cuda-bindings. In a dfm-stream checkout, run: pip install ".[cuda]"') from None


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

    def allocate(self, count: int) -> "CudaMemory":
        return CudaMemory(count, self)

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


class CudaMemory:
    """Device memory with a pinned twin on the host."""

    def __init__(self, count: int, device: CudaDevice) -> None:
        self._device = device
        device.select()
        self._pointer = checked(driver.cuMemAlloc(4 * count))
        device.release_with(self, driver.cuMemFree, self._pointer)
        self._pinned = checked(driver.cuMemAllocHost(4 * count))
        values = (ctypes.c_float * count).from_address(self._pinned)
        # Views of the twin can outlive this object.
        device.release_with(values, driver.cuMemFreeHost, self._pinned)
        self.address = int(self._pointer)
        self.host: Array = np.ctypeslib.as_array(values)
        self.host.fill(0)
        self.upload(count)
        device.wait()

    def upload(self, count: int) -> None:
        self._device.select()
        checked(driver.cuMemcpyHtoDAsync(self._pointer, self._pinned, 4 * count, self._device.stream))

    def download(self) -> None:
        self._device.select()
        checked(driver.cuMemcpyDtoHAsync(self._pinned, self._pointer, self.host.nbytes, self._device.stream))
        self._device.wait()


def _release(context: object, release: Callable[[Any], object], handle: object) -> None:
    driver.cuCtxPushCurrent(context)
    release(handle)
    driver.cuCtxPopCurrent()
