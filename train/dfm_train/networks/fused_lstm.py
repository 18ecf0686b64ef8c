"""`TimeLstm` for training on a GPU: one Triton kernel runs all frames, where cuDNN launches two for each frame.

Gradients do not pass through the state, which training cuts between segments anyway.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional

from dfm_train.networks.layers import State, TimeLstm

# Powers of two whose weights fit in shared memory.
WIDTHS = (32, 64, 128)
# The fewest rows that a tensor core multiplies.
ROWS_PER_PROGRAM = 16


class FusedTimeLstm(TimeLstm):
    """Shares the parameters of a `TimeLstm`, under the same names."""

    def __init__(self, plain: TimeLstm) -> None:
        nn.Module.__init__(self)
        # The compiler refuses to look inside an `nn.LSTM`.
        self.lstm: Any = nn.ParameterDict(list(plain.lstm.named_parameters()))
        self.state_shape = plain.state_shape

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        gates = functional.linear(x, self.lstm["weight_ih_l0"], self.lstm["bias_ih_l0"] + self.lstm["bias_hh_l0"])
        hidden, cell = (part.float().contiguous() for part in state)
        output, hidden, cell, _, _ = _recur(gates.contiguous(), self.lstm["weight_hh_l0"].to(gates.dtype), hidden, cell)
        return output, (hidden.detach(), cell.detach())


def fuse_lstms(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, TimeLstm) and child.state_shape[1] in WIDTHS:
                setattr(parent, name, FusedTimeLstm(child))


def _outputs(gates: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
    """The output and new state; then, for the gradient, each frame's earlier output, and its gates and earlier cell."""
    shape, width = gates.shape[:3], weight.shape[1]
    output, earlier = (gates.new_empty(*shape, width) for _ in range(2))
    tape = gates.new_empty(*shape, 5 * width, dtype=torch.float16)
    return output, torch.empty_like(hidden), torch.empty_like(cell), earlier, tape


@torch.library.custom_op("dfm::lstm", mutates_args=())
def _recur(
    gates: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    outputs = _outputs(gates, weight, hidden, cell)
    _launch(_forward_kernel, gates, weight, hidden, cell, *outputs)
    return outputs  # type: ignore[return-value]


@torch.library.custom_op("dfm::lstm_backward", mutates_args=())
def _gate_gradients(d_output: Tensor, weight: Tensor, tape: Tensor) -> Tensor:
    d_gates = _empty_gates(d_output, weight, tape)
    _launch(_backward_kernel, d_output.contiguous(), weight, tape, d_gates)
    return d_gates


def _empty_gates(d_output: Tensor, weight: Tensor, tape: Tensor) -> Tensor:
    return weight.new_empty(*d_output.shape[:3], len(weight))


def _remember(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(inputs[1], *output[3:])
    ctx.mark_non_differentiable(*output[1:])


def _differentiate(ctx: Any, d_output: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    weight, earlier, tape = ctx.saved_tensors
    d_gates = _gate_gradients(d_output, weight, tape)
    return d_gates, d_gates.flatten(0, 2).T @ earlier.flatten(0, 2), None, None


_recur.register_fake(_outputs)
_recur.register_autograd(_differentiate, setup_context=_remember)
_gate_gradients.register_fake(_empty_gates)


def _launch(kernel: Any, sequence: Tensor, weight: Tensor, *others: Tensor) -> None:
    (bands, frames, streams), width = sequence.shape[:3], weight.shape[1]
    grid = (bands, triton.cdiv(streams, ROWS_PER_PROGRAM))
    kernel[grid](sequence, weight, *others, frames, streams, width, ROWS_PER_PROGRAM, num_warps=width // 8)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _forward_kernel(
    gates: tl.tensor,
    weight: tl.tensor,
    hidden: tl.tensor,
    cell: tl.tensor,
    output: tl.tensor,
    new_hidden: tl.tensor,
    new_cell: tl.tensor,
    earlier: tl.tensor,
    tape: tl.tensor,
    frames: int,
    streams: int,
    width: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    band, stream = tl.program_id(0).to(tl.int64), tl.program_id(1) * rows + tl.arange(0, rows)[:, None]
    unit, used = tl.arange(0, width)[None, :], stream < streams
    transposed = weight + unit * width + tl.arange(0, width)[:, None]
    w_i, w_f = tl.load(transposed), tl.load(transposed + width * width)
    w_g, w_o = tl.load(transposed + 2 * width * width), tl.load(transposed + 3 * width * width)
    in_state = (stream * tl.num_programs(0) + band) * width + unit
    h, c = tl.load(hidden + in_state, used, 0).to(w_i.dtype), tl.load(cell + in_state, used, 0)
    for frame in tl.range(frames, num_stages=3):
        row = (band * frames + frame) * streams + stream
        given, kept = gates + row * 4 * width + unit, tape + row * 5 * width + unit
        i = tl.sigmoid(tl.dot(h, w_i) + tl.load(given, used, 0))
        f = tl.sigmoid(tl.dot(h, w_f) + tl.load(given + width, used, 0))
        g = _tanh(tl.dot(h, w_g) + tl.load(given + 2 * width, used, 0))
        o = tl.sigmoid(tl.dot(h, w_o) + tl.load(given + 3 * width, used, 0))
        tl.store(kept, i, used)
        tl.store(kept + width, f, used)
        tl.store(kept + 2 * width, g, used)
        tl.store(kept + 3 * width, o, used)
        tl.store(kept + 4 * width, c, used)
        tl.store(earlier + row * width + unit, h, used)
        c = f * c + i * g
        h = (o * _tanh(c)).to(w_i.dtype)
        tl.store(output + row * width + unit, h, used)
    tl.store(new_hidden + in_state, h, used)
    tl.store(new_cell + in_state, c, used)


@triton.jit
def _backward_kernel(
    d_output: tl.tensor,
    weight: tl.tensor,
    tape: tl.tensor,
    d_gates: tl.tensor,
    frames: int,
    streams: int,
    width: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    band, stream = tl.program_id(0).to(tl.int64), tl.program_id(1) * rows + tl.arange(0, rows)[:, None]
    unit, used = tl.arange(0, width)[None, :], stream < streams
    square = weight + tl.arange(0, width)[:, None] * width + unit
    w_i, w_f = tl.load(square), tl.load(square + width * width)
    w_g, w_o = tl.load(square + 2 * width * width), tl.load(square + 3 * width * width)
    d_h, d_c = tl.zeros((rows, width), tl.float32), tl.zeros((rows, width), tl.float32)
    for from_end in tl.range(frames, num_stages=3):
        row = (band * frames + frames - 1 - from_end) * streams + stream
        kept, found = tape + row * 5 * width + unit, d_gates + row * 4 * width + unit
        i, f = tl.load(kept, used, 0).to(tl.float32), tl.load(kept + width, used, 0).to(tl.float32)
        g, o = tl.load(kept + 2 * width, used, 0).to(tl.float32), tl.load(kept + 3 * width, used, 0).to(tl.float32)
        earlier_c = tl.load(kept + 4 * width, used, 0).to(tl.float32)
        squashed = _tanh(f * earlier_c + i * g)
        d_h += tl.load(d_output + row * width + unit, used, 0)
        d_c += d_h * o * (1 - squashed * squashed)
        d_i, d_f = (d_c * g * i * (1 - i)).to(w_i.dtype), (d_c * earlier_c * f * (1 - f)).to(w_i.dtype)
        d_g, d_o = (d_c * i * (1 - g * g)).to(w_i.dtype), (d_h * squashed * o * (1 - o)).to(w_i.dtype)
        tl.store(found, d_i, used)
        tl.store(found + width, d_f, used)
        tl.store(found + 2 * width, d_g, used)
        tl.store(found + 3 * width, d_o, used)
        d_h = tl.dot(d_o, w_o, tl.dot(d_g, w_g, tl.dot(d_f, w_f, tl.dot(d_i, w_i))))
        d_c *= f
