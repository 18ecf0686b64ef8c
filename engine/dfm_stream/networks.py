"""The networks for one stream, any number of frames at a time. Each of the solver's calls has state of its own."""

from functools import partial

import numpy as np

from dfm_stream.backends.interface import Array, Backend, CallSize
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Ports, Prediction, in_pieces
from dfm_stream.resident_state import ResidentState
from dfm_stream.stft import Owners

# Graphs run at these fixed numbers of frames. Other counts are made up from them.
CALL_FRAMES = (32, 8, 1)


class Networks:
    def __init__(self, model: Model, backend: Backend, calls: int) -> None:
        self._model, self._backend = model, backend
        self._states = [ResidentState(model, backend, call, 1) for call in range(calls)]
        self._ports: dict[int, Ports] = {}

    def predict(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        return in_pieces(CALL_FRAMES, partial(self._run, self._states[call]), x0, *iterate)

    def warm_up(self, most_frames: int) -> None:
        for frames in (size for size in CALL_FRAMES if size <= most_frames):
            x0 = np.zeros((frames, 2, self._model.signal.frame_width), np.float32)
            for state in self._states * 2:
                self._run(state, x0)

    def reset(self, stream: int) -> None:
        for state in self._states:
            state.write([0.0] * len(self._model.state_shapes))

    def _run(self, state: ResidentState, x0: Frames, *iterate: Array) -> Prediction:
        if len(x0) not in self._ports:
            self._ports[len(x0)] = Ports(self._model, self._backend, CallSize(1, len(x0)))
        return state.advance(self._ports[len(x0)], x0, *iterate)
