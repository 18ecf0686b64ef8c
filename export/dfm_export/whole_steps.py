"""Joins the encoder and the velocity net, so that a step on one frame is one call of the runtime."""

import onnx
from onnx import compose, helper

from dfm_export.one_frame import for_one_frame


def whole_step(encoder: onnx.ModelProto, velocity: onnx.ModelProto, *, first: bool, takes_x: bool) -> onnx.ModelProto:
    """The first step's carry is its z, and only it gives the assessment. Unless it `takes_x`, x is x0."""
    aliases = ({"carry": "z"} if first else {}) | ({} if takes_x else {"x": "x0"})
    encoder_states = sum(port.name.startswith("state_") for port in encoder.graph.input)
    parts = [
        _renamed(encoder.graph, "encoder/", aliases, 0),
        _renamed(velocity.graph, "velocity/", aliases, encoder_states),
    ]
    hidden = {"z"} if first else {"z", "assessment"}
    inputs = {port.name: port for part in parts for port in part.input if port.name not in hidden}
    outputs = [port for part in parts for port in part.output if port.name not in hidden]
    nodes = [node for part in parts for node in part.node]
    weights = [tensor for part in parts for tensor in part.initializer]
    graph = helper.make_graph(nodes, "step", list(inputs.values()), outputs, weights)
    return for_one_frame(helper.make_model(graph, opset_imports=encoder.opset_import, ir_version=encoder.ir_version))


def _renamed(graph: onnx.GraphProto, prefix: str, aliases: dict[str, str], earlier_states: int) -> onnx.GraphProto:
    """Everything gets the prefix, except that ports get their names in the joined graph."""
    names = {}
    for port in (*graph.input, *graph.output):
        side, _, number = port.name.rpartition("_")
        shifted = f"{side}_{int(number) + earlier_states}" if number.isdigit() else port.name
        names[prefix + port.name] = aliases.get(shifted, shifted)
    result = compose.add_prefix_graph(graph, prefix)
    for port in (*result.input, *result.output):
        port.name = names[port.name]
    for node in result.node:
        for edges in (node.input, node.output):
            edges[:] = [names.get(name, name) for name in edges]
    return result
