"""TensorRT: cached fixed-shape engines, each binding replayed as a CUDA graph."""

from collections.abc import Mapping
from typing import Any

from dfm_stream.backends.cuda_runtime import CudaDevice
from dfm_stream.backends.interface import GPU_BATCH_SIZES, Call, CallSize, Memory, Tensor
from dfm_stream.backends.tensorrt_engines import engine_file, import_tensorrt, tensorrt_logger
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph


class TensorRt:
    batch_sizes: tuple[int, ...] = GPU_BATCH_SIZES

    def __init__(self, gpu: int) -> None:
        self._gpu, self._device = gpu, CudaDevice(gpu)
        self._runtime = import_tensorrt().Runtime(tensorrt_logger())
        self._engines: dict[tuple[str, CallSize], Any] = {}

    def allocate(self, count: int) -> Memory:
        return self._device.allocate(count)

    def bind(self, graph: Graph, size: CallSize, tensors: Mapping[str, Tensor]) -> Call:
        self._device.select()
        # A captured graph keeps its context's addresses, so bindings cannot share one.
        engine = self._engine(graph, size)
        context = engine.create_execution_context()
        if context is None:
            raise DfmError(f"TensorRT cannot run on the {self._device.description}; use --backend onnxruntime")
        shapes = {name: tensor.host.shape for name, tensor in tensors.items()}
        inputs = [name for name in tensors if engine.get_tensor_mode(name) == import_tensorrt().TensorIOMode.INPUT]
        if not (
            engine.num_io_tensors == len(tensors)
            and all(context.set_input_shape(name, shapes[name]) for name in inputs)
            and all(tuple(context.get_tensor_shape(name)) == shape for name, shape in shapes.items())
            and all(context.set_tensor_address(name, tensor.address) for name, tensor in tensors.items())
        ):
            raise graph.mismatch()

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
                    "removed. If it fails again, use --backend onnxruntime. TensorRT-RTX cannot use an H100 or H200"
                )
            self._engines[graph.name, size] = engine
        return self._engines[graph.name, size]
