"""Hands the trainer each segment with the recurrent states to start it from."""

from collections import deque
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dfm_train.data.batches import Batch, Segment
from dfm_train.flow.unroll import StepState

# Repeats are drawn from this many of the latest segments, which stay on the device.
RECENT_SEGMENTS = 256


class Feed:
    """One segment in every `repeats` is new. The others are recent ones, for a GPU that outruns the mixing."""

    def __init__(self, segments: Iterable[Segment], fresh: list[StepState], repeats: int, device: torch.device) -> None:
        self._segments, self._fresh, self._repeats, self._device = iter(segments), fresh, repeats, device
        self._lanes: dict[int, list[StepState]] = {}
        self._recent: deque[tuple[Batch, list[StepState]]] = deque(maxlen=RECENT_SEGMENTS if repeats > 1 else 1)
        self._taken, self._lane, self._repeated = 0, 0, False

    def take(self, rng: np.random.Generator) -> tuple[Batch, list[StepState]]:
        self._repeated = bool(self._taken % self._repeats)
        self._taken += 1
        if self._repeated:
            return self._recent[rng.integers(len(self._recent))]
        batch, self._lane, keep_state = next(self._segments)
        states = self._lanes.pop(self._lane, self._fresh)
        self._recent.append((batch.to(self._device), _kept(states, keep_state.to(self._device, non_blocking=True))))
        return self._recent[-1]

    def carry(self, states: list[StepState]) -> None:
        """Start the next segment of the last one's lane from `states`. Without this call it starts afresh."""
        if not self._repeated:
            self._lanes[self._lane] = states


def _kept(states: list[StepState], keep: Tensor) -> list[StepState]:
    def kept(part: Tensor) -> Tensor:
        return part.float() * keep.view(-1, *[1] * (part.ndim - 1))

    return [StepState(*(tuple(map(kept, network)) for network in state)) for state in states]
