"""From samples to samples: STFT, frames, solver, overlap-add. Every interface runs through here."""

import numpy as np

from dfm_stream.frames import FrameCodec, Frames
from dfm_stream.model_folder import Model
from dfm_stream.schedule import step_fractions
from dfm_stream.solver import Predictor, Solution, Solver
from dfm_stream.stft import OverlapAdd, Owners, Samples, Spectra, Stft, one_stream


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
        spectra, noisy = self.analyse(owners, samples)
        solution = self._solver.solve(owners, noisy, step_limit)
        return self.synthesise(owners, spectra, noisy, solution.clean, dry), solution

    def analyse(self, owners: Owners, samples: Samples) -> tuple[Spectra, Frames]:
        # A copy is never read-only or strided, so Numba compiles one version.
        spectra = self._stft(samples.copy(), owners)
        return spectra, self._codec.encode(spectra, self._codec.track_level(spectra, owners))

    def synthesise(self, owners: Owners, spectra: Spectra, noisy: Frames, clean: Frames, dry: float) -> Samples:
        return self._overlap_add(self._codec.decode(clean, noisy, spectra, dry), owners)

    def warm_up(self, most_frames: int) -> None:
        """Run every kernel once, including the one that only a hard block needs. Reset a stream before using it."""
        step_fractions(np.ones((1, 1)))
        self.process(one_stream(1), np.random.default_rng(0).standard_normal(self._hop, np.float32), 0.0, 1)
        self._networks.warm_up(most_frames)

    def reset(self, stream: int) -> None:
        for stage in (self._stft, self._codec, self._networks, self._overlap_add):
            stage.reset(stream)
