"""Plays samples slightly faster or slower. soxr's variable-rate mode would add 5 ms; this adds 16 samples."""

import numpy as np
from numba import njit

from dfm_stream.stft import Samples

TAPS, PHASES = 32, 2048


class Stretcher:
    def __init__(self, input_rate: int, output_rate: int) -> None:
        self._step = input_rate / output_rate
        offsets = np.arange(TAPS) - (TAPS // 2 - 1) - np.arange(PHASES + 1)[:, None] / PHASES
        cutoff = 1 if self._step <= 1 else 0.9 / self._step
        kernels = np.sinc(cutoff * offsets) * np.cos(np.pi * offsets / TAPS) ** 2
        self._kernels = (kernels / kernels.sum(axis=1, keepdims=True)).astype(np.float32)
        self._history = np.zeros(TAPS - 1, np.float32)
        self._position = 0.0

    def __call__(self, samples: Samples, speed: float) -> Samples:
        joined = np.concatenate((self._history, samples))
        stretched: Samples
        stretched, self._position = _interpolate(joined, self._kernels, self._position, self._step * speed)
        self._history = joined[len(samples) :]
        return stretched


@njit(cache=True, fastmath=True)
def _interpolate(joined: Samples, kernels: Samples, position: float, step: float) -> tuple[Samples, float]:
    fresh = len(joined) - (TAPS - 1)
    result = np.empty(int(fresh / step) + 2, np.float32)
    count = 0
    while position < fresh:
        source, kernel = joined[int(position) :], kernels[int((position - int(position)) * PHASES + 0.5)]
        total = np.float32(0)
        for tap in range(TAPS):
            total += source[tap] * kernel[tap]
        result[count] = total
        count += 1
        position += step
    return result[:count], position - fresh
