"""Builds TensorRT engines from the ONNX graphs, and caches them. TensorRT-RTX can do so without a GPU."""

import hashlib
import importlib
import importlib.util
import platform
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from dfm_stream.atomic import atomic_path
from dfm_stream.backends.interface import CallSize
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph

# Part of the cache key: change it whenever `_build` changes.
BUILD_SETTINGS = "strongly typed, no TF32"


@cache
def import_tensorrt() -> Any:
    """`tensorrt` if it is installed, and otherwise TensorRT-RTX, which has the same interface."""
    if importlib.util.find_spec("tensorrt"):
        return importlib.import_module("tensorrt")
    if importlib.util.find_spec("tensorrt_rtx_bindings"):
        importlib.import_module("tensorrt_rtx_libs")
        return importlib.import_module("tensorrt_rtx_bindings")
    raise DfmError('TensorRT is not installed. In a dfm-stream checkout, run: pip install ".[tensorrt]"')


@cache
def tensorrt_logger() -> Any:
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.ERROR)


def engine_file(graph: Graph, size: CallSize, gpu: int) -> Path:
    """The cached engine for calls of this size, built first if need be."""
    trt = import_tensorrt()
    # An RTX engine is specialised for the GPU as it loads; a plain one, as it is built.
    target = "any RTX GPU" if "rtx" in trt.__name__ else _select_gpu(gpu)
    key = (graph.checksum, size, trt.__name__, trt.__version__, platform.system(), platform.machine(), target)
    digest = hashlib.sha256(repr((*key, BUILD_SETTINGS)).encode()).hexdigest()[:24]
    path = user_cache_path("dfm-stream") / "tensorrt" / f"{graph.name}-{size.streams}x{size.frames}-{digest}.engine"
    if not path.exists():
        with atomic_path(path) as partial:
            partial.write_bytes(_build(graph, size))
    return path


def _select_gpu(gpu: int) -> str:
    from dfm_stream.backends.cuda_runtime import CudaDevice

    return CudaDevice(gpu).description


def _build(graph: Graph, size: CallSize) -> bytes:
    trt, logger = import_tensorrt(), tensorrt_logger()
    builder = trt.Builder(logger)
    strongly_typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if strongly_typed is None else 1 << int(strongly_typed))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph.onnx):
        errors = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
        raise DfmError(f"TensorRT cannot read {graph.name}.onnx: {errors}")
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        shape = [size.streams, *(size.frames if length < 0 else length for length in tuple(tensor.shape)[1:])]
        profile.set_shape(tensor.name, shape, shape, shape)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.clear_flag(trt.BuilderFlag.TF32)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise DfmError(f"TensorRT could not build an engine for {graph.name}.onnx; its log is above")
    return bytes(engine)
