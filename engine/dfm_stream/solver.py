"""The Euler solver: from noisy frames x0 (ζ = 0) to clean ones (ζ = 1), with its own steps for each block.

A frame that skips a step leaves that step's state untouched. Each step so sees its own frames in order,
whether they come one at a time or gathered from a long chunk.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dfm_stream.backends.interface import Array
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Model
from dfm_stream.ports import Prediction
from dfm_stream.schedule import StepSizes, adaptive_sizes, step_fractions, uniform_sizes
from dfm_stream.stft import Owners


class Predictor(Protocol):
    def predict(self, step: int, owners: Owners, x0: Frames, *iterate: Array) -> Prediction:
        """Run one step on these frames. After the first step, `iterate` is x and the previous carry."""
        ...

    def reset(self, stream: int) -> None: ...

    def warm_up(self, most_frames: int) -> None:
        """Load, bind and run now all that passes of up to `most_frames` frames can need. The state is then stale."""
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
    def __init__(self, networks: Predictor, model: Model, fixed_steps: int | None, block_frames: int) -> None:
        self._networks, self._model = networks, model
        self._fixed_steps, self._block_frames = fixed_steps, block_frames

    def solve(self, owners: Owners, x0: Frames, step_limit: int) -> Solution:
        """`x0` holds whole blocks."""
        sounding, all_sounding = _find_sound(x0)
        if all_sounding:
            first = self._networks.predict(0, owners, x0)
        else:
            first = self._predict_around_silence(owners, x0, sounding)
        steps = min(self._fixed_steps or self._model.max_steps, step_limit)
        adaptive, decay = self._fixed_steps is None, self._model.step_decay
        sizes, goes_on = _plan(first.assessment, sounding, adaptive, self._block_frames, steps, decay)
        if not goes_on:
            return Solution(first.estimate, sizes, first.assessment[:, 1])
        speech_probability = first.assessment[:, 1].copy()
        return Solution(self.integrate(owners, x0, first, sizes), sizes, speech_probability)

    def integrate(self, owners: Owners, x0: Frames, first: Prediction, sizes: StepSizes) -> Frames:
        """Take the steps that follow the first prediction. A frame's last step lands on its last estimate."""
        fractions = step_fractions(sizes)[:, :, None, None]
        x, estimate, carry = x0, first.estimate.copy(), first.carry.copy()
        for step in range(1, sizes.shape[1]):
            moving = sizes[:, step].nonzero()[0]
            if not len(moving):
                break
            x = x + fractions[:, step - 1] * (estimate - x)
            rows = slice(None) if len(moving) == len(x0) else moving
            estimate[rows], carry[rows], _ = self._networks.predict(step, owners[rows], x0[rows], x[rows], carry[rows])
        return estimate

    def _predict_around_silence(self, owners: Owners, x0: Frames, sounding: NDArray[np.bool_]) -> Prediction:
        """Digital silence, as from a muted microphone, needs no network."""
        widths = (self._model.latent_width, 2)
        whole = Prediction(np.zeros_like(x0), *(np.zeros((len(x0), width), np.float32) for width in widths))
        if sounding.any():
            for rows, part in zip(whole, self._networks.predict(0, owners[sounding], x0[sounding]), strict=True):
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
