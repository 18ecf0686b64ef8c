"""The Python API: a stateful stream that takes chunks of any size, and a function for whole signals."""

import math
from collections.abc import Callable
from os import PathLike
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dfm_stream.backends.choose import open_backend
from dfm_stream.errors import DfmError
from dfm_stream.flow import MAX_STEPS
from dfm_stream.model_folder import load_model
from dfm_stream.networks import Networks
from dfm_stream.options import Options, block_frames, dry_share, fixed_steps, whole_rate
from dfm_stream.pipeline import Pipeline
from dfm_stream.sample_types import Layout, to_channels
from dfm_stream.solver import Solution
from dfm_stream.stft import Samples, one_stream

# Long chunks go through in passes of about this many frames, which bounds the working memory.
PASS_FRAMES = 512


class Enhancer:
    """Denoises one stream. It is not thread-safe: give each stream its own.

    Audio is float32, float64 or int16, of shape (samples,) or (samples, channels), and comes back alike.
    A model that expands the bandwidth can return it at a higher `output_rate`.

    Args:
        sample_rate: 8000 to 192000 Hz.
        device: "cpu", "cuda" or "cuda:N".
        backend: "onnxruntime" or "tensorrt".
        model: a bundled model's name, or a folder made by dfm-export.
        steps: solver steps for every block, or "auto" to leave them to the model and each block's difficulty.
        block_ms: the audio that shares one step decision: whole hops, by default one (10 ms).
        max_attenuation_db: the most that is taken off any sound. None is no limit, and 0 is a bypass.
        whole_blocks: a promise that every chunk is a multiple of `block_samples`, which saves a block of latency.
    """

    def __init__(
        self,
        sample_rate: int,
        *,
        device: str = "cpu",
        backend: str = "onnxruntime",
        model: str | PathLike[str] = "default",
        steps: int | Literal["auto"] = "auto",
        block_ms: float | None = None,
        max_attenuation_db: float | None = None,
        whole_blocks: bool = False,
    ) -> None:
        self.sample_rate, self._fixed_steps = whole_rate(sample_rate), fixed_steps(steps)
        self.max_attenuation_db = max_attenuation_db
        self._model = load_model(model)
        signal = self._model.signal
        self.hop_samples = signal.hop_samples(self.sample_rate)
        self._block_frames = block_frames(block_ms, signal.hop_ms)
        self.block_samples = self._block_frames * self.hop_samples
        self._upsampling = signal.upsampling(self.sample_rate)
        #: `sample_rate`, or the multiple of it that holds the band which the model makes up.
        self.output_rate = self.sample_rate * self._upsampling
        self._buffering = 0 if whole_blocks else self.block_samples
        #: How late `process` returns each sample, at `output_rate`.
        self.latency_samples = ((signal.hops_per_window - 1) * self.hop_samples + self._buffering) * self._upsampling
        #: Lower it to save time when blocks run late.
        self.step_limit = MAX_STEPS
        #: Called with the steps and the speech probability of each frame that `process` finishes.
        self.on_frames: Callable[[NDArray[np.intp], Samples], None] | None = None
        self._backend = open_backend(backend, device, self._model)
        self._pipelines: list[Pipeline] = []
        # Of the latest chunk; None between streams.
        self._layout: Layout | None = None
        self._latest: list[Solution] = []

    @property
    def max_attenuation_db(self) -> float | None:
        """It can be changed between chunks; the overlapping windows fade from one value to the next."""
        return self._max_attenuation_db

    @max_attenuation_db.setter
    def max_attenuation_db(self, decibels: float | None) -> None:
        self._dry, self._max_attenuation_db = dry_share(decibels), decibels

    @property
    def steps_used(self) -> int:
        """Steps of the latest block, on its hardest channel. Digital silence takes none."""
        return max((int(np.count_nonzero(solution.step_sizes[-1])) for solution in self._latest), default=0)

    @property
    def speech_probability(self) -> float:
        """Of the latest block, on the channel where it is highest."""
        frames = self._block_frames
        return max((float(solution.speech_probability[-frames:].mean()) for solution in self._latest), default=0.0)

    def process(self, chunk: ArrayLike) -> NDArray[Any]:
        """Any duration in, and the same out, `latency_samples` late."""
        channels, layout = to_channels(chunk)
        if not self._buffering and channels.shape[1] % self.block_samples:
            raise DfmError(
                f"with whole_blocks, chunks must be multiples of {self.block_samples} samples, not {channels.shape[1]}"
            )
        if self._layout is None:
            self._start(len(channels))
        elif len(channels) != len(self._waiting):
            raise DfmError(f"the stream has {len(self._waiting)} channels, not {len(channels)}; call reset() to change")
        self._layout = layout
        return layout.restore(self._advance(channels))

    def flush(self) -> NDArray[Any]:
        """The last `latency_samples` samples. The next chunk then starts a new stream."""
        if self._layout is None:
            return np.zeros(self.latency_samples, np.float32)
        length = self.latency_samples // self._upsampling
        if not self._buffering:
            length = math.ceil(length / self.block_samples) * self.block_samples
        tail = self._advance(np.zeros((len(self._waiting), length), np.float32))
        result = self._layout.restore(tail[:, : self.latency_samples])
        self.reset()
        return result

    def process_whole(self, audio: ArrayLike) -> NDArray[Any]:
        """A whole signal, as a stream of its own: the same duration, with no delay."""
        self.reset()
        start = self.process(audio)
        return np.concatenate((start, self.flush()), dtype=start.dtype)[self.latency_samples :]

    def reset(self) -> None:
        """Forget the stream so far, along with any audio that has not come out."""
        self._layout, self._latest = None, []

    def warm_up(self, chunk_samples: int = 0, channels: int = 1) -> None:
        """Load and compile now all that chunks of up to this size need, so that none is slow. It also resets."""
        self._start(channels)
        frames = max(math.ceil(chunk_samples / self.block_samples), 1) * self._block_frames
        for pipeline in self._pipelines[:channels]:
            pipeline.warm_up(frames)
        self.reset()

    def _start(self, channels: int) -> None:
        for pipeline in self._pipelines[:channels]:
            pipeline.reset(0)
        while len(self._pipelines) < channels:
            model, steps = self._model, self._fixed_steps
            networks = Networks(model, self._backend, model.most_calls(steps))
            self._pipelines.append(Pipeline(model, networks, self.sample_rate, steps, block_frames=self._block_frames))
        self._waiting = np.zeros((channels, 0), np.float32)
        self._ready = np.zeros((channels, self._buffering * self._upsampling), np.float32)

    def _advance(self, channels: Samples) -> Samples:
        """Enhance every block that `channels` completes, and return audio of its duration."""
        length, upsampling = channels.shape[1], self._upsampling
        if length == self.block_samples and not self._waiting.size:
            # The usual live call: one block in, which takes the place of the one held back.
            clean = self._enhance(channels)
            if self._buffering:
                clean, self._ready = self._ready, clean
            return clean
        waiting = np.concatenate((self._waiting, channels), axis=1) if self._waiting.size else channels
        whole = waiting.shape[1] // self.block_samples * self.block_samples
        held = self._ready.shape[1]
        ready = np.empty((len(channels), held + whole * upsampling), np.float32)
        ready[:, :held] = self._ready
        stride = PASS_FRAMES // self._block_frames * self.block_samples
        for start in range(0, whole, stride):
            stop = min(start + stride, whole)
            ready[:, held + start * upsampling : held + stop * upsampling] = self._enhance(waiting[:, start:stop])
        # Copies, because callers reuse their buffers.
        self._waiting, self._ready = waiting[:, whole:].copy(), ready[:, length * upsampling :].copy()
        return ready[:, : length * upsampling]

    def _enhance(self, blocks: Samples) -> Samples:
        clean = np.empty((len(blocks), blocks.shape[1] * self._upsampling), np.float32)
        owners, self._latest = one_stream(blocks.shape[1] // self.hop_samples), []
        for channel in range(len(blocks)):
            pipeline = self._pipelines[channel]
            clean[channel], solution = pipeline.process(owners, blocks[channel], self._dry, self.step_limit)
            self._latest.append(solution)
        if self.on_frames:
            self.on_frames(
                np.array([solution.steps for solution in self._latest]).max(axis=0),
                np.array([solution.speech_probability for solution in self._latest]).max(axis=0),
            )
        return clean


def enhance(audio: ArrayLike, sample_rate: int, **options: Unpack[Options]) -> NDArray[Any]:
    """Denoise a whole signal. The result has its type and duration, with no delay. Options are `Enhancer`'s."""
    return Enhancer(sample_rate, **options).process_whole(audio)
