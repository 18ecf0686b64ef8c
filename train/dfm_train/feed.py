"""Cuts scenes into segments, and hands the trainer each with the recurrent states to start it from."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dfm_train.data.batches import Batch
from dfm_train.flow.unroll import StepState

# Scenes take turns in this many lanes, so that successive updates do not see the same voices.
LANES = 4
# How often a new scene starts from fresh state. The rest inherit it, as in a long call.
FRESH_START = 0.5
# Repeats are drawn from this many of the latest batches, which stay on the device.
RECENT_BATCHES = 64


@dataclass
class Lane:
    segments: deque[Batch] = field(default_factory=deque)
    states: list[StepState] | None = None


class Feed:
    """One batch of scenes in every `repeats` is new. The rest regroup recent ones, for a GPU that outruns mixing."""

    def __init__(
        self,
        scenes: Iterable[Batch],
        segment_frames: int,
        fresh: list[StepState],
        repeats: int,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._scenes, self._segment_frames, self._fresh = iter(scenes), segment_frames, fresh
        self._repeats, self._rng, self._device = repeats, rng, device
        self._lanes, self._opened = deque(Lane() for _ in range(LANES)), 0
        self._recent: deque[Batch] = deque(maxlen=RECENT_BATCHES if repeats > 1 else 1)

    def take(self) -> tuple[Batch, list[StepState]]:
        self._lanes.rotate()
        lane = self._lanes[0]
        states, lane.states = lane.states or self._fresh, None
        keep = np.ones(len(states[0].encoder[0]), np.float32)
        if not lane.segments:
            lane.segments.extend(self._open_scenes())
            keep *= self._rng.random(len(keep)) > FRESH_START
        return lane.segments.popleft(), _kept(states, torch.from_numpy(keep).to(self._device, non_blocking=True))

    def carry(self, states: list[StepState]) -> None:
        """Start the next segment of the last one's lane from `states`. Without this call it starts afresh."""
        self._lanes[0].states = states

    def _open_scenes(self) -> list[Batch]:
        number, self._opened = self._opened, self._opened + 1
        segments = (self._regrouped() if number % self._repeats else self._new()).cut(self._segment_frames, 1)
        # Shorter first scenes stagger the lanes.
        return segments[: 1 + number % len(segments)] if number < LANES else segments

    def _new(self) -> Batch:
        self._recent.append(next(self._scenes).to(self._device))
        return self._recent[-1]

    def _regrouped(self) -> Batch:
        """Each stream takes its scene from another recent batch."""
        sources = self._rng.integers(len(self._recent), size=len(self._recent[0].noisy))
        scenes = [[part[stream] for part in self._recent[source]] for stream, source in enumerate(sources)]
        return Batch(*map(torch.stack, zip(*scenes, strict=True)))


def _kept(states: list[StepState], keep: Tensor) -> list[StepState]:
    def kept(part: Tensor) -> Tensor:
        return part.float() * keep.view(-1, *[1] * (part.ndim - 1))

    return [StepState(*(tuple(map(kept, network)) for network in state)) for state in states]
