"""Streaming STFT and overlap-add. Together they are a pure delay of one window less one hop."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Spectra = NDArray[np.complex64]


def root_hann(length: int) -> Samples:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length).astype(np.float32)


class Stft:
    """Turns n hops of samples into n spectra, scaled so that a tone's bins do not depend on the rate."""

    def __init__(self, hop: int, hops_per_window: int) -> None:
        self._window = root_hann(hop * hops_per_window)
        self._history = np.zeros(len(self._window) - hop, np.float32)

    def __call__(self, samples: Samples) -> Spectra:
        return np.asarray(np.fft.rfft(_cut_frames(samples, self._history, self._window), norm="forward"), np.complex64)


class OverlapAdd:
    """Turns n spectra into n hops of samples."""

    def __init__(self, hop: int, hops_per_window: int) -> None:
        length = hop * hops_per_window
        # Also undoes the forward transform's scale.
        self._window = root_hann(length) * np.float32(length * 2 / hops_per_window)
        self._tail = np.zeros(length - hop, np.float32)

    def __call__(self, spectra: Spectra) -> Samples:
        return _add_frames(np.asarray(np.fft.irfft(spectra, len(self._window)), np.float32), self._tail, self._window)


@njit(cache=True)
def _cut_frames(samples: Samples, history: Samples, window: Samples) -> Samples:
    hop = len(window) - len(history)
    joined = np.concatenate((history, samples))
    frames = np.empty((len(samples) // hop, len(window)), np.float32)
    for t in range(len(frames)):
        source, frame = joined[t * hop :], frames[t]
        for i in range(len(window)):
            frame[i] = source[i] * window[i]
    rest = joined[len(samples) :]
    for i in range(len(history)):
        history[i] = rest[i]
    return frames


@njit(cache=True)
def _add_frames(frames: Samples, tail: Samples, window: Samples) -> Samples:
    hop = len(window) - len(tail)
    finished = len(frames) * hop
    total = np.concatenate((tail, np.zeros(finished, np.float32)))
    for t in range(len(frames)):
        target, frame = total[t * hop :], frames[t]
        for i in range(len(window)):
            target[i] += frame[i] * window[i]
    rest = total[finished:]
    for i in range(len(tail)):
        tail[i] = rest[i]
    return total[:finished]
