"""Speech to play into a sound server, and a judge of what comes back that glitches do not upset."""

import numpy as np
import soxr

from dfm_train.evaluation.measures import si_sdr
from support.signals import decibels, lag, noisy_speech
from support.sound_server import RATE

NOISY, CLEAN = noisy_speech(RATE, 3, snr_db=0, noise="sauna")


def speech_score(recording):
    """The upper quartile of the SI-SDRs of the eighths of a second with speech, each found by itself."""
    padded = np.pad(recording, RATE)
    pieces = [piece for piece in CLEAN.reshape(-1, RATE // 8) if decibels(piece) > decibels(CLEAN) - 6]
    return np.percentile([si_sdr(piece, padded[lag(piece, padded) :][: len(piece)]) for piece in pieces], 75)


def assert_cleaned(recording, rate=RATE):
    assert recording.any()
    assert speech_score(soxr.resample(recording, rate, RATE)) > speech_score(NOISY) + 4
