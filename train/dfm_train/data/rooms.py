"""Simulated rooms: a talker and a microphone in a small to medium room."""

import math
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import oaconvolve

from dfm_stream.atomic import atomic_path
from dfm_stream.stft import Samples
from dfm_train.config import DataConfig

RATE = 48000
# A response is cut off where the longest T60 has faded by this much.
FADE_DB = 50
REFLECTIONS_PER_SECOND = 80
# Held-out rooms come after those for training, and are this share as many.
HELD_OUT_SHARE = 1 / 8
# Reflections up to here belong to the voice; later ones fade out of the target.
EARLY_SECONDS = 0.05
LATE_FADE_DB_PER_SECOND = 200


class Rooms:
    def __init__(self, config: DataConfig, cache: Path, *, held_out: bool = False) -> None:
        count = config.rooms
        seeds = range(count, count + math.ceil(count * HELD_OUT_SHARE)) if held_out else range(count)
        settings = (seeds.start, seeds.stop, *config.t60_seconds, *config.distance_metres)
        path = cache / f"rooms-{'-'.join(f'{value:g}' for value in settings)}.npy"
        if not path.exists():
            with atomic_path(path) as partial:
                np.save(partial, np.stack([_simulate(np.random.default_rng(seed), config) for seed in seeds]))
        self._responses = np.load(path)

    def reverberate(self, rng: np.random.Generator, voice: Samples, rate: int) -> tuple[Samples, Samples]:
        """The voice as the microphone hears it, and as it should come out."""
        response = soxr.resample(self._responses[rng.integers(len(self._responses))], RATE, rate)
        late_seconds = np.maximum(np.arange(len(response), dtype=np.float32) / rate - EARLY_SECONDS, 0)
        early = response * 10 ** (-LATE_FADE_DB_PER_SECOND / 20 * late_seconds)
        heard, wanted = oaconvolve(voice[None], np.stack([response, early]), axes=1)[:, : len(voice)]
        return heard, wanted


def _simulate(rng: np.random.Generator, config: DataConfig) -> Samples:
    import pyroomacoustics  # Slow to import, and needed only until the cache exists.

    size = rng.uniform([3, 3, 2.4], [8, 6, 3.4])
    seconds = config.t60_seconds[1] * FADE_DB / 60
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(*config.t60_seconds), size)
    order = min(order, round(seconds * REFLECTIONS_PER_SECOND))
    room = pyroomacoustics.ShoeBox(size, RATE, materials=pyroomacoustics.Material(absorption), max_order=order)
    microphone = rng.uniform(1.1, size - 1.1)
    direction = rng.standard_normal(3)
    talker = microphone + direction / np.linalg.norm(direction) * rng.uniform(*config.distance_metres)
    room.add_source(talker.clip(0.1, size - 0.1))
    room.add_microphone(microphone)
    room.compute_rir()
    response = np.zeros(int(seconds * RATE), np.float32)
    simulated = room.rir[0][0][: len(response)]
    response[: len(simulated)] = simulated / np.abs(simulated).max()
    return response
