"""Spectra at any rate to the model's frames, and back.

A frame has shape (2, width): real and imaginary parts of the whole bins, then one real magnitude for
each pooled band. It is divided by a running level and its magnitudes are compressed.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dfm_stream.signal_format import SignalFormat
from dfm_stream.stft import Owners, Spectra, one_stream

Frames = NDArray[np.float32]
Levels = NDArray[np.float64]

# Quieter frames count as digital silence, and leave the level alone.
SILENCE = 1e-10
# No frame stands more than this far above its level, so a first word after a long pause stays in range.
HEADROOM = 20.0
# DC offset and rumble say nothing about how loud the speech is.
FIRST_LEVEL_BIN = 2


class FrameCodec:
    """Holds each stream's running level."""

    def __init__(self, signal: SignalFormat, streams: int = 1) -> None:
        self._edges = np.array(signal.band_edges)
        self._compression = signal.compression
        self._decay = math.exp(-signal.hop_ms / 1000 / signal.level_seconds)
        self._sums_and_weights = np.zeros((streams, 2))

    def reset(self, stream: int) -> None:
        self._sums_and_weights[stream] = 0

    def track_level(self, spectra: Spectra, owners: Owners | None = None) -> Levels:
        owners = one_stream(len(spectra)) if owners is None else owners
        return _track_level(spectra, owners, self._edges[0], self._decay, self._sums_and_weights)

    def encode(self, spectra: Spectra, levels: Levels) -> Frames:
        return _encode(spectra, levels, self._edges, self._compression)

    def decode(self, clean: Frames, noisy: Frames, levels: Levels, spectra: Spectra, dry: float = 0.0) -> Spectra:
        """The spectra of `clean`, mixed with a `dry` share of the input's `spectra`, which `noisy` encodes.

        A pooled band is the input's, with the gain that takes `noisy` to `clean`.
        """
        return _decode(clean, noisy, levels, spectra, self._edges, self._compression, dry)


@njit(cache=True, fastmath=True)
def _power(spectrum: Spectra) -> float:
    total = 0.0
    for value in spectrum:
        total += float(value.real) ** 2 + float(value.imag) ** 2
    return total


@njit(cache=True)
def _track_level(spectra: Spectra, owners: Owners, whole_bins: int, decay: float, sums_and_weights: Levels) -> Levels:
    levels = np.full(len(spectra), SILENCE)
    for t in range(len(spectra)):
        magnitude = math.sqrt(_power(spectra[t][FIRST_LEVEL_BIN:whole_bins]) / whole_bins)
        if magnitude > SILENCE:
            sum_and_weight = sums_and_weights[owners[t]]
            # Averaging square roots keeps a slam from dominating the next seconds.
            sum_and_weight[0] = decay * sum_and_weight[0] + math.sqrt(magnitude)
            sum_and_weight[1] = decay * sum_and_weight[1] + 1
            levels[t] = max((sum_and_weight[0] / sum_and_weight[1]) ** 2, magnitude / HEADROOM)
    return levels


@njit(cache=True, fastmath=True)
def _encode(spectra: Spectra, levels: Levels, edges: NDArray[np.int64], compression: float) -> Frames:
    whole_bins = edges[0]
    frames = np.zeros((len(spectra), 2, whole_bins + len(edges) - 1), np.float32)
    exponent = np.float32((compression - 1) / 2)
    for t in range(len(spectra)):
        spectrum, scale = spectra[t], np.float32(1 / levels[t])
        for k in range(min(whole_bins, len(spectrum))):
            real, imag = spectrum[k].real * scale, spectrum[k].imag * scale
            gain = (real * real + imag * imag + np.float32(1e-20)) ** exponent
            frames[t, 0, k], frames[t, 1, k] = real * gain, imag * gain
        for band in range(len(edges) - 1):
            power = _power(spectrum[edges[band] : edges[band + 1]]) / (edges[band + 1] - edges[band])
            frames[t, 0, whole_bins + band] = (math.sqrt(power) * scale) ** compression
    return frames


@njit(cache=True, fastmath=True)
def _decode(
    clean: Frames,
    noisy: Frames,
    levels: Levels,
    spectra: Spectra,
    edges: NDArray[np.int64],
    compression: float,
    dry: float,
) -> Spectra:
    whole_bins, bands = edges[0], len(edges) - 1
    exponent, kept = np.float32((1 / compression - 1) / 2), np.float32(dry)
    result = spectra * kept
    for t in range(len(spectra)):
        source, target, scale = spectra[t], result[t], np.float32((1 - dry) * levels[t])
        for k in range(min(whole_bins, len(source))):
            real, imag = clean[t, 0, k], clean[t, 1, k]
            gain = scale * (real * real + imag * imag) ** exponent
            target[k] += np.complex64(complex(real * gain, imag * gain))
        for band in range(bands):
            k = whole_bins + band
            before = noisy[t, 0, k] ** 2
            power = min(before * (clean[t, 0, k] ** 2 + clean[t, 1, k] ** 2) / (before + 1e-20) ** 2, 1.0)
            gain = np.float32(dry + (1 - dry) * power ** (0.5 / compression))
            # The top band's gain also serves all above it, at rates over 48 kHz.
            for pooled in range(edges[band], len(source) if band == bands - 1 else min(edges[band + 1], len(source))):
                target[pooled] = source[pooled] * gain
    return result
