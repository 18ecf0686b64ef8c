"""Scenes as tensors, encoded by the engine's own code and cut into consecutive segments."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from dfm_stream.frames import FrameCodec
from dfm_stream.signal_format import SignalFormat
from dfm_train.data.scenes import Scene, SceneMixer

# Scenes take turns in this many lanes, so that successive updates do not see the same voices.
LANES = 4
# How often a new scene starts from fresh state. The rest inherit it, as in a long call.
FRESH_START = 0.5


class Batch(NamedTuple):
    # (streams, frames, 2, width)
    noisy: Tensor
    clean: Tensor
    # (streams, frames, 1, 1): turns a frame's running level into the speech's level.
    to_speech_level: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device, non_blocking=True) for part in self))

    def cut(self, size: int, dim: int) -> list["Batch"]:
        pieces = zip(*(part.split(size, dim) for part in self), strict=True)
        return [Batch(*(part.contiguous() for part in piece)) for piece in pieces]


class Segment(NamedTuple):
    batch: Batch
    # Segments of one lane follow each other in time.
    lane: int
    # (streams,): 1 where the recurrent state carries on, 0 where it starts afresh.
    keep_state: Tensor


def encode_scenes(scenes: Sequence[Scene], signal: SignalFormat) -> Batch:
    rows = []
    for scene in scenes:
        codec, heard = FrameCodec(signal), np.ascontiguousarray(scene.noisy[:, : signal.heard_bins])
        levels = codec.track_level(heard)
        rescale = (levels * math.sqrt(signal.whole_bins) / scene.speech_level) ** signal.compression
        rows.append(
            (
                codec.encode(heard, levels),
                codec.encode(scene.clean, levels),
                rescale.astype(np.float32)[:, None, None],
            )
        )
    return Batch(*(torch.from_numpy(np.stack(part)) for part in zip(*rows, strict=True)))


def segment_frames(mixer: SceneMixer) -> int:
    return round(mixer.config.segment_seconds * 1000 / mixer.signal.hop_ms)


def mix_batch(mixer: SceneMixer, rng: np.random.Generator, streams: int, segments: int) -> Batch:
    return encode_scenes([mixer.mix(rng, segments * segment_frames(mixer)) for _ in range(streams)], mixer.signal)


class Segments(IterableDataset[Segment]):
    """An endless, seeded stream of training segments."""

    def __init__(self, mixer: SceneMixer, streams: int, seed: Sequence[int]) -> None:
        self._mixer, self._streams, self._seed = mixer, streams, seed

    def __iter__(self) -> Iterator[Segment]:
        worker = get_worker_info()
        first_lane = worker.id * LANES if worker else 0
        return itertools.chain.from_iterable(zip(*(self._lane(first_lane + i) for i in range(LANES)), strict=False))

    def _lane(self, lane: int) -> Iterator[Segment]:
        rng = np.random.default_rng([*self._seed, lane])
        per_scene = self._mixer.config.segments_per_scene
        # A shorter first scene staggers the lanes.
        for segments in itertools.chain([1 + lane % per_scene], itertools.repeat(per_scene)):
            keep_state = torch.from_numpy(rng.random(self._streams) > FRESH_START).float()
            for batch in mix_batch(self._mixer, rng, self._streams, segments).cut(segment_frames(self._mixer), 1):
                yield Segment(batch, lane, keep_state)
                keep_state = torch.ones(self._streams)
