"""Writes a test set from the speakers, noise files and rooms that a recipe holds out of training."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import soundfile

from dfm_stream.stft import OverlapAdd, Samples, Spectra
from dfm_train.cli import CORPUS_CACHE
from dfm_train.config import load_config
from dfm_train.data.dataset import open_mixers

SEED, SPEECH_RMS = 7, 0.04
# Just over the 9.01 s that DNSMOS listens to.
FRAMES = 910
# Recorded speech in recorded noise, and nothing else.
LEFT_OUT = ("babble", "synthetic_noise", "clipping", "codec", "narrow_band", "held_vowel", "whisper", "rumble")


def to_samples(spectra: Spectra) -> Samples:
    return OverlapAdd(spectra.shape[1] - 1, 2)(spectra * np.float32(SPEECH_RMS / 2))


def reaches_14_khz(spectra: Spectra) -> bool:
    power = np.square(np.abs(spectra)).mean(0)
    return bool(power[280:].sum() > 1e-5 * power.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("speech", "noise", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--snr", type=float, nargs=2, default=(0, 10), metavar="DB")
    parser.add_argument("--rooms-of", metavar="CONFIG", help="put every talker in one of this config's rooms")
    parser.add_argument("--files", type=int, default=32)
    parser.add_argument("--full-band", action="store_true", help="48 kHz scenes with speech above 14 kHz, not 16 kHz")
    arguments = parser.parse_args()
    config = load_config(arguments.rooms_of or "default")
    changes = {**dict.fromkeys(LEFT_OUT, 0), "snr_db": arguments.snr, "reverb": float(bool(arguments.rooms_of))}
    data = config.data.model_copy(update=changes)
    _, mixer = open_mixers(
        config.model_copy(update={"data": data}), [arguments.speech], [arguments.noise], CORPUS_CACHE
    )
    rng = np.random.default_rng(SEED)
    scenes = (mixer.mix(rng, FRAMES) for _ in itertools.count())
    wanted = (s for s in scenes if (reaches_14_khz(s.clean) if arguments.full_band else s.clean.shape[1] == 161))
    for index, scene in zip(range(arguments.files), wanted, strict=False):
        for kind, spectra in (("clean", scene.clean), ("noisy", scene.noisy)):
            (arguments.output / kind).mkdir(parents=True, exist_ok=True)
            rate = 100 * (spectra.shape[1] - 1)
            soundfile.write(arguments.output / kind / f"{index:03}.wav", to_samples(spectra), rate, "FLOAT")


if __name__ == "__main__":
    main()
