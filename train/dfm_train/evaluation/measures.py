"""Measures of an enhanced waveform against the clean one."""

import numpy as np
import soxr
from pesq import PesqError, pesq

from dfm_stream.stft import Samples

WIDEBAND_RATE = 16000
EMPTY_BAND = 1e-5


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


def wideband_pesq(clean: Samples, heard: Samples, rate: int) -> float:
    """NaN where PESQ finds no speech to score."""
    if not (clean.any() and heard.any()):
        return np.nan
    pair = (soxr.resample(x, rate, WIDEBAND_RATE) for x in (clean, heard))
    score = pesq(WIDEBAND_RATE, *pair, "wb", on_error=PesqError.RETURN_VALUES)
    return float(score) if score > 0 else np.nan
