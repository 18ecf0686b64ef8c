"""The networks for many streams, one frame of each at a time.

The streams in a batch keep changing, so their state is kept on the host and gathered for each call.
"""

from functools import partial
from typing import Any

import numpy as np

from dfm_stream.backends.interface import Array, Backend, CallSize
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Ports, Prediction, allocate_state, in_pieces
from dfm_stream.stft import Owners

# Graphs run at these fixed numbers of streams. Other counts are made up from them.
CALL_STREAMS = (32, 8, 3, 1)


class _Batch:
    """All that a call of one size needs."""

    def __init__(self, model: Model, backend: Backend[Any], streams: int) -> None:
        self.ports = Ports(model, backend, CallSize(streams, 1))
        self.state, self.next_state = (allocate_state(model, backend, streams) for _ in range(2))
        self.first_call, self.later_calls = (self.ports.bind(call, self.state, self.next_state) for call in (0, 1))


class PooledNetworks:
    def __init__(self, model: Model, backend: Backend[Any], calls: int, streams: int) -> None:
        self._frame_width = model.signal.frame_width
        self._stored = [np.zeros((calls, streams, *shape), np.float32) for shape in model.state_shapes]
        self._batches = {size: _Batch(model, backend, size) for size in CALL_STREAMS if size <= streams}

    def predict(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        """No stream may own more than one of the frames."""
        return in_pieces(CALL_STREAMS, partial(self._run, call), owners, x0, *iterate)

    def warm_up(self, most_frames: int) -> None:
        for size, batch in self._batches.items():
            for bound in (batch.first_call, batch.later_calls):
                batch.ports.run(bound, np.zeros((size, 2, self._frame_width), np.float32))

    def reset(self, stream: int) -> None:
        for stored in self._stored:
            stored[:, stream] = 0

    def _run(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        batch = self._batches[len(owners)]
        for stored, buffer in zip(self._stored, batch.state, strict=True):
            buffer.write(stored[call, owners])
        prediction = batch.ports.run(batch.later_calls if call else batch.first_call, x0, *iterate)
        for stored, buffer in zip(self._stored, batch.next_state, strict=True):
            stored[call, owners] = buffer.read()
        return prediction
