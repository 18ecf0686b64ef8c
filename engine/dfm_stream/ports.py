"""One pass through the encoder and the velocity net, at a fixed call size, on any back end."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dfm_stream.backends.interface import Array, Backend, Buffer, CallSize
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model

# The encoder's recurrent state, then the velocity net's.
State = list[Buffer]
Calls = tuple[Callable[[], object], Callable[[], object]]


class Prediction(NamedTuple):
    """One row for each frame. Valid until the next pass."""

    # The clean frames x̂1.
    estimate: Frames
    # Hidden features for the next step.
    carry: Array
    # Difficulty and speech probability.
    assessment: Array


class Ports:
    """The buffers around the graphs, shared by all steps. A call is many frames or many streams, never both."""

    def __init__(self, model: Model, backend: Backend[Any], size: CallSize) -> None:
        def allocate(*shape: int) -> Buffer:
            buffer: Buffer = backend.allocate((*size, *shape))
            return buffer

        self._model, self._backend, self._size = model, backend, size
        self._x0, self._x, self._estimate = (allocate(2, model.signal.frame_width) for _ in range(3))
        self._z, self._carry, self._next_carry = (allocate(model.latent_width) for _ in range(3))
        self._zeta, self._assessment = allocate(1), allocate(2)
        self._to_batch = np.s_[None] if size.streams == 1 else np.s_[:, None]
        self._to_rows = np.s_[0] if size.streams == 1 else np.s_[:, 0]

    def bind(self, call: int, state: State, next_state: State) -> Calls:
        def named(prefix: str, buffers: State) -> dict[str, Buffer]:
            return {f"{prefix}_{i}": buffer for i, buffer in enumerate(buffers)}

        split = len(self._model.encoder.state_shapes)
        x = self._x if call or self._model.first_call_takes_x else self._x0
        inputs = {"x": x, "x0": self._x0, "z": self._z, "carry": self._carry if call else self._z}
        if self._model.timed:
            inputs["zeta"] = self._zeta
        encode = self._backend.bind(
            self._model.encoder,
            self._size,
            {"x": x, **named("state", state[:split])},
            {"z": self._z, "assessment": self._assessment, **named("next_state", next_state[:split])},
        )
        estimate = self._backend.bind(
            self._model.velocity,
            self._size,
            inputs | named("state", state[split:]),
            {"estimate": self._estimate, "next_carry": self._next_carry, **named("next_state", next_state[split:])},
        )
        return encode, estimate

    def run(self, calls: Calls, x0: Frames, *iterate: Array) -> Prediction:
        self.encode(calls, x0, *iterate)
        return self.estimate(calls)

    def encode(self, calls: Calls, x0: Frames, *iterate: Array) -> None:
        self._x0.write(x0[self._to_batch])
        if iterate:
            self._x.write(iterate[0][self._to_batch])
            if self._model.timed:
                self._zeta.write(iterate[1][self._to_batch])
            if len(iterate) > 2:
                self._carry.write(iterate[2][self._to_batch])
        calls[0]()

    def estimate(self, calls: Calls) -> Prediction:
        calls[1]()
        rows = self._to_rows
        return Prediction(self._estimate.read()[rows], self._next_carry.read()[rows], self._assessment.read()[rows])


def pieces(lengths: Sequence[int], count: int) -> Iterator[slice]:
    """Make up `count` rows from pieces of these lengths, which fall to 1."""
    start = 0
    for length in lengths:
        while count - start >= length:
            yield slice(start, start := start + length)


def in_pieces(lengths: Sequence[int], predict: Callable[..., Prediction], *inputs: Array) -> Prediction:
    count = len(inputs[0])
    if count in lengths:
        return predict(*inputs)
    whole = None
    for rows in pieces(lengths, count):
        piece = predict(*(column[rows] for column in inputs))
        whole = whole or Prediction(*(np.empty((count, *part.shape[1:]), np.float32) for part in piece))
        for target, part in zip(whole, piece, strict=True):
            target[rows] = part
    assert whole is not None
    return whole
