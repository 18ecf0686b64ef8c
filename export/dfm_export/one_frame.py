"""Specialises a graph for one frame of one stream, where the number of nodes matters more than the arithmetic.

At that size most transposes move only axes of length 1. They and all reshapes are dropped, and a tensor is
reshaped again only where its reader needs that. So is work that undoes or cancels other work.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxscript.optimizer import optimize

from dfm_stream.model_folder import Shape

RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Identity"}
# These treat each row, along the last axis, by itself.
ROW_WISE = {"Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Log", "Sigmoid", "Tanh", "Relu", "LayerNormalization"}
# So do these, when they act along the last axis.
ALONG_AXIS = {"Concat", "Split"}


def for_one_frame(model: onnx.ModelProto) -> onnx.ModelProto:
    """Overwrites `model`, which must not record the shapes of its inner tensors."""
    for port in (*model.graph.input, *model.graph.output):
        for axis in port.type.tensor_type.shape.dim:
            axis.dim_value = axis.dim_value or 1
    model = onnx.shape_inference.infer_shapes(optimize(model), strict_mode=True)
    model.graph.CopyFrom(_Rebuilder(model.graph).rebuild())
    return optimize(model)


class _Rebuilder:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._nodes: list[onnx.NodeProto] = []
        self._old_shapes: dict[str, Shape] = {name: tuple(tensor.dims) for name, tensor in self._constants.items()} | {
            value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
            for value in (*graph.input, *graph.output, *graph.value_info)
        }
        # For each old tensor, the new ones that hold its values in the same order, by shape. The first is the source.
        self._forms = {name: {shape: name} for name, shape in self._old_shapes.items()}
        # By the name of a source: which are all zeros, and the old parts of each that was joined along its last axis.
        self._zeros: set[str] = set()
        self._parts: dict[str, Sequence[str]] = {}

    def rebuild(self) -> onnx.GraphProto:
        for node in self._graph.node:
            if repeated := self._repeats(node):
                self._forms |= {name: self._forms[old] for name, old in zip(node.output, repeated, strict=True)}
            elif self._gives_zeros(node):
                self._add_zeros(node.output[0])
            else:
                self._copy(node)
        for port in self._graph.output:
            result = self._shaped(port.name, self._old_shapes[port.name])
            self._nodes.append(helper.make_node("Identity", [result], [port.name]))
        graph = self._graph
        return helper.make_graph(self._nodes, graph.name, graph.input, graph.output, list(self._constants.values()))

    def _source(self, name: str) -> str:
        return next(iter(self._forms[name].values()))

    def _repeats(self, node: onnx.NodeProto) -> Sequence[str]:
        """For each output, an old tensor with the same values in the same order. Empty if there are none."""
        results = [self._old_shapes[name] for name in node.output]
        if node.op_type == "Split" and self._along_last_axis(node):
            parts = self._parts.get(self._source(node.input[0]), ())
            return parts if [self._old_shapes[name] for name in parts] == results else ()
        if node.op_type == "Add":
            terms = [name for name in node.input if self._source(name) not in self._zeros]
            return terms if [self._old_shapes[name] for name in terms] == results else ()
        return node.input[:1] if self._keeps_order(node) else ()

    def _gives_zeros(self, node: onnx.NodeProto) -> bool:
        if node.op_type == "Sub":
            first, second = ((self._source(name), self._old_shapes[name]) for name in node.input)
            return first == second
        return node.op_type == "Mul" and any(self._source(name) in self._zeros for name in node.input)

    def _add_zeros(self, name: str) -> None:
        self._constants[name] = numpy_helper.from_array(np.zeros(self._old_shapes[name], np.float32), name)
        self._zeros.add(name)

    def _along_last_axis(self, node: onnx.NodeProto) -> bool:
        return helper.get_node_attr_value(node, "axis") in (-1, len(self._old_shapes[node.output[0]]) - 1)

    def _keeps_order(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Transpose":
            return node.op_type in RESHAPES
        shape = self._old_shapes[node.input[0]]
        moved = [axis for axis in helper.get_node_attr_value(node, "perm") if shape[axis] > 1]
        return moved == sorted(moved)

    def _copy(self, node: onnx.NodeProto) -> None:
        names = [*node.input, *node.output]
        shapes = [self._old_shapes.get(name, ()) for name in names]
        if leading := self._leading_axes(node):
            rows = shapes[-1][:-1]
            shapes = [(*leading, shape[-1]) if shape and shape[:-1] == rows else shape for shape in shapes]
        inputs = [name and self._shaped(name, shape) for name, shape in zip(node.input, shapes, strict=False)]
        outputs = [f"{name}_made" for name in node.output]
        for name, output, shape in zip(node.output, outputs, shapes[len(inputs) :], strict=True):
            self._forms[name] = {shape: output}
        self._nodes.append(helper.make_node(node.op_type, inputs, outputs))
        self._nodes[-1].attribute.extend(node.attribute)
        if node.op_type == "Concat" and self._along_last_axis(node):
            self._parts[outputs[0]] = node.input
        if leading and node.op_type in ALONG_AXIS:
            next(attribute for attribute in self._nodes[-1].attribute if attribute.name == "axis").i = -1

    def _leading_axes(self, node: onnx.NodeProto) -> Sequence[int]:
        """The best shape for all axes but the last, if the node does not care about them."""
        result = self._old_shapes[node.output[0]]
        shapes = [self._old_shapes.get(name, ()) for name in node.input]
        if len(result) < 3:
            return ()
        if node.op_type == "MatMul" and len(shapes[1]) == 2:
            return (math.prod(result[:-1]),)
        if node.op_type in ALONG_AXIS and self._along_last_axis(node):
            return (result[0],) if math.prod(result[:-1]) == result[0] > 1 else ()
        if node.op_type not in ROW_WISE or any(shape != result and len(shape) > 1 for shape in shapes):
            return ()
        source = next(iter(self._forms[node.input[shapes.index(result)]]))
        return source[:-1] if source[-1:] == result[-1:] else (math.prod(result[:-1]),)

    def _shaped(self, name: str, shape: Shape) -> str:
        forms = self._forms[name]
        if shape not in forms:
            source = self._source(name)
            # PyTorch numbers its own tensors, so a bare number could clash with one of them.
            forms[shape] = f"{source}_form_{len(forms)}"
            target = helper.make_tensor(f"{forms[shape]}_shape", onnx.TensorProto.INT64, [len(shape)], shape)
            self._constants[target.name] = target
            self._nodes.append(helper.make_node("Reshape", [source, target.name], [forms[shape]]))
        return forms[shape]
