"""Simulated rooms: a talker near the microphone in a small to medium room."""

from pathlib import Path

import numpy as np
import soxr
from scipy.signal import oaconvolve

from dfm_stream.atomic import atomic_path
from dfm_stream.stft import Samples

RATE = 48000
SECONDS = 0.5
# Reflections up to here belong to the voice; later ones fade out of the target.
EARLY_SECONDS = 0.05
LATE_FADE_DB_PER_SECOND = 200


class Rooms:
    def __init__(self, count: int, cache: Path) -> None:
        path = cache / f"rooms-{count}.npy"
        if not path.exists():
            with atomic_path(path) as partial:
                np.save(partial, np.stack([_simulate(np.random.default_rng(room)) for room in range(count)]))
        self._responses = np.load(path)

    def reverberate(self, rng: np.random.Generator, voice: Samples, rate: int) -> tuple[Samples, Samples]:
        """The voice as the microphone hears it, and as it should come out."""
        response = soxr.resample(self._responses[rng.integers(len(self._responses))], RATE, rate)
        late_seconds = np.maximum(np.arange(len(response), dtype=np.float32) / rate - EARLY_SECONDS, 0)
        early = response * 10 ** (-LATE_FADE_DB_PER_SECOND / 20 * late_seconds)
        heard, wanted = oaconvolve(voice[None], np.stack([response, early]), axes=1)[:, : len(voice)]
        return heard, wanted


def _simulate(rng: np.random.Generator) -> Samples:
    import pyroomacoustics  # Slow to import, and needed only until the cache exists.

    size = rng.uniform([3, 3, 2.4], [8, 6, 3.4])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.18, 0.6), size)
    room = pyroomacoustics.ShoeBox(size, RATE, materials=pyroomacoustics.Material(absorption), max_order=min(order, 40))
    microphone = rng.uniform(1.1, size - 1.1)
    direction = rng.standard_normal(3)
    room.add_source(microphone + direction / np.linalg.norm(direction) * rng.uniform(0.15, 1.0))
    room.add_microphone(microphone)
    room.compute_rir()
    response = np.zeros(int(SECONDS * RATE), np.float32)
    simulated = room.rir[0][0][: len(response)]
    response[: len(simulated)] = simulated / np.abs(simulated).max()
    return response
