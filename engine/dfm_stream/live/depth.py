"""How much more than its least the output device should hold.

When the whole process is held up, the device runs dry however full the ring is. Only its own buffer helps.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from dfm_stream.live.worker import BlockReport

# A step hides a stall of its own length, with about 10 ms to spare.
STEP_SECONDS, MOST_STEPS = 0.02, 3
SPARE_SECONDS = 0.01
# A device reports running dry within this many blocks of the stall.
BLOCKS_KEPT = 50
CALM_SECONDS = 600
PAUSE_PEAK = 0.003


class Depth:
    def __init__(self, block_seconds: float) -> None:
        self._block_seconds = block_seconds
        self._steps, self._calm_seconds = 0, 0.0
        self._stalls: deque[float] = deque(maxlen=BLOCKS_KEPT)

    def extra_seconds(self, blocks: Sequence[BlockReport]) -> float:
        """After hearing of these blocks."""
        longest_hidden = MOST_STEPS * STEP_SECONDS
        for block in blocks:
            self._stalls.append(block.stall_seconds)
            self._calm_seconds += self._block_seconds
            if (self._steps - 1) * STEP_SECONDS + SPARE_SECONDS < block.stall_seconds <= longest_hidden:
                self._calm_seconds = 0
            # Delay is not spent on a stall that it could not hide.
            if block.device_ran_dry and (stall := max(self._stalls)) <= longest_hidden:
                self._change(max(self._steps + 1, math.ceil(stall / STEP_SECONDS)))
        if self._steps and self._calm_seconds >= CALM_SECONDS and _is_pause(blocks):
            self._change(self._steps - 1)
        return self._steps * STEP_SECONDS

    def _change(self, steps: int) -> None:
        self._steps, self._calm_seconds = min(steps, MOST_STEPS), 0
        # One stall can be reported several times.
        self._stalls.append(math.inf)


def _is_pause(blocks: Sequence[BlockReport]) -> bool:
    return bool(blocks) and all(np.abs(block.clean).max() < PAUSE_PEAK for block in blocks)
