"""What the two ONNX Runtime back ends share: fixed-shape sessions and their bindings."""

from collections.abc import Mapping
from typing import Any

import onnxruntime

from dfm_stream.backends.interface import ONE_FRAME, CallSize
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph

ERRORS_ONLY = 3


def fastest_form(graph: Graph, size: CallSize) -> bytes:
    return graph.one_frame_onnx if size == ONE_FRAME else graph.onnx


def session_options(size: CallSize) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    # With the shapes fixed, all shape arithmetic folds away at load.
    options.add_free_dimension_override_by_name("streams", size.streams)
    options.add_free_dimension_override_by_name("frames", size.frames)
    return options


def bind_values(
    session: onnxruntime.InferenceSession, graph: Graph, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> onnxruntime.IOBinding:
    """Bind the `OrtValue`s, once they are known to be what the graph takes and gives."""
    expected = {port.name: port.shape for port in (*session.get_inputs(), *session.get_outputs())}
    if expected != {name: value.shape() for name, value in {**inputs, **outputs}.items()}:
        raise DfmError(f"the model is damaged ({graph.name}.onnx does not match model.json); export it again")
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in outputs.items():
        binding.bind_ortvalue_output(name, value)
    return binding
