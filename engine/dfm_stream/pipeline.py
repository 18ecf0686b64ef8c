"""From samples to samples: STFT, frames, solver, overlap-add. Every interface runs through here."""

import numpy as np
from numba import njit

from dfm_stream.frames import FrameCodec
from dfm_stream.model_folder import Model
from dfm_stream.schedule import step_fractions, uniform_sizes
from dfm_stream.solver import Predictor, Solution, Solver
from dfm_stream.stft import OverlapAdd, Owners, Samples, Stft, one_stream

# Far beyond any audio scale, and far below where single precision overflows.
MAX_SAMPLE = 1e12


class Pipeline:
    def __init__(
        self, model: Model, networks: Predictor, hop: int, steps: int | None, *, block_frames: int = 1, streams: int = 1
    ) -> None:
        """`steps` is None to let each block choose."""
        self._hop, self._networks = hop, networks
        self._stft = Stft(hop, model.signal.hops_per_window, streams)
        self._codec = FrameCodec(model.signal, streams)
        self._solver = Solver(networks, model, steps, block_frames)
        self._overlap_add = OverlapAdd(hop, model.signal.hops_per_window, streams)

    def process(self, owners: Owners, samples: Samples, dry: float, step_limit: int) -> tuple[Samples, Solution]:
        """Whole blocks in, as many samples out, a window less a hop late. `dry` is the share left as it came."""
        samples = samples.copy()
        _silence_non_finite(samples)
        spectra = self._stft(samples, owners)
        noisy = self._codec.encode(spectra, self._codec.track_level(spectra, owners))
        solution = self._solver.solve(owners, noisy, step_limit)
        return self._overlap_add(self._codec.decode(solution.clean, noisy, spectra, dry), owners), solution

    def warm_up(self, most_frames: int) -> None:
        """Run every kernel once, including the one that only a hard block needs. Reset a stream before using it."""
        step_fractions(uniform_sizes(1, 2))
        self.process(one_stream(1), np.random.default_rng(0).standard_normal(self._hop, np.float32), 0.0, 1)
        self._networks.warm_up(most_frames)

    def reset(self, stream: int) -> None:
        for stage in (self._stft, self._codec, self._networks, self._overlap_add):
            stage.reset(stream)


@njit(cache=True)
def _silence_non_finite(samples: Samples) -> None:
    """NaN or infinity would poison the state for good."""
    for i in range(len(samples)):
        samples[i] = samples[i] if abs(samples[i]) < MAX_SAMPLE else 0
