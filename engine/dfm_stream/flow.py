"""Where a model's flow starts and how it is followed. It travels with the weights, from config to model folder.

ζ runs from 0 (the start) to 1 (clean). The solver works alike on NumPy's arrays and PyTorch's tensors.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dfm_stream.errors import DfmError
from dfm_stream.signal_format import SignalFormat

MAX_STEPS = 32
CALLS_PER_STEP = {"euler": 1, "midpoint": 2}


@dataclass(frozen=True)
class Flow:
    # Without the noisy frames in it, the start is plain flow matching's, and they are only a condition.
    starts_from: Literal["noisy", "zero"] = "noisy"
    # Gaussian noise that is added to the start.
    sigma: float = 0.0
    # The share of that noise which is left at ζ = 1.
    sigma_min: float = 0.0
    solver: Literal["euler", "midpoint"] = "euler"
    # What `steps="auto"` takes. None lets each block's difficulty decide.
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.starts_from not in ("noisy", "zero") or self.solver not in CALLS_PER_STEP:
            raise DfmError("starts_from must be noisy or zero, and solver euler or midpoint")
        if not (0 <= self.sigma <= 10 and 0 <= self.sigma_min < 1):
            raise DfmError("sigma must be 0 to 10, and sigma_min in [0, 1)")
        if self.starts_from == "zero" and not self.sigma:
            raise DfmError("a flow that starts from zero needs a sigma above 0")
        if self.steps is not None and not (isinstance(self.steps, int) and 1 <= self.steps <= MAX_STEPS):
            raise DfmError(f"steps must be 1 to {MAX_STEPS}")

    @property
    def calls_per_step(self) -> int:
        return CALLS_PER_STEP[self.solver]

    def noise_scales(self, signal: SignalFormat) -> NDArray[np.float32]:
        """σ for each value of a frame. Pooled bands have no imaginary part."""
        scales = np.zeros((2, signal.frame_width), np.float32)
        if signal.heard_bins:
            scales[:, signal.missing_bins] = self.sigma
        else:
            scales[0] = scales[1, : signal.whole_bins] = self.sigma
        return scales

    def start[Point: Any](self, x0: Point, noise: Point) -> Point:
        """`noise` is already scaled by `noise_scales`."""
        start: Point = x0 + noise if self.starts_from == "noisy" else noise
        return start


def integrate[Point: Any](
    estimate: Callable[[int, Point], Point], x: Point, fractions: Iterable[Point], calls_per_step: int
) -> Point:
    """Follow v = (x̂1 - x) / (1 - ζ) from `x`, where x̂1 = `estimate(call, x)`. `plan_calls` gives the fractions.

    Every call of a step moves from that step's origin, so a midpoint step's first call only finds the midpoint.
    """
    origin = x
    for call, fraction in enumerate(fractions):
        if call % calls_per_step == 0:
            origin = x
        x = origin + fraction * (estimate(call, x) - x)
    return x
