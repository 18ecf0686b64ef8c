"""The worker: takes each block from the capture ring, enhances it, and puts it in the playback ring."""

import math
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
# A muted microphone often sends zeros. After this long the worker dozes, and only reports them, a nap at a time.
DOZE_AFTER_SECONDS, NAP_SECONDS = 2.0, 0.2


class BlockReport(NamedTuple):
    raw: Samples
    clean: Samples
    steps: int
    work_seconds: float
    # Audio that this block waited behind in the playback ring.
    queued_seconds: float
    # How much more than its own duration it came after the block before. Infinite as a stream starts.
    stall_seconds: float
    device_ran_dry: bool


class Worker:
    def __init__(
        self, enhancer: Enhancer, capture: Ring, playback: Ring, output_rate: int, reports: deque[BlockReport]
    ) -> None:
        self._enhancer, self._capture, self._playback, self._output_rate = enhancer, capture, playback, output_rate
        self._reports = reports
        self._block_seconds = enhancer.block_samples / enhancer.sample_rate
        self._pick = ChannelPicker(capture.channels, self._block_seconds)
        self._pacer = Pacer(enhancer.output_rate, output_rate)
        self._hurry_seconds = self._silent_seconds = 0.0
        self._waking = False
        self._shortfalls_seen: int | None = None
        self._gaps = self._underflows = self._underflows_seen = 0
        self._next_playback, self._finished_at = playback, -math.inf
        # Compile now, before any audio waits on it.
        silence = ChannelPicker(1, 1)(np.zeros((enhancer.block_samples, 1), np.float32))
        Pacer(enhancer.output_rate, output_rate).pace(silence, 0)

    @property
    def dropouts(self) -> int:
        return self._gaps + self._underflows + self._capture.shortfalls + self._capture.device_glitches

    def expect_gap(self) -> None:
        """The streams were stopped on purpose, so starting again is not a dropout."""
        self._shortfalls_seen = None

    def move_to(self, playback: Ring) -> None:
        """Play into this ring instead, as soon as its device takes from it."""
        self._next_playback = playback

    def run(self) -> None:
        """Until the capture ring is closed."""
        while self._capture.wait(self._enhancer.block_samples):
            self.step()
            while self._silent_seconds >= DOZE_AFTER_SECONDS:
                self.nap()

    def nap(self) -> None:
        """Zeros give zeros and leave the engine's state as it is, and an empty playback ring plays zeros too."""
        enhancer, size = self._enhancer, self._enhancer.block_samples
        most = math.ceil(NAP_SECONDS / self._block_seconds) * size
        if frames := self._capture.wait_for_sound(most) // size * size:
            raw = self._capture.read(frames)[:, 0]
            clean = np.zeros(frames * enhancer.output_rate // enhancer.sample_rate, np.float32)
            self._reports.append(BlockReport(raw, clean, 0, 0, 0, math.inf, self._ran_dry()))
            self._waking, self._finished_at = True, -math.inf
        if frames < most:
            self._silent_seconds = 0

    def step(self) -> None:
        enhancer, started = self._enhancer, time.perf_counter()
        raw = self._pick(self._capture.read(enhancer.block_samples))
        self._silent_seconds = 0 if np.count_nonzero(raw) else self._silent_seconds + self._block_seconds
        enhancer.step_limit = 1 if self._hurry_seconds > 0 else MAX_STEPS
        clean = enhancer.process(raw)
        self._follow_move()
        slack = self._play(clean)
        finished = time.perf_counter()
        work_seconds, stall_seconds = finished - started, finished - self._finished_at - self._block_seconds
        self._finished_at = finished
        late = work_seconds > LATE_SHARE * self._block_seconds
        self._hurry_seconds = HURRY_SECONDS if late else self._hurry_seconds - self._block_seconds
        self._reports.append(
            BlockReport(raw, clean, enhancer.steps_used, work_seconds, max(slack, 0), stall_seconds, self._ran_dry())
        )

    def _follow_move(self) -> None:
        if (ring := self._next_playback) is not self._playback and ring.seconds_since_played >= 0:
            self._playback, self._shortfalls_seen, self._underflows_seen = ring, None, 0
            self._finished_at = -math.inf

    def _ran_dry(self) -> bool:
        new = self._playback.device_glitches - self._underflows_seen
        self._underflows_seen += new
        self._underflows += new
        return bool(new)

    def _play(self, clean: Samples) -> float:
        playback = self._playback
        fill, shortfalls, idle = playback.fill, playback.shortfalls, playback.seconds_since_played
        slack = fill / self._output_rate - idle
        if self._waking and idle >= 0:
            waiting = self._capture.fill / self._enhancer.sample_rate
            playback.write(self._pacer.resume(clean, slack, waiting)[:, None])
            self._waking, self._shortfalls_seen = False, playback.shortfalls
        elif shortfalls == self._shortfalls_seen:
            playback.write(self._pacer.pace(clean, slack)[:, None])
        # After a gap only the newest block is played: the moment for the others has passed.
        elif idle >= 0 and self._capture.fill < self._enhancer.block_samples:
            if self._shortfalls_seen is not None:
                self._gaps += 1
                self._pacer.widen_margin()
            playback.write(self._pacer.resume(clean, slack)[:, None])
            self._shortfalls_seen = playback.shortfalls
        return slack
