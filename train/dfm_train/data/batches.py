"""Scenes as tensors, encoded by the engine's own code."""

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


def mix_batch(mixer: SceneMixer, rng: np.random.Generator, streams: int) -> Batch:
    frames = mixer.config.segments_per_scene * segment_frames(mixer)
    return encode_scenes([mixer.mix(rng, frames) for _ in range(streams)], mixer.signal)


class SceneBatches(IterableDataset[Batch]):
    """Endless and seeded."""

    def __init__(self, mixer: SceneMixer, streams: int, seed: Sequence[int]) -> None:
        self._mixer, self._streams, self._seed = mixer, streams, seed

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self._seed, 1 + (worker.id if worker else 0)])
        while True:
            yield mix_batch(self._mixer, rng, self._streams)
