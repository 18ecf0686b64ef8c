"""Ways of using the voice that read speech lacks, made from read speech."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import correlate, resample

from dfm_stream.stft import Samples, Spectra

MIN_PERIODICITY = 0.8
OVERSAMPLING = 8
# Near the top of a soprano's range.
HIGHEST_NOTE_HZ = 950
# How often no words come first to show that the note is a voice.
OPENS_WITH_THE_NOTE = 0.4
# How often the note is reached from a lower one, with the vibrato coming in after the slide.
SLIDES = 0.4


def hold_vowel(rng: np.random.Generator, voice: Samples, rate: int) -> Samples:
    """Sustain the loudest vowel, with vibrato and drift and often on a higher note, then carry on with the words."""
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
    rise = rng.uniform(1, HIGHEST_NOTE_HZ * period / rate) if rng.random() < 0.5 else 1
    cycle = _with_formants_kept(cycle, rise)
    seconds = np.arange(int(rng.uniform(0.8, 3) * rate)) / rate

    def wander(depth: float, per_second: float) -> Samples:
        knots = np.arange(0, seconds[-1] + 1, 1 / per_second)
        return np.interp(seconds, knots, rng.normal(0, depth, len(knots))).astype(np.float32)

    vibrato = rng.uniform(0, 0.045 * rise**0.5) * np.sin(2 * np.pi * rng.uniform(4.5, 7) * seconds)
    arrived = np.ones_like(seconds)
    if rng.random() < SLIDES:
        arrived = ((seconds - rng.uniform(0, 0.4) * seconds[-1]) / rng.uniform(0.05, 0.4)).clip(0, 1)
    note = np.maximum(rise * 2 ** (-rng.uniform(0.1, 0.8) * (1 - arrived)), 0.8)
    phase = np.cumsum(note * (1 + vibrato * arrived**2 + wander(0.02, 2) + wander(0.004, 60))) * OVERSAMPLING
    held = np.interp(phase % len(cycle), np.arange(len(cycle)), cycle) * np.exp(wander(0.12, 4) + wander(0.03, 60))
    held *= np.linspace(1, rng.uniform(0.4, 0.9), len(held))
    before = voice[:centre]
    if rng.random() < OPENS_WITH_THE_NOTE:
        before = np.zeros(rng.integers(rate // 2), np.float32)
        held *= (seconds / rng.uniform(0.01, 0.1)).clip(max=1)
    return np.concatenate([before, held, voice[centre:], voice[:centre]], dtype=np.float32)[: len(voice)]


def _with_formants_kept(cycle: Samples, rise: float) -> Samples:
    """A cycle of the same power that, played `rise` times as fast, has its formants where this one does."""
    harmonics = np.fft.rfft(cycle)
    moved = np.fft.irfft(harmonics[np.arange(0, len(harmonics) - 1, rise).round().astype(int)], len(cycle))
    return np.asarray(moved * cycle.std() / (moved.std() + 1e-12), np.float32)


def whisper(rng: np.random.Generator, spectra: Spectra, bin_hz: float) -> Spectra:
    """Keep the formants, and replace the harmonics with breath."""
    envelope = np.sqrt(np.maximum(uniform_filter1d(np.abs(spectra) ** 2, round(350 / bin_hz), axis=1), 0))
    hz = np.arange(spectra.shape[1]) * bin_hz
    breath = rng.standard_normal((*spectra.shape, 2), np.float32).view(np.complex64)[..., 0]
    return np.asarray(envelope * breath * (hz**2 / (hz**2 + rng.uniform(500, 1200) ** 2)), np.complex64)
