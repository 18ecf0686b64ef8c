"""TensorRT: cached fixed-shape engines, each binding replayed as a CUDA graph."""

from collections.abc import Callable, Mapping
from typing import Any

from dfm_stream.backends.cuda_runtime import CudaBuffer, CudaDevice
from dfm_stream.backends.interface import GPU_BATCH_SIZES, CallSize
from dfm_stream.backends.tensorrt_engines import engine_file, import_tensorrt, tensorrt_logger
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph, Shape


class TensorRt:
    batch_sizes: tuple[int, ...] = GPU_BATCH_SIZES

    def __init__(self, gpu: int) -> None:
        self._gpu, self._device = gpu, CudaDevice(gpu)
        self._runtime = import_tensorrt().Runtime(tensorrt_logger())
        self._engines: dict[tuple[str, CallSize], Any] = {}

    def allocate(self, shape: Shape) -> CudaBuffer:
        return CudaBuffer(shape, self._device)

    def bind(
        self, graph: Graph, size: CallSize, inputs: Mapping[str, CudaBuffer], outputs: Mapping[str, CudaBuffer]
    ) -> Callable[[], object]:
        self._device.select()
        # A captured graph keeps its context's addresses, so bindings cannot share one.
        context = self._engine(graph, size).create_execution_context()
        if context is None:
            raise DfmError(f"TensorRT cannot run on the {self._device.description}; use --backend onnxruntime")
        buffers = {**inputs, **outputs}
        if not (
            all(context.set_input_shape(name, buffer.shape) for name, buffer in inputs.items())
            and all(tuple(context.get_tensor_shape(name)) == buffer.shape for name, buffer in outputs.items())
            and all(context.set_tensor_address(name, int(buffer.address)) for name, buffer in buffers.items())
        ):
            raise DfmError(f"the model is damaged ({graph.name}.onnx does not match model.json); export it again")

        def enqueue() -> None:
            if not context.execute_async_v3(int(self._device.stream)):
                raise DfmError(f"TensorRT failed to run {graph.name}.onnx; its log is above")

        # The first run finishes setting the context up, which cannot be captured.
        enqueue()
        self._device.wait()
        return self._device.capture(enqueue)

    def _engine(self, graph: Graph, size: CallSize) -> Any:
        if (graph.name, size) not in self._engines:
            path = engine_file(graph, size, self._gpu)
            engine = self._runtime.deserialize_cuda_engine(path.read_bytes())
            if engine is None:
                path.unlink()
                raise DfmError(
                    f"TensorRT could not load its engine on the {self._device.description}, so the cached copy was "
                    "removed. Try again, or use --backend onnxruntime. TensorRT-RTX supports RTX GPUs only"
                )
            self._engines[graph.name, size] = engine
        return self._engines[graph.name, size]
