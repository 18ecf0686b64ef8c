"""Stereo microphone to mono by taking the louder channel. A mix would cancel channels in opposite phase."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dfm_stream.stft import Samples

SECONDS = 0.5
# 6 dB, so that two like channels do not keep trading places.
SWITCH_RATIO = 4.0


class ChannelPicker:
    def __init__(self, channels: int, block_seconds: float) -> None:
        self._energy, self._decay, self._channel = np.zeros(channels), np.exp(-block_seconds / SECONDS), 0

    def __call__(self, block: Samples) -> Samples:
        mono: Samples
        mono, self._channel = _pick(block, self._energy, self._decay, self._channel)
        return mono


@njit(cache=True)
def _pick(block: Samples, energy: NDArray[np.float64], decay: float, previous: int) -> tuple[Samples, int]:
    chosen = previous
    for channel in range(len(energy)):
        energy[channel] *= decay
        for sample in block[:, channel]:
            if abs(sample) < np.inf:
                energy[channel] += float(sample) ** 2
    for channel in range(len(energy)):
        if energy[channel] > SWITCH_RATIO * energy[chosen]:
            chosen = channel
    mono = np.empty(len(block), np.float32)
    for i in range(len(block)):
        mono[i] = block[i, previous] + (block[i, chosen] - block[i, previous]) * (i + 1) / len(block)
    return mono, chosen
