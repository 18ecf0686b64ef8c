"""Recurrent state that stays on the device. Two sets of buffers take turns as input and output, with no copy."""

from typing import Any

from dfm_stream.backends.interface import Array, Backend
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Calls, Ports, Prediction, State


class ResidentState:
    """Of one of the solver's calls, for a fixed number of streams."""

    def __init__(self, model: Model, backend: Backend[Any], call: int, streams: int) -> None:
        self._sets = [[backend.allocate((streams, *shape)) for shape in model.state_shapes] for _ in range(2)]
        self._call, self._turn = call, 0
        self._bound: dict[tuple[Ports, int], Calls] = {}

    @property
    def buffers(self) -> State:
        return self._sets[self._turn]

    def advance(self, ports: Ports, x0: Frames, *iterate: Array) -> Prediction:
        turn = self._turn
        if (bound := self._bound.get((ports, turn))) is None:
            bound = self._bound[ports, turn] = ports.bind(self._call, self._sets[turn], self._sets[1 - turn])
        self._turn = 1 - turn
        return ports.run(bound, x0, *iterate)
