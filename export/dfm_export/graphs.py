"""The encoder and the velocity net as ONNX graphs, with explicit state and any number of streams and frames."""

import copy
import dataclasses
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnxscript.optimizer import optimize_ir
from torch import Tensor, nn
from torch.nn import functional

from dfm_export.whole_steps import whole_step
from dfm_stream.model_folder import WHOLE_STEPS, Graph, Model
from dfm_train.config import Config
from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import FrequencyConv, State
from dfm_train.networks.model import DfmModel

OPSET = 18
# Example sizes for tracing. They must differ from 1 and from each other, or they would be taken as fixed.
STREAMS, FRAMES = 3, 7


class OnnxLstm(nn.Module):
    """Stands in for `nn.LSTM`, whose own export fixes the number of frames."""

    weight: Tensor
    recurrence: Tensor
    bias: Tensor

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()

        def reorder(name: str) -> Tensor:
            input_gate, forget, cell, output = lstm.get_parameter(name).detach().chunk(4)
            return torch.cat([input_gate, output, forget, cell])[None]

        self.width = lstm.hidden_size
        self.register_buffer("weight", reorder("weight_ih_l0"))
        self.register_buffer("recurrence", reorder("weight_hh_l0"))
        self.register_buffer("bias", torch.cat([reorder("bias_ih_l0"), reorder("bias_hh_l0")], 1))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        output, *new_state = torch.onnx.ops.symbolic_multi_out(
            "LSTM",
            (x, self.weight, self.recurrence, self.bias, None, *state),
            {"hidden_size": self.width},
            dtypes=[x.dtype] * 3,
            shapes=[(x.shape[0], 1, x.shape[1], self.width), state[0].shape, state[1].shape],
            version=OPSET,
        )
        return output.squeeze(1), tuple(new_state)


class OnnxFrequencyConv(nn.Module):
    """Stands in for `FrequencyConv`: one matrix product, where a convolution would change the layout four times."""

    def __init__(self, conv: FrequencyConv) -> None:
        super().__init__()
        self.taps = conv.taps

    def forward(self, x: Tensor) -> Tensor:
        # The row of zeros stands beyond both ends.
        padded = torch.cat([x, torch.zeros_like(x[:1])])
        rows = (torch.arange(len(x))[:, None] + torch.arange(-1, 2)) % len(padded)
        neighbours = padded.index_select(0, rows.flatten()).unflatten(0, rows.shape).permute(0, 2, 3, 1, 4)
        return x + functional.silu(self.taps(neighbours.flatten(3)))


def pack(latent: Latent) -> Tensor:
    """One (stream, time, width) tensor, so that the engine need not know the architecture."""
    return torch.cat([part.permute(2, 1, 0, 3).flatten(2) for part in latent.parts], 2)


class EncoderGraph(nn.Module):
    def __init__(self, model: DfmModel) -> None:
        super().__init__()
        self.encoder, self.difficulty = model.encoder, model.difficulty

    def forward(self, inputs: State) -> State:
        z, state = self.encoder(inputs[0], inputs[1:])
        return pack(z), torch.cat(self.difficulty.assess(z), 2), *state


class VelocityGraph(nn.Module):
    def __init__(self, model: DfmModel, example: Latent) -> None:
        super().__init__()
        self.velocity = model.velocity
        self.part_shapes = [(part.shape[0], part.shape[3]) for part in example.parts]

    def forward(self, inputs: State) -> State:
        """A net that is timed takes ζ after the carry."""
        x, x0, z, carry, *state = inputs
        zeta = state.pop(0) if self.velocity.timed else None
        estimate, carry, new_state = self.velocity(x, x0, zeta, self._unpack(z), self._unpack(carry), tuple(state))
        return estimate, pack(carry), *new_state

    def _unpack(self, packed: Tensor) -> Latent:
        parts = packed.split([rows * columns for rows, columns in self.part_shapes], 2)
        shaped = (part.unflatten(2, shape) for part, shape in zip(parts, self.part_shapes, strict=True))
        return Latent(*(part.permute(2, 1, 0, 3) for part in shaped))


@torch.no_grad()
def to_onnx(model: DfmModel, config: Config) -> Model:
    x = torch.zeros(STREAMS, FRAMES, 2, config.signal.frame_width)
    encoder_state, velocity_state = model.encoder.initial_state(STREAMS), model.velocity.initial_state(STREAMS)
    z, _ = model.encoder(x, encoder_state)
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.LSTM):
            model.set_submodule(name, OnnxLstm(module))
        elif isinstance(module, FrequencyConv):
            model.set_submodule(name, OnnxFrequencyConv(module))
    zeta = {"zeta": torch.zeros(STREAMS, FRAMES, 1)} if model.velocity.timed else {}
    encoder = _trace(EncoderGraph(model), {"x": x}, encoder_state, ["z", "assessment"])
    inputs = {"x": x, "x0": x.clone(), "z": pack(z), "carry": pack(z), **zeta}
    velocity = _trace(VelocityGraph(model, z), inputs, velocity_state, ["estimate", "next_carry"])
    apart = Model(
        config.signal,
        config.flow,
        model.velocity.timed,
        pack(z).shape[2],
        config.difficulty.max_steps,
        config.difficulty.step_decay,
        _serialise("encoder", encoder, encoder_state),
        _serialise("velocity", velocity, velocity_state),
    )
    steps = (
        whole_step(encoder, velocity, first=True, takes_x=apart.first_call_takes_x),
        whole_step(encoder, velocity, first=False, takes_x=True),
    )
    state = (*encoder_state, *velocity_state)
    whole_steps = tuple(_serialise(name, step, state) for name, step in zip(WHOLE_STEPS, steps, strict=True))
    return dataclasses.replace(apart, whole_steps=whole_steps)


def _trace(module: nn.Module, inputs: dict[str, Tensor], state: State, outputs: Sequence[str]) -> onnx.ModelProto:
    streams, frames = torch.export.Dim("streams"), torch.export.Dim("frames")
    for chatty in ("torch.onnx", "onnxscript"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            ((*inputs.values(), *state),),
            input_names=[*inputs, *(f"state_{i}" for i in range(len(state)))],
            output_names=[*outputs, *(f"next_state_{i}" for i in range(len(state)))],
            dynamic_shapes=(({0: streams, 1: frames},) * len(inputs) + ({0: streams},) * len(state),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    # Folds the transposes of large weights too, which the exporter leaves for every load to redo.
    optimize_ir(program.model, input_size_limit=2**31, output_size_limit=2**31)
    return program.model_proto


def _serialise(name: str, proto: onnx.ModelProto, state: State) -> Graph:
    # The exporter's notes hold stack traces, with paths of the machine that ran it.
    onnx.helper.strip_doc_string(proto)
    graph = proto.graph
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    onnx.checker.check_model(proto)
    return Graph(name, proto.SerializeToString(), tuple(tuple(part.shape[1:]) for part in state))
