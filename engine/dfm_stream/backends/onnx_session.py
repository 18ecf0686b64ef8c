"""What the two ONNX Runtime back ends share: fixed-shape sessions and their bindings."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from dfm_stream.backends.interface import CallSize, Tensor
from dfm_stream.model_folder import Graph

ERRORS_ONLY = 3


def session_options(size: CallSize) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    # With the shapes fixed, all shape arithmetic folds away at load.
    options.add_free_dimension_override_by_name("streams", size.streams)
    options.add_free_dimension_override_by_name("frames", size.frames)
    return options


def bind_tensors(
    session: onnxruntime.InferenceSession, graph: Graph, tensors: Mapping[str, Tensor], device: str, index: int
) -> onnxruntime.IOBinding:
    inputs, outputs, binding = session.get_inputs(), session.get_outputs(), session.io_binding()
    # Bare addresses carry no size, so a wrong shape would reach past the memory.
    expected = {port.name: tuple(port.shape) for port in (*inputs, *outputs)}
    if expected != {name: tensor.host.shape for name, tensor in tensors.items()}:
        raise graph.mismatch()
    for ports, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
        for port in ports:
            bind(port.name, device, index, np.float32, port.shape, tensors[port.name].address)
    return binding
