"""ONNX Runtime on one CPU thread, reading and writing NumPy's memory in place."""

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np
import onnxruntime

from dfm_stream.backends.interface import CPU_BATCH_SIZES, ONE_FRAME, Call, CallSize, Tensor
from dfm_stream.backends.onnx_session import bind_tensors, session_options
from dfm_stream.model_folder import Graph


class HostMemory:
    """It is its own twin, so there is nothing to copy."""

    def __init__(self, count: int) -> None:
        self.host = np.zeros(count, np.float32)
        self.address = self.host.ctypes.data

    def upload(self, count: int) -> None:
        pass

    def download(self) -> None:
        pass


class OnnxCpu:
    batch_sizes: tuple[int, ...] = CPU_BATCH_SIZES

    def allocate(self, count: int) -> HostMemory:
        return HostMemory(count)

    def bind(self, graph: Graph, size: CallSize, tensors: Mapping[str, Tensor]) -> Call:
        session = _session(graph, size)
        return partial(session.run_with_iobinding, bind_tensors(session, graph, tensors, "cpu", 0))


# Sessions hold no stream's state and are thread-safe, so all streams share them.
@lru_cache(maxsize=32)
def _session(graph: Graph, size: CallSize) -> onnxruntime.InferenceSession:
    options = session_options(size)
    # For one frame, the bookkeeping costs more than the memory.
    options.enable_mem_reuse = size != ONE_FRAME
    return onnxruntime.InferenceSession(graph.onnx, options, ["CPUExecutionProvider"])
