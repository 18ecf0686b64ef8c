"""From samples to samples: STFT, frames, solver, overlap-add. Every interface runs through here."""

import numpy as np

from dfm_stream.frames import FrameCodec, Frames, Levels
from dfm_stream.model_folder import Model
from dfm_stream.schedule import plan_calls
from dfm_stream.solver import Predictor, Solution, Solver
from dfm_stream.stft import OverlapAdd, Owners, Samples, Spectra, Stft, one_stream


class Pipeline:
    def __init__(
        self,
        model: Model,
        networks: Predictor,
        rate: int,
        steps: int | None,
        *,
        block_frames: int = 1,
        streams: int = 1,
    ) -> None:
        """`steps` is None to leave them to the model."""
        signal = model.signal
        self._hop, self._networks, self._heard_bins = signal.hop_samples(rate), networks, signal.heard_bins
        output_hop = self._hop * signal.upsampling(rate)
        self._output_bins = output_hop * signal.hops_per_window // 2 + 1
        self._stft = Stft(self._hop, signal.hops_per_window, streams)
        self._codec = FrameCodec(signal, streams)
        self._solver = Solver(networks, model, steps, block_frames, streams)
        self._overlap_add = OverlapAdd(output_hop, signal.hops_per_window, streams)

    def process(self, owners: Owners, samples: Samples, dry: float, step_limit: int) -> tuple[Samples, Solution]:
        """Whole blocks in, as many out, a window less a hop late. `dry` is the share left as it came."""
        spectra, levels, noisy = self.analyse(owners, samples)
        solution = self._solver.solve(owners, noisy, step_limit)
        return self.synthesise(owners, solution.clean, noisy, levels, spectra, dry), solution

    def analyse(self, owners: Owners, samples: Samples) -> tuple[Spectra, Levels, Frames]:
        """The spectra are as wide as the output's."""
        # A copy is never read-only or strided, so Numba compiles one version.
        spectra = heard = self._stft(samples.copy(), owners)
        if self._heard_bins:
            heard = spectra[:, : self._heard_bins].copy()
            spectra, narrow = np.zeros((len(spectra), self._output_bins), np.complex64), spectra
            spectra[:, : narrow.shape[1]] = narrow
        levels = self._codec.track_level(heard, owners)
        return spectra, levels, self._codec.encode(heard, levels)

    def synthesise(
        self, owners: Owners, clean: Frames, noisy: Frames, levels: Levels, spectra: Spectra, dry: float
    ) -> Samples:
        return self._overlap_add(self._codec.decode(clean, noisy, levels, spectra, dry), owners)

    def warm_up(self, most_frames: int) -> None:
        """Run every kernel once, including the one that only a hard block needs. Reset a stream before using it."""
        plan_calls(np.ones((1, 1)), 1)
        self.process(one_stream(1), np.random.default_rng(0).standard_normal(self._hop, np.float32), 0.0, 1)
        self._networks.warm_up(most_frames)

    def reset(self, stream: int) -> None:
        for stage in (self._stft, self._codec, self._solver, self._overlap_add):
            stage.reset(stream)
