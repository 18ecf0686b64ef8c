"""The worker: takes each block from the capture ring, enhances it, and puts it in the playback ring."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from dfm_stream.enhancer import Enhancer
from dfm_stream.flow import MAX_STEPS
from dfm_stream.live.channel_picker import ChannelPicker
from dfm_stream.live.pacer import Pacer
from dfm_stream.live.ring import Ring
from dfm_stream.stft import Samples

# A block that takes more than this share of its own duration is late.
LATE_SHARE = 0.5
# After a late block, this much audio gets a single step.
HURRY_SECONDS = 1.0


class BlockReport(NamedTuple):
    raw: Samples
    clean: Samples
    steps: int
    work_seconds: float
    # Audio that this block waited behind in the playback ring.
    queued_seconds: float


class Worker:
    def __init__(
        self, enhancer: Enhancer, capture: Ring, playback: Ring, output_rate: int, reports: deque[BlockReport]
    ) -> None:
        self._enhancer, self._capture, self._playback, self._output_rate = enhancer, capture, playback, output_rate
        self._reports = reports
        self._block_seconds = enhancer.block_samples / enhancer.sample_rate
        self._pick = ChannelPicker(capture.channels, self._block_seconds)
        self._pacer = Pacer(enhancer.output_rate, output_rate)
        self._hurry_seconds = 0.0
        self._shortfalls_seen: int | None = None
        self._gaps = 0
        # Compile now, before any audio waits on it.
        silence = ChannelPicker(1, 1)(np.zeros((enhancer.block_samples, 1), np.float32))
        Pacer(enhancer.output_rate, output_rate).pace(silence, 0)

    @property
    def dropouts(self) -> int:
        return self._gaps + self._capture.shortfalls + self._capture.device_glitches + self._playback.device_glitches

    def expect_gap(self) -> None:
        """The streams were stopped on purpose, so starting again is not a dropout."""
        self._shortfalls_seen = None

    def run(self) -> None:
        """Until the capture ring is closed."""
        while self._capture.wait(self._enhancer.block_samples):
            self.step()

    def step(self) -> None:
        enhancer, started = self._enhancer, time.perf_counter()
        raw = self._pick(self._capture.read(enhancer.block_samples))
        enhancer.step_limit = 1 if self._hurry_seconds > 0 else MAX_STEPS
        clean = enhancer.process(raw)
        slack = self._play(clean)
        work_seconds = time.perf_counter() - started
        late = work_seconds > LATE_SHARE * self._block_seconds
        self._hurry_seconds = HURRY_SECONDS if late else self._hurry_seconds - self._block_seconds
        self._reports.append(BlockReport(raw, clean, enhancer.steps_used, work_seconds, max(slack, 0)))

    def _play(self, clean: Samples) -> float:
        playback = self._playback
        fill, shortfalls, idle = playback.fill, playback.shortfalls, playback.seconds_since_played
        slack = fill / self._output_rate - idle
        if shortfalls == self._shortfalls_seen:
            playback.write(self._pacer.pace(clean, slack)[:, None])
        # After a gap only the newest block is played: the moment for the others has passed.
        elif idle >= 0 and self._capture.fill < self._enhancer.block_samples:
            if self._shortfalls_seen is not None:
                self._gaps += 1
                self._pacer.widen_margin()
            playback.write(self._pacer.resume(clean, slack)[:, None])
            self._shortfalls_seen = playback.shortfalls
        return slack
