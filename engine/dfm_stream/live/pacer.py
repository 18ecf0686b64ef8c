"""Keeps the playback ring as nearly empty as is safe, across clock drift, jitter and stalls.

Slack is the ring's fill less the time since the device last took from it. Unlike the fill, it changes
smoothly as two clocks drift, and playback cannot starve while it is above zero.
"""

import math
from collections import deque

import numpy as np

from dfm_stream.live.stretcher import Stretcher
from dfm_stream.stft import Samples

# All in seconds. The margin is the least slack to aim for: it grows with each gap, and shrinks slowly.
MIN_MARGIN, MAX_MARGIN, MARGIN_STEP = 0.002, 0.03, 0.002
# On a jittery machine, each step that the margin loses costs another gap.
MARGIN_HALF_LIFE = 1800.0
WINDOW, WINDOWS_KEPT = 0.25, 3
# A near miss makes room for the next hiccup, and is forgotten with this time constant.
NEAR_MISS_MEMORY = 15.0
SETTLING_TIME = 4.0
# More spare slack than this is cut out at once; less is played away.
CUT_ABOVE = 0.015
FADE = 0.002
# 3.5 cents, which no listener hears.
MAX_SPEED_CHANGE = 0.002


class Pacer:
    def __init__(self, input_rate: int, output_rate: int) -> None:
        self._rate, self._stretch = output_rate, Stretcher(input_rate, output_rate)
        self._ramp = np.linspace(0, 1, round(FADE * output_rate), dtype=np.float32)
        self._margin, self._speed = MIN_MARGIN + MARGIN_STEP, 1.0
        self._lows: deque[float] = deque(maxlen=WINDOWS_KEPT)
        self._lowest, self._worst, self._elapsed = math.inf, 0.0, 0.0
        self._highest = self._peak = 0.0
        self._to_cut, self._cut_tail = 0, np.zeros(0, np.float32)

    def widen_margin(self) -> None:
        self._margin = min(self._margin + MARGIN_STEP, MAX_MARGIN)

    def resume(self, block: Samples, slack: float, waiting: float = math.inf) -> Samples:
        """What to play first after a gap: silence that restores the margin, then the block, faded in.

        A microphone may deliver several blocks at once. The fewer seconds of them are still `waiting`, the more slack
        this one needs to last until the next lot.
        """
        wanted = max(self._margin, self._peak - waiting)
        self._forget()
        self._to_cut, self._cut_tail = 0, np.zeros_like(self._ramp)
        silence = np.zeros(round(min(max(wanted - slack, 0), 2 * MAX_MARGIN) * self._rate), np.float32)
        return np.concatenate((silence, self._splice(self._stretch(block, self._speed))))

    def pace(self, block: Samples, slack: float) -> Samples:
        """What to play for this block. `slack` is measured just before it is written."""
        samples = self._stretch(block, self._speed)
        if self._to_cut or len(self._cut_tail):
            return self._splice(samples)
        self._lowest, self._highest = min(self._lowest, slack), max(self._highest, slack)
        self._elapsed += len(samples) / self._rate
        if self._elapsed >= WINDOW:
            self._steer()
        return samples

    def _steer(self) -> None:
        self._margin = MIN_MARGIN + (self._margin - MIN_MARGIN) * 0.5 ** (self._elapsed / MARGIN_HALF_LIFE)
        # What the worst recent moment would leave now, after the change of speed since.
        self._worst += (1 - self._speed + (self._lowest - self._worst) / NEAR_MISS_MEMORY) * self._elapsed
        self._worst = min(self._worst, self._lowest) if self._lows else self._lowest
        self._lows.append(self._lowest)
        self._peak, self._highest = self._highest, 0.0
        self._lowest, self._elapsed = math.inf, 0.0
        backlog = min(self._lows) - self._margin
        if backlog > CUT_ABOVE and len(self._lows) == WINDOWS_KEPT:
            self._to_cut = round(backlog * self._rate)
            self._forget()
        else:
            spare = self._worst - self._margin
            self._speed = 1 + min(max(spare / SETTLING_TIME, -MAX_SPEED_CHANGE), MAX_SPEED_CHANGE)

    def _forget(self) -> None:
        self._lows.clear()
        self._lowest, self._elapsed = math.inf, 0.0

    def _splice(self, samples: Samples) -> Samples:
        """Drop what is left to cut, then crossfade from the audio before the cut to the audio after it."""
        fade = len(self._ramp)
        if not len(self._cut_tail):
            self._cut_tail = samples[:fade].copy()
        dropped = min(self._to_cut, len(samples))
        self._to_cut -= dropped
        samples = samples[dropped:]
        if len(samples) < fade:
            return samples[:0]
        samples[:fade] = self._cut_tail + (samples[:fade] - self._cut_tail) * self._ramp
        self._cut_tail = self._cut_tail[:0]
        return samples
