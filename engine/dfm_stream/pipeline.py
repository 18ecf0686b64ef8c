"""One channel from samples to samples: STFT, frames, solver, overlap-add. Every interface runs through here."""

from typing import Any

import numpy as np
from numba import njit

from dfm_stream.backends.interface import Backend
from dfm_stream.frames import FrameCodec
from dfm_stream.model_folder import Model
from dfm_stream.networks import Networks
from dfm_stream.schedule import step_fractions, uniform_sizes
from dfm_stream.solver import Solution, Solver
from dfm_stream.stft import OverlapAdd, Samples, Stft

# Far beyond any audio scale, and far below where single precision overflows.
MAX_SAMPLE = 1e12


class Pipeline:
    def __init__(self, model: Model, backend: Backend[Any], hop: int, block_frames: int, steps: int | None) -> None:
        """`steps` is None to let each block choose."""
        self._signal, self._hop = model.signal, hop
        self._networks = Networks(model, backend, steps or model.max_steps)
        self._solver = Solver(self._networks, model, steps, block_frames)
        self.reset()

    def process(self, samples: Samples, dry: float, step_limit: int) -> tuple[Samples, Solution]:
        """Whole blocks in, as many samples out, a window less a hop late. `dry` is the share left as it came."""
        samples = samples.copy()
        _silence_non_finite(samples)
        spectra = self._stft(samples)
        noisy = self._codec.encode(spectra, self._codec.track_level(spectra))
        solution = self._solver.solve(noisy, step_limit)
        return self._overlap_add(self._codec.decode(solution.clean, noisy, spectra, dry)), solution

    def warm_up(self, most_frames: int) -> None:
        """Run every kernel once, including the one that only a hard block needs."""
        step_fractions(uniform_sizes(1, 2))
        self.process(np.random.default_rng(0).standard_normal(self._hop, np.float32), 0.0, 1)
        self._networks.warm_up(most_frames)
        self.reset()

    def reset(self) -> None:
        self._stft = Stft(self._hop, self._signal.hops_per_window)
        self._codec = FrameCodec(self._signal)
        self._networks.reset()
        self._overlap_add = OverlapAdd(self._hop, self._signal.hops_per_window)


@njit(cache=True)
def _silence_non_finite(samples: Samples) -> None:
    """NaN or infinity would poison the state for good."""
    for i in range(len(samples)):
        samples[i] = samples[i] if abs(samples[i]) < MAX_SAMPLE else 0
