"""Runs the flow from noisy frames x0 to clean ones, with its own steps for each block.

A frame that skips a call of the networks leaves that call's state untouched. Each call so sees its own frames in
order, whether they come one at a time or gathered from a long chunk.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dfm_stream.backends.interface import Array
from dfm_stream.flow import integrate
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Prediction
from dfm_stream.schedule import StepSizes, adaptive_sizes, plan_calls, uniform_sizes
from dfm_stream.start_noise import StartNoise
from dfm_stream.stft import Owners


class Predictor(Protocol):
    def predict(self, call: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        """`iterate` is x, ζ and the previous carry. The first call has no carry, and none of them if x is x0."""
        ...

    def reset(self, stream: int) -> None: ...

    def warm_up(self, most_frames: int) -> None:
        """Load and run now what passes of up to `most_frames` frames can need. The state is then stale."""
        ...


class Solution(NamedTuple):
    """Valid until the next `solve`."""

    clean: Frames
    # A row for each frame, all zeros for digital silence.
    step_sizes: StepSizes
    speech_probability: Array

    @property
    def steps(self) -> NDArray[np.intp]:
        return np.asarray(np.count_nonzero(self.step_sizes, axis=1))


class Solver:
    def __init__(
        self, networks: Predictor, model: Model, fixed_steps: int | None, block_frames: int, streams: int = 1
    ) -> None:
        self._networks, self._model, self._flow, self._block_frames = networks, model, model.flow, block_frames
        self._steps, self._adaptive = model.most_steps(fixed_steps), not (fixed_steps or model.flow.steps)
        self._noise = StartNoise(model.flow.noise_scales(model.signal), streams) if model.flow.sigma else None

    def solve(self, owners: Owners, x0: Frames, step_limit: int) -> Solution:
        """`x0` holds whole blocks."""
        sounding, all_sounding = _find_sound(x0)
        x = self.start(owners, x0)
        if all_sounding:
            first = self.predict_first(owners, x0, x)
        else:
            first = self._predict_around_silence(owners, x0, x, sounding)
            x = x * sounding[:, None, None]
        steps, decay = min(self._steps, step_limit), self._model.step_decay
        sizes, goes_on = _plan(first.assessment, sounding, self._adaptive, self._block_frames, steps, decay)
        if not goes_on and self._flow.solver == "euler":
            return Solution(first.estimate, sizes, first.assessment[:, 1])
        speech_probability = first.assessment[:, 1].copy()
        return Solution(self.follow(owners, x0, x, first, sizes), sizes, speech_probability)

    def start(self, owners: Owners, x0: Frames) -> Frames:
        return self._flow.start(x0, self._noise(owners)) if self._noise else x0

    def predict_first(self, owners: Owners, x0: Frames, x: Frames) -> Prediction:
        if self._model.first_call_takes_x:
            return self._networks.predict(0, owners, x0, x, np.zeros((len(x), 1), np.float32))
        return self._networks.predict(0, owners, x0)

    def follow(self, owners: Owners, x0: Frames, start: Frames, first: Prediction, sizes: StepSizes) -> Frames:
        """Take the steps from `start`, where the `first` prediction was made."""
        zetas, fractions = plan_calls(sizes, self._flow.calls_per_step)
        latest, carry = first.estimate.copy(), first.carry.copy()

        def estimate(call: int, x: Frames) -> Frames:
            if call:
                moving = fractions[:, call].nonzero()[0]
                rows = slice(None) if len(moving) == len(x0) else moving
                iterate = (x[rows], zetas[rows, call, None], carry[rows])
                latest[rows], carry[rows], _ = self._networks.predict(call, owners[rows], x0[rows], *iterate)
            return latest

        calls = np.count_nonzero(fractions.any(axis=0))
        return integrate(estimate, start, fractions.T[:calls, :, None, None], self._flow.calls_per_step)

    def reset(self, stream: int) -> None:
        self._networks.reset(stream)
        if self._noise:
            self._noise.reset(stream)

    def _predict_around_silence(self, owners: Owners, x0: Frames, x: Frames, sounding: NDArray[np.bool_]) -> Prediction:
        """Digital silence, as from a muted microphone, needs no network."""
        widths = (self._model.latent_width, 2)
        whole = Prediction(np.zeros_like(x0), *(np.zeros((len(x0), width), np.float32) for width in widths))
        if sounding.any():
            for rows, part in zip(whole, self.predict_first(owners[sounding], x0[sounding], x[sounding]), strict=True):
                rows[sounding] = part
        return whole


@njit(cache=True)
def _find_sound(frames: Frames) -> tuple[NDArray[np.bool_], bool]:
    """Which frames are not all zero, and whether that is every one."""
    sounding, every = np.empty(len(frames), np.bool_), True
    for t in range(len(frames)):
        sounding[t] = frames[t].any()
        every &= sounding[t]
    return sounding, every


@njit(cache=True)
def _plan(
    assessment: Array, sounding: NDArray[np.bool_], adaptive: bool, block: int, steps: int, decay: float
) -> tuple[StepSizes, bool]:
    """Each frame's step sizes, and whether any frame takes a second step."""
    sizes = adaptive_sizes(assessment[:, 0], block, steps, decay) if adaptive else uniform_sizes(len(sounding), steps)
    goes_on = False
    for t in range(len(sizes)):
        for step in range(steps):
            sizes[t, step] *= sounding[t]
            goes_on |= step > 0 and sizes[t, step] > 0
    return sizes, goes_on
