"""The networks for one stream, any number of frames at a time.

Each call of the solver has recurrent state of its own, which stays on the device. It lives in two sets of
buffers that take turns as input and output, so it is never copied.
"""

from functools import partial
from typing import Any

import numpy as np

from dfm_stream.backends.interface import Array, Backend, CallSize
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Calls, Ports, Prediction, allocate_state, in_pieces
from dfm_stream.stft import Owners

# Graphs run at these fixed numbers of frames. Other counts are made up from them.
CALL_FRAMES = (32, 8, 1)


class Networks:
    def __init__(self, model: Model, backend: Backend[Any], calls: int) -> None:
        self._model, self._backend = model, backend
        self._states = [[allocate_state(model, backend, 1) for _ in range(2)] for _ in range(calls)]
        # For each call, which of its two sets holds the current state.
        self._turns = [0] * calls
        self._ports: dict[int, Ports] = {}
        self._bound: dict[tuple[int, int, int], Calls] = {}

    def predict(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        return in_pieces(CALL_FRAMES, partial(self._run, call), x0, *iterate)

    def warm_up(self, most_frames: int) -> None:
        for frames in (size for size in CALL_FRAMES if size <= most_frames):
            x0 = np.zeros((frames, 2, self._model.signal.frame_width), np.float32)
            for call in [*range(len(self._states))] * 2:
                self._run(call, x0)

    def reset(self, stream: int) -> None:
        for sets, turn in zip(self._states, self._turns, strict=True):
            for buffer in sets[turn]:
                buffer.write(0.0)

    def _run(self, call: int, x0: Frames, *iterate: Array) -> Prediction:
        key = (call, len(x0), self._turns[call])
        bound = self._bound.get(key) or self._bind(*key)
        self._turns[call] ^= 1
        return self._ports[len(x0)].run(bound, x0, *iterate)

    def _bind(self, call: int, frames: int, turn: int) -> Calls:
        if frames not in self._ports:
            self._ports[frames] = Ports(self._model, self._backend, CallSize(1, frames))
        sets = self._states[call]
        bound = self._bound[call, frames, turn] = self._ports[frames].bind(call, sets[turn], sets[1 - turn])
        return bound
