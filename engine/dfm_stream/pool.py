"""Many independent streams, denoised together in batches."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dfm_stream.backends.choose import open_backend
from dfm_stream.errors import DfmError
from dfm_stream.flow import MAX_STEPS
from dfm_stream.model_folder import load_model
from dfm_stream.options import dry_share, fixed_steps, is_count, whole_rate
from dfm_stream.pipeline import Pipeline
from dfm_stream.pooled_networks import PooledNetworks
from dfm_stream.sample_types import Layout, to_channels
from dfm_stream.stft import Samples

MAX_STREAMS = 4096


@dataclass
class _Stream:
    slot: int
    # Of the latest chunk.
    layout: Layout
    steps_used: int = 0
    speech_probability: float = 0.0


class StreamPool:
    """Denoises up to `max_streams` mono streams, each known by a key of the caller's. It is not thread-safe.

    Each stream gets the samples that an `Enhancer` with `whole_blocks` would give it. The options are `Enhancer`'s.
    """

    def __init__(
        self,
        sample_rate: int,
        max_streams: int = 64,
        *,
        device: str = "cpu",
        backend: str = "onnxruntime",
        model: str | PathLike[str] = "default",
        steps: int | Literal["auto"] = "auto",
        max_attenuation_db: float | None = None,
    ) -> None:
        if not is_count(max_streams, MAX_STREAMS):
            raise DfmError(f"max_streams must be a whole number from 1 to {MAX_STREAMS}, not {max_streams!r}")
        self.sample_rate, self.max_streams = whole_rate(sample_rate), int(max_streams)
        self._dry, fixed, loaded = dry_share(max_attenuation_db), fixed_steps(steps), load_model(model)
        self.block_samples = loaded.signal.hop_samples(self.sample_rate)
        self._upsampling = loaded.signal.upsampling(self.sample_rate)
        #: `sample_rate`, or the multiple of it that holds the band which the model makes up.
        self.output_rate = self.sample_rate * self._upsampling
        #: How late `process` returns each sample, at `output_rate`.
        self.latency_samples = (loaded.signal.hops_per_window - 1) * self.block_samples * self._upsampling
        #: Lower it to save time when blocks run late.
        self.step_limit = MAX_STEPS
        networks = PooledNetworks(loaded, open_backend(backend, device, loaded), loaded.most_calls(fixed), max_streams)
        self._pipeline = Pipeline(loaded, networks, self.sample_rate, fixed, streams=max_streams)
        self._pipeline.warm_up(max_streams)
        self._streams: dict[Hashable, _Stream] = {}
        self._free_slots = list(reversed(range(max_streams)))

    def __len__(self) -> int:
        return len(self._streams)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._streams

    def process[Key: Hashable](self, chunks: Mapping[Key, ArrayLike]) -> dict[Key, NDArray[Any]]:
        """Each key's chunk, a multiple of `block_samples`, comes back as long and `latency_samples` late.

        A new key joins, and a stream that is left out waits. If this raises `DfmError`, no stream has changed.
        """
        if not isinstance(chunks, Mapping):
            raise DfmError(f"chunks must be a dict from each stream's key to its audio, not {type(chunks).__name__}")
        checked = {key: self._check(key, chunk) for key, chunk in chunks.items()}
        if len(checked.keys() - self._streams.keys()) > len(self._free_slots):
            raise DfmError(f"the pool holds {self.max_streams} streams; flush() those that ended, or raise max_streams")
        streams = [self._join(key, layout) for key, (_, layout) in checked.items()]
        results = self._advance(streams, [channels[0] for channels, _ in checked.values()])
        return {
            key: self._streams[key].layout.restore(clean[None]) for key, clean in zip(checked, results, strict=True)
        }

    def flush(self, key: Hashable) -> NDArray[Any]:
        """The stream's last `latency_samples` samples. It then leaves the pool."""
        stream = self._find(key)
        (tail,) = self._advance([stream], [np.zeros(self.latency_samples // self._upsampling, np.float32)])
        self._free_slots.append(self._streams.pop(key).slot)
        return stream.layout.restore(tail[None])

    def steps_used(self, key: Hashable) -> int:
        """Steps of the stream's latest block. Digital silence takes none."""
        return self._find(key).steps_used

    def speech_probability(self, key: Hashable) -> float:
        """Of the stream's latest block."""
        return self._find(key).speech_probability

    def _find(self, key: Hashable) -> _Stream:
        if key not in self._streams:
            raise DfmError(f"the pool has no stream {key!r}")
        return self._streams[key]

    def _check(self, key: Hashable, chunk: ArrayLike) -> tuple[Samples, Layout]:
        try:
            channels, layout = to_channels(chunk)
        except DfmError as error:
            raise DfmError(f"stream {key!r}: {error}") from None
        count, length = channels.shape
        if count > 1:
            raise DfmError(f"stream {key!r} has {count} channels; give each channel a key of its own")
        if length % self.block_samples:
            raise DfmError(f"stream {key!r}: chunks must be multiples of {self.block_samples} samples, not {length}")
        return channels, layout

    def _join(self, key: Hashable, layout: Layout) -> _Stream:
        if key not in self._streams:
            self._streams[key] = _Stream(self._free_slots.pop(), layout)
            self._pipeline.reset(self._streams[key].slot)
        self._streams[key].layout = layout
        return self._streams[key]

    def _advance(self, streams: list[_Stream], chunks: list[Samples]) -> list[Samples]:
        """In rounds, each of which takes one block of every stream that has one left."""
        results = [np.empty(len(chunk) * self._upsampling, np.float32) for chunk in chunks]
        # In a fixed order, the same streams stay in the same batches.
        active, block = sorted(range(len(streams)), key=lambda i: streams[i].slot), slice(0, self.block_samples)
        while active := [i for i in active if len(chunks[i]) > block.start]:
            owners = np.array([streams[i].slot for i in active], np.intp)
            noisy = np.concatenate([chunks[i][block] for i in active])
            clean, solution = self._pipeline.process(owners, noisy, self._dry, self.step_limit)
            figures = zip(solution.steps.tolist(), solution.speech_probability.tolist(), strict=True)
            output = slice(block.start * self._upsampling, block.stop * self._upsampling)
            for i, samples, (steps, speech) in zip(active, clean.reshape(len(active), -1), figures, strict=True):
                results[i][output], streams[i].steps_used, streams[i].speech_probability = samples, steps, speech
            block = slice(block.stop, block.stop + self.block_samples)
        return results
