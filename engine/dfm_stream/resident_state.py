"""Recurrent state that stays on the device. Two bundles take turns as input and output, with no copy."""

from collections.abc import Sequence

from dfm_stream.backends.bundle import Bundle
from dfm_stream.backends.interface import Array, Backend, Call
from dfm_stream.model_folder import Model
from dfm_stream.ports import Ports, Prediction


class ResidentState:
    """Of one of the solver's calls, for a fixed number of streams."""

    def __init__(self, model: Model, backend: Backend, call: int, streams: int) -> None:
        self._bundles = [Bundle(backend, [(streams, *shape) for shape in model.state_shapes]) for _ in range(2)]
        self._call, self._turn = call, 0
        self._bound: dict[tuple[Ports, int], list[Call]] = {}

    def write(self, parts: Sequence[Array | float]) -> None:
        bundle = self._bundles[self._turn]
        for tensor, values in zip(bundle.tensors, parts, strict=True):
            tensor.host[...] = values
        bundle.upload()

    def read(self) -> list[Array]:
        """Valid until the next `write` or `advance`."""
        bundle = self._bundles[self._turn]
        bundle.memory.download()
        return [tensor.host for tensor in bundle.tensors]

    def advance(self, ports: Ports, *inputs: Array) -> Prediction:
        turn = self._turn
        if (calls := self._bound.get((ports, turn))) is None:
            state, next_state = self._bundles[turn].tensors, self._bundles[1 - turn].tensors
            calls = self._bound[ports, turn] = ports.bind(self._call, state, next_state)
        self._turn = 1 - turn
        return ports.run(calls, *inputs)
