"""Takes a recording's own noise out of the target. A model would otherwise learn to leave that much in."""

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from dfm_stream.stft import Samples, Spectra

RUMBLE_HZ = 40
QUIETEST_SHARE = 0.08
# Frames under the first share of the mean power are digital silence. Over the second, they may be soft speech.
SILENCE, LOUDEST_FLOOR = 1e-8, 3e-3
OVER_SUBTRACTION, LEAST_GAIN = 2, 0.05


def without_rumble(voice: Samples, rate: int) -> Samples:
    span = rate // RUMBLE_HZ | 1
    return np.asarray(voice - uniform_filter1d(uniform_filter1d(voice, span), span))


def without_floor(spectra: Spectra) -> Spectra:
    """A Wiener filter against the spectrum of the pauses, if there are any."""
    power = np.square(np.abs(spectra))
    frame_power = power.sum(1)
    sounding = np.flatnonzero(frame_power > SILENCE * frame_power.mean())
    quietest = sounding[frame_power[sounding].argsort()[: int(QUIETEST_SHARE * len(sounding))]]
    pauses = quietest[frame_power[quietest] < LOUDEST_FLOOR * frame_power.mean()]
    if not len(pauses):
        return spectra
    floor = uniform_filter1d(power[pauses].mean(0), 3)
    gain = 1 - OVER_SUBTRACTION * floor / np.maximum(uniform_filter(power, 3), 1e-20)
    return np.asarray(spectra * gain.clip(LEAST_GAIN, 1))
