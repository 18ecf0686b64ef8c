"""Measures of an enhanced waveform against the clean one."""

import numpy as np
import soxr
from pesq import PesqError, pesq
from scipy.signal import get_window

from dfm_stream.stft import Samples

WIDEBAND_RATE = 16000
EMPTY_BAND = 1e-5
LSD_WINDOW, LSD_HOP, LSD_FLOOR = 2048, 512, 1e-8


def si_sdr(clean: Samples, heard: Samples) -> float:
    """Scale-invariant signal-to-distortion ratio in dB."""
    reference, estimate = (x - x.mean(dtype=np.float64) for x in (clean, heard))
    target = reference * (estimate @ reference) / (reference @ reference + 1e-20)
    return float(10 * np.log10((target @ target + 1e-20) / (np.square(estimate - target).sum() + 1e-20)))


def high_band_si_sdr(clean: Samples, heard: Samples, rate: int) -> float:
    """Of what lies above 8 kHz, which the other measures hardly hear. NaN if the speech has nothing there."""
    below = np.fft.rfftfreq(len(clean), 1 / rate) <= WIDEBAND_RATE / 2
    wanted, found = (np.fft.irfft(np.where(below, 0, np.fft.rfft(x))).astype(np.float32) for x in (clean, heard))
    return si_sdr(wanted, found) if wanted @ wanted > EMPTY_BAND * (clean @ clean) else np.nan


def log_spectral_distance(clean: Samples, heard: Samples, rate: int) -> float:
    """At 16 kHz, in decades of power. Frames in which the clean speech is digital silence are left out."""

    def powers(samples: Samples) -> Samples:
        padded = np.pad(soxr.resample(samples, rate, WIDEBAND_RATE), LSD_WINDOW // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, LSD_WINDOW)[::LSD_HOP]
        return np.asarray(np.abs(np.fft.rfft(frames * get_window("hann", LSD_WINDOW))) ** 2)

    wanted, found = powers(clean), powers(heard)
    errors = np.log10((found + LSD_FLOOR) / (wanted + LSD_FLOOR))[wanted.any(axis=1)]
    return float(np.sqrt(np.square(errors).mean(axis=1)).mean()) if len(errors) else np.nan


def wideband_pesq(clean: Samples, heard: Samples, rate: int) -> float:
    """NaN where PESQ finds no speech to score."""
    if not (clean.any() and heard.any()):
        return np.nan
    pair = (soxr.resample(x, rate, WIDEBAND_RATE) for x in (clean, heard))
    score = pesq(WIDEBAND_RATE, *pair, "wb", on_error=PesqError.RETURN_VALUES)
    return float(score) if score > 0 else np.nan
