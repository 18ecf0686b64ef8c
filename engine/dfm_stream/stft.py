"""Streaming STFT and overlap-add. Together they are a pure delay of one window less one hop."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Spectra = NDArray[np.complex64]
# For each hop or frame of a pass, the stream that it belongs to. Each stream's own come in order.
Owners = NDArray[np.intp]

# Far beyond any audio scale, and far below where single precision overflows.
MAX_SAMPLE = 1e12


def one_stream(frames: int) -> Owners:
    return np.zeros(frames, np.intp)


def root_hann(length: int) -> Samples:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length).astype(np.float32)


class Stft:
    """Turns n hops of samples into n spectra, scaled so that a tone's bins do not depend on the rate."""

    def __init__(self, hop: int, hops_per_window: int, streams: int = 1) -> None:
        self._hop, self._window = hop, root_hann(hop * hops_per_window)
        self._histories = np.zeros((streams, len(self._window) - hop), np.float32)

    def __call__(self, samples: Samples, owners: Owners | None = None) -> Spectra:
        owners = one_stream(len(samples) // self._hop) if owners is None else owners
        frames = _cut_frames(samples, owners, self._histories, self._window)
        spectra = np.empty((len(frames), frames.shape[1] // 2 + 1), np.complex64)
        np.fft.rfft(frames, norm="forward", out=spectra)  # type: ignore[arg-type, unused-ignore]
        return spectra

    def reset(self, stream: int) -> None:
        self._histories[stream] = 0


class OverlapAdd:
    """Turns n spectra into n hops of samples."""

    def __init__(self, hop: int, hops_per_window: int, streams: int = 1) -> None:
        length = hop * hops_per_window
        # Also undoes the forward transform's scale.
        self._window = root_hann(length) * np.float32(length * 2 / hops_per_window)
        self._tails = np.zeros((streams, length - hop), np.float32)

    def __call__(self, spectra: Spectra, owners: Owners | None = None) -> Samples:
        owners = one_stream(len(spectra)) if owners is None else owners
        frames = np.empty((len(spectra), len(self._window)), np.float32)
        np.fft.irfft(spectra, len(self._window), out=frames)  # type: ignore[arg-type, unused-ignore]
        return _add_frames(frames, owners, self._tails, self._window)

    def reset(self, stream: int) -> None:
        self._tails[stream] = 0


@njit(cache=True)
def _copy(source: Samples, target: Samples) -> None:
    """As much as fits. Assigning to a slice takes seconds longer to compile."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@njit(cache=True)
def _cut_frames(samples: Samples, owners: Owners, histories: Samples, window: Samples) -> Samples:
    overlap = histories.shape[1]
    hop = len(window) - overlap
    frames = np.empty((len(owners), len(window)), np.float32)
    for t in range(len(frames)):
        frame, history = frames[t], histories[owners[t]]
        _copy(history, frame)
        fresh, source = frame[overlap:], samples[t * hop :]
        for i in range(hop):
            # NaN or infinity would poison the state for good.
            fresh[i] = source[i] if abs(source[i]) < MAX_SAMPLE else 0
        _copy(frame[hop:], history)
        for i in range(len(window)):
            frame[i] *= window[i]
    return frames


@njit(cache=True)
def _add_frames(frames: Samples, owners: Owners, tails: Samples, window: Samples) -> Samples:
    """Overwrites `frames`."""
    hop = len(window) - tails.shape[1]
    samples = np.empty(len(frames) * hop, np.float32)
    for t in range(len(frames)):
        frame, tail = frames[t], tails[owners[t]]
        for i in range(len(window)):
            frame[i] *= window[i]
        for i in range(len(tail)):
            frame[i] += tail[i]
        _copy(frame[:hop], samples[t * hop :])
        _copy(frame[hop:], tail)
    return samples
