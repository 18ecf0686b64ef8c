"""One pass through the encoder and the velocity net, at a fixed call size, on any back end."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dfm_stream.backends.bundle import Bundle
from dfm_stream.backends.interface import ONE_FRAME, Array, Backend, Call, CallSize, Tensor
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Graph, Model


class Prediction(NamedTuple):
    """One row for each frame. Valid until the next pass."""

    # The clean frames x̂1.
    estimate: Frames
    # Hidden features for the next step.
    carry: Array
    # Difficulty and speech probability, from the first call only.
    assessment: Array


def graphs_for(model: Model, size: CallSize, call: int) -> tuple[Graph, ...]:
    """What one of the solver's calls runs, in order."""
    if size == ONE_FRAME and model.whole_steps:
        return (model.whole_steps[min(call, 1)],)
    return model.encoder, model.velocity


class Ports:
    """The tensors around the graphs, shared by all steps. A call is many frames or many streams, never both."""

    def __init__(self, model: Model, backend: Backend, size: CallSize) -> None:
        self._model, self._backend, self._size = model, backend, size
        frames, latent = (*size, 2, model.signal.frame_width), (*size, model.latent_width)
        # In the order of `run`'s arguments, so that the first call sends only what it has.
        self._inputs = Bundle(backend, [frames, frames, (*size, 1), latent])
        self._z = Bundle(backend, [latent])
        self._outputs = Bundle(backend, [frames, latent, (*size, 2)])
        rows = np.s_[0] if size.streams == 1 else np.s_[:, 0]
        self._input_rows = [tensor.host[rows] for tensor in self._inputs.tensors]
        self._prediction = Prediction(*(tensor.host[rows] for tensor in self._outputs.tensors))

    def bind(self, call: int, state: Sequence[Tensor], next_state: Sequence[Tensor]) -> list[Call]:
        """The states are the encoder's, then the velocity net's."""
        model, (z,) = self._model, self._z.tensors
        (x0, x, zeta, carry), (estimate, next_carry, assessment) = self._inputs.tensors, self._outputs.tensors
        takes_x = call or model.first_call_takes_x

        def states(part: slice) -> dict[str, Tensor]:
            sides = (("state", state), ("next_state", next_state))
            return {f"{side}_{i}": tensor for side, tensors in sides for i, tensor in enumerate(tensors[part])}

        shared = {"x0": x0, "estimate": estimate, "next_carry": next_carry} | ({"zeta": zeta} if model.timed else {})
        iterate, split = {"x": x if takes_x else x0, "z": z}, len(model.encoder.state_shapes)
        tensors = {
            "encoder": iterate | {"assessment": assessment} | states(np.s_[:split]),
            "velocity": shared | iterate | {"carry": carry if call else z} | states(np.s_[split:]),
            "first-step": shared | {"assessment": assessment} | ({"x": x} if takes_x else {}) | states(np.s_[:]),
            "later-step": shared | {"x": x, "carry": carry} | states(np.s_[:]),
        }
        graphs = graphs_for(model, self._size, call)
        return [self._backend.bind(graph, self._size, tensors[graph.name]) for graph in graphs]

    def run(self, calls: Sequence[Call], *inputs: Array) -> Prediction:
        """`inputs` are x0, then as many as there are of x, ζ and the carry."""
        for rows, values in zip(self._input_rows, inputs, strict=False):
            rows[...] = values
        self._inputs.upload(len(inputs))
        for call in calls:
            call()
        self._outputs.memory.download()
        return self._prediction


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
