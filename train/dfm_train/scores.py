"""Intrusive quality measures of an enhanced waveform against the clean one."""

import numpy as np
import soxr
import torch
from pesq import PesqError, pesq
from torch import Tensor

from dfm_stream.stft import Samples

PESQ_RATE = 16000


def si_sdr(clean: Samples, heard: Samples) -> float:
    """Scale-invariant signal-to-distortion ratio in dB."""
    reference, estimate = (x - x.mean(dtype=np.float64) for x in (clean, heard))
    target = reference * (estimate @ reference) / (reference @ reference + 1e-20)
    return float(10 * np.log10((target @ target + 1e-20) / (np.square(estimate - target).sum() + 1e-20)))


def wideband_pesq(clean: Samples, heard: Samples, rate: int) -> float:
    """NaN where PESQ finds no speech to score."""
    pair = (soxr.resample(x, rate, PESQ_RATE) for x in (clean, heard))
    score = pesq(PESQ_RATE, *pair, "wb", on_error=PesqError.RETURN_VALUES)
    return float(score) if score > 0 else np.nan


def score_waveforms(clean: Tensor, heard: Tensor, rate: int) -> dict[str, Tensor]:
    """Scores for each of the (stream, samples) waveforms."""
    pairs = list(zip(clean.cpu().numpy(), heard.cpu().numpy(), strict=True))
    return {
        "pesq": torch.tensor([wideband_pesq(*pair, rate) for pair in pairs]),
        "si_sdr": torch.tensor([si_sdr(*pair) for pair in pairs]),
    }
