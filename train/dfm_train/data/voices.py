"""Ways of using the voice that read speech lacks, made from read speech."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import correlate, resample

from dfm_stream.stft import Samples, Spectra

MIN_PERIODICITY = 0.8
OVERSAMPLING = 8


def hold_vowel(rng: np.random.Generator, voice: Samples, rate: int) -> Samples:
    """Sustain the loudest vowel, with vibrato and drift, then carry on with the words."""
    span = rate // 25
    centre = int(np.argmax(uniform_filter1d(voice**2, span)))
    vowel = voice[centre : centre + span]
    if len(vowel) < span:
        return voice
    lags = correlate(vowel, vowel)[span - 1 :] / np.arange(span, 0, -1)
    period = rate // 500 + int(np.argmax(lags[rate // 500 : rate // 70]))
    if lags[period] <= MIN_PERIODICITY * lags[0]:
        return voice
    # Blending two periods makes the cycle's ends meet.
    blend = np.linspace(0, 1, period)
    cycle = resample(vowel[:period] * blend + vowel[period : 2 * period] * (1 - blend), period * OVERSAMPLING)
    seconds = np.arange(int(rng.uniform(0.8, 3) * rate)) / rate

    def wander(depth: float, per_second: float) -> Samples:
        knots = np.arange(0, seconds[-1] + 1, 1 / per_second)
        return np.interp(seconds, knots, rng.normal(0, depth, len(knots))).astype(np.float32)

    vibrato = rng.uniform(0, 0.03) * np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * seconds)
    phase = np.cumsum(1 + vibrato + wander(0.02, 2) + wander(0.004, 60)) * OVERSAMPLING
    held = np.interp(phase % len(cycle), np.arange(len(cycle)), cycle) * np.exp(wander(0.12, 4) + wander(0.03, 60))
    held *= np.linspace(1, rng.uniform(0.4, 0.9), len(held))
    return np.concatenate([voice[:centre], held, voice[centre:]], dtype=np.float32)[: len(voice)]


def whisper(rng: np.random.Generator, spectra: Spectra, bin_hz: float) -> Spectra:
    """Keep the formants, and replace the harmonics with breath."""
    envelope = np.sqrt(np.maximum(uniform_filter1d(np.abs(spectra) ** 2, round(350 / bin_hz), axis=1), 0))
    hz = np.arange(spectra.shape[1]) * bin_hz
    breath = rng.standard_normal((*spectra.shape, 2), np.float32).view(np.complex64)[..., 0]
    return np.asarray(envelope * breath * (hz**2 / (hz**2 + rng.uniform(500, 1200) ** 2)), np.complex64)
