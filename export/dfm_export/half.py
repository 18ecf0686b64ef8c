"""A model that computes in half precision, for GPUs. Its ports stay float32, so the engine runs it unchanged."""

from dataclasses import replace

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from dfm_stream.model_folder import Graph, Model


def to_half(model: Model) -> Model:
    encoder, velocity, *whole_steps = map(_convert, (model.encoder, model.velocity, *model.whole_steps))
    return replace(model, encoder=encoder, velocity=velocity, whole_steps=tuple(whole_steps))


def _convert(graph: Graph) -> Graph:
    proto = convert_float_to_float16(onnx.load_from_string(graph.onnx), keep_io_types=True)
    # The converter puts its casts last.
    OnnxModel.graph_topological_sort(proto.graph)
    return replace(graph, onnx=proto.SerializeToString())
