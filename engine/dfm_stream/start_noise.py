"""The Gaussian noise that some flows start from. A frame's noise depends only on its place in its stream."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dfm_stream.frames import Frames
from dfm_stream.stft import Owners

# The noise repeats after this many frames, which is too far apart to hear.
PERIOD = 997


class StartNoise:
    def __init__(self, scales: NDArray[np.float32], streams: int = 1) -> None:
        # Unlike newer generators, this one gives the same numbers in every NumPy release.
        self._table = np.random.RandomState(0).standard_normal((PERIOD, *scales.shape)).astype(np.float32) * scales
        self._frames_done = np.zeros(streams, np.intp)

    def __call__(self, owners: Owners) -> Frames:
        return self._table[_number_frames(owners, self._frames_done) % PERIOD]

    def reset(self, stream: int) -> None:
        self._frames_done[stream] = 0


@njit(cache=True)
def _number_frames(owners: Owners, frames_done: NDArray[np.intp]) -> NDArray[np.intp]:
    numbers = np.empty_like(owners)
    for t in range(len(owners)):
        numbers[t] = frames_done[owners[t]]
        frames_done[owners[t]] += 1
    return numbers
