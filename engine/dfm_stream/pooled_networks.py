"""The networks for many streams, one frame of each at a time.

While the same streams keep making a call, their state stays in its batches on the device. When one joins, leaves or
waits, it all comes back to the host and is dealt out again.
"""

from collections import Counter

import numpy as np

from dfm_stream.backends.interface import Array, Backend, CallSize
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Ports, Prediction, in_pieces, pieces
from dfm_stream.resident_state import ResidentState
from dfm_stream.stft import Owners


class _Seating:
    """Where each stream's state is, for one of the solver's calls."""

    def __init__(self, model: Model, backend: Backend, call: int, streams: int) -> None:
        self._model, self._backend, self._call = model, backend, call
        self._stored = [np.zeros((streams, *shape), np.float32) for shape in model.state_shapes]
        # By size, and by how many batches of that size come before.
        self._batches: dict[tuple[int, int], ResidentState] = {}
        self._seated: list[tuple[ResidentState, Owners]] = []
        self._owners: Owners = np.zeros(0, np.intp)

    def seat(self, owners: Owners) -> list[ResidentState]:
        """A batch that holds the state of each of the `pieces` of `owners`."""
        if not np.array_equal(owners, self._owners):
            self._bring_back()
            self._owners, counts = owners.copy(), Counter[int]()
            for rows in pieces(self._backend.batch_sizes, len(owners)):
                size = rows.stop - rows.start
                if (size, counts[size]) not in self._batches:
                    self._batches[size, counts[size]] = ResidentState(self._model, self._backend, self._call, size)
                batch, members = self._batches[size, counts[size]], self._owners[rows]
                counts[size] += 1
                batch.write([stored[members] for stored in self._stored])
                self._seated.append((batch, members))
        return [batch for batch, _ in self._seated]

    def reset(self, stream: int) -> None:
        self._bring_back()
        for stored in self._stored:
            stored[stream] = 0

    def _bring_back(self) -> None:
        for batch, members in self._seated:
            for stored, part in zip(self._stored, batch.read(), strict=True):
                stored[members] = part
        self._seated, self._owners = [], self._owners[:0]


class PooledNetworks:
    def __init__(self, model: Model, backend: Backend, calls: int, streams: int) -> None:
        self._frame_width, self._sizes = model.signal.frame_width, backend.batch_sizes
        self._seatings = [_Seating(model, backend, call, streams) for call in range(calls)]
        self._ports = {size: Ports(model, backend, CallSize(size, 1)) for size in self._sizes if size <= streams}

    def predict(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        """No stream may own more than one of the frames."""
        batches = iter(self._seatings[call].seat(owners))

        def run(x0: Frames, *iterate: Array) -> Prediction:
            return next(batches).advance(self._ports[len(x0)], x0, *iterate)

        return in_pieces(self._sizes, run, x0, *iterate)

    def warm_up(self, most_frames: int) -> None:
        """Every size of graph, and the first call's batches for a full pool. The rest are bound as they are needed."""
        for count in [*self._ports, most_frames, most_frames]:
            self.predict(0, np.arange(count), np.zeros((count, 2, self._frame_width), np.float32))

    def reset(self, stream: int) -> None:
        for seating in self._seatings:
            seating.reset(stream)
