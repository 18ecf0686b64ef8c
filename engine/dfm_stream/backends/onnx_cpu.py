"""ONNX Runtime on one CPU thread, reading and writing NumPy's memory in place."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np
import onnxruntime

from dfm_stream.backends.interface import CPU_BATCH_SIZES, ONE_FRAME, Array, CallSize
from dfm_stream.backends.onnx_session import bind_values, fastest_form, session_options
from dfm_stream.model_folder import Graph, Shape


class HostBuffer:
    def __init__(self, shape: Shape) -> None:
        self._array = np.zeros(shape, np.float32)
        self.value = onnxruntime.OrtValue.ortvalue_from_numpy(self._array)

    def write(self, values: Array | float) -> None:
        self._array[...] = values

    def read(self) -> Array:
        return self._array


class OnnxCpu:
    batch_sizes: tuple[int, ...] = CPU_BATCH_SIZES

    def allocate(self, shape: Shape) -> HostBuffer:
        return HostBuffer(shape)

    def bind(
        self, graph: Graph, size: CallSize, inputs: Mapping[str, HostBuffer], outputs: Mapping[str, HostBuffer]
    ) -> Callable[[], object]:
        session = _session(graph, size)
        sides = ({name: buffer.value for name, buffer in side.items()} for side in (inputs, outputs))
        return partial(session.run_with_iobinding, bind_values(session, graph, *sides))


# Sessions hold no stream's state and are thread-safe, so all streams share them.
@lru_cache(maxsize=32)
def _session(graph: Graph, size: CallSize) -> onnxruntime.InferenceSession:
    options = session_options(size)
    # For one frame, the bookkeeping costs more than the memory.
    options.enable_mem_reuse = size != ONE_FRAME
    return onnxruntime.InferenceSession(fastest_form(graph, size), options, ["CPUExecutionProvider"])
