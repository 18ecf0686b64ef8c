"""The worker between two devices on a simulated clock."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dfm_stream.live import worker as worker_module
from dfm_stream.live.channel_picker import ChannelPicker
from dfm_stream.live.ring import Ring
from dfm_stream.live.worker import Worker
from support.signals import decibels
from support.sound_server import wait_for

RATE, BLOCK, TONE_HZ = 8000, 80, 200


class PassThrough:
    sample_rate, output_rate, block_samples, steps_used, step_limit = RATE, RATE, BLOCK, 1, None

    def process(self, block):
        return block


class Speaker:
    """A playback ring and its device, which takes `period` samples at a time. It listens for clicks."""

    channels, device_glitches = 1, 0

    def __init__(self, rate, period, ppm):
        self.rate, self._period, self._interval = rate, period, period / rate / (1 + ppm * 1e-6)
        self.fill = self.shortfalls = 0
        self.sharpest_bend, self._last = 0.0, np.zeros(2, np.float32)
        self._played_at = self._now = 0.0037

    @property
    def seconds_since_played(self):
        return self._now - self._played_at

    def run_until(self, now):
        self._now = now
        while self._played_at + self._interval <= now:
            self._played_at += self._interval
            self.shortfalls += self.fill < self._period
            self.fill = max(self.fill - self._period, 0)

    def write(self, frames):
        self.fill += len(frames)
        joined = np.concatenate([self._last, frames[:, 0]])
        self._last = joined[-2:]
        if len(frames):
            self.sharpest_bend = max(self.sharpest_bend, np.abs(joined[2:] - 2 * joined[1:-1] + joined[:-2]).max())


def simulate(speaker, seconds, stall=(0, 0), hiccup=0):
    """Returns the worker and each block's time in the playback ring. Clicks count from the second second."""
    capture, reports = Ring(RATE, 1), deque(maxlen=1)
    worker = Worker(PassThrough(), capture, speaker, speaker.rate, reports)
    tone = np.sin(2 * np.pi * TONE_HZ * np.arange(BLOCK) / RATE).astype(np.float32)[:, None]
    jitter, delays = np.random.default_rng(0).uniform(0, 0.001, 997).tolist(), np.zeros(round(seconds * 100))
    jitter[-1] += hiccup
    for block in range(len(delays)):
        capture.write(tone)
        speaker.run_until((block + 1) / 100 + jitter[block % 997])
        while capture.fill and not stall[0] <= block / 100 < stall[1]:
            worker.step()
        delays[block] = reports[0].queued_seconds
        if block == 100:
            speaker.sharpest_bend = 0
    return worker, delays


def assert_smooth(speaker, worker, delays):
    assert worker.dropouts == 0
    assert delays.max() < 0.008
    assert speaker.sharpest_bend < 1.1 * (2 * np.pi * TONE_HZ / speaker.rate) ** 2


@pytest.mark.parametrize(
    ("rate", "period", "ppm"), [(8000, 80, 100), (8000, 80, -100), (8000, 32, 0), (8000, 256, 100), (11025, 110, -100)]
)
def test_drift_and_odd_devices_cause_no_clicks_and_no_growing_delay(rate, period, ppm):
    speaker = Speaker(rate, period, ppm)
    assert_smooth(speaker, *simulate(speaker, 240))


@pytest.mark.slow
@pytest.mark.parametrize("ppm", [100, -100])
def test_eight_hours_of_drift(ppm):
    speaker = Speaker(RATE, BLOCK, ppm)
    assert_smooth(speaker, *simulate(speaker, 8 * 3600))


def test_a_stall_costs_one_gap_and_leaves_no_delay_behind():
    worker, delays = simulate(Speaker(RATE, BLOCK, 0), 8, stall=(3, 3.2))
    assert worker.dropouts == 1
    assert delays[330:].max() < delays[:300].max() + 0.004


def test_a_hiccup_that_keeps_coming_back_stops_causing_gaps():
    worker, delays = simulate(Speaker(RATE, 8, 0), 240, hiccup=0.007)
    assert 1 <= worker.dropouts <= 4
    assert delays.max() < 0.02


def test_a_near_miss_makes_room_for_a_worse_hiccup():
    class Hiccuping(Speaker):
        def run_until(self, now):
            super().run_until(now + {3000: 0.003, 3800: 0.0055}.get(int(now * 100), 0))

    worker, _ = simulate(Hiccuping(RATE, 8, 0), 40)
    assert worker.dropouts == 0


def test_a_backlog_from_a_stalled_output_is_cut_within_two_seconds():
    class Pausing(Speaker):
        def run_until(self, now):
            if 3 <= now < 3.2:
                self._played_at = now
            super().run_until(now)

    speaker = Pausing(RATE, BLOCK, 0)
    worker, delays = simulate(speaker, 8)
    assert delays.max() > 0.15
    assert delays[520:].max() < 0.008
    assert worker.dropouts == 0
    assert speaker.sharpest_bend < 0.2


def test_the_worker_moves_to_a_new_output_once_that_plays_and_keeps_its_count():
    capture, reports, old, new = Ring(RATE, 1), deque(), Speaker(RATE, BLOCK, 0), Speaker(RATE, BLOCK, 0)
    worker = Worker(PassThrough(), capture, old, RATE, reports)

    def step():
        before = old.fill, new.fill
        capture.write(np.ones((BLOCK, 1), np.float32))
        worker.step()
        return old.fill > before[0], new.fill > before[1]

    old.device_glitches = 2
    new.run_until(0)
    worker.move_to(new)
    assert step() == step() == (True, False)
    new.run_until(0.02)
    assert step() == (False, True)
    assert [report.device_ran_dry for report in reports] == [True, False, False]
    assert worker.dropouts == 2


@pytest.mark.parametrize("onset", range(0, 4 * BLOCK, 50))
def test_zeros_are_napped_through_and_the_first_sound_is_played_whole(onset, monkeypatch):
    """The microphone delivers four blocks at once, and the margin from its first gaps has faded."""
    monkeypatch.setattr("dfm_stream.live.pacer.MARGIN_HALF_LIFE", 0.5)
    speaker, capture, reports, played = Speaker(RATE, 40, 0), Ring(RATE, 1), deque(), []
    worker, write = Worker(PassThrough(), capture, speaker, RATE, reports), speaker.write
    speaker.write = lambda frames: (played.append(frames), write(frames))
    audio = np.zeros((10 * RATE, 1), np.float32)
    audio[8 * RATE + onset : 9 * RATE] = 1
    for index, burst in enumerate(np.split(audio, 250)):
        capture.write(burst)
        speaker.run_until(index * 0.04 + 0.01)
        if index == 199:
            settled = worker.dropouts
        if 180 <= index <= 200 and not index % 5:
            worker.nap()
        while capture.fill and not 176 <= index < 200:
            worker.step()
    assert worker.dropouts == settled
    assert len(reports) < 920
    np.testing.assert_array_equal(np.concatenate([report.raw for report in reports]), audio[:, 0])
    assert np.concatenate(played).sum() == pytest.approx(audio.sum(), abs=20)


def test_the_worker_dozes_after_two_seconds_of_zeros_until_it_is_closed():
    capture, reports = Ring(4 * RATE, 1), deque()
    capture.write(np.zeros((4 * RATE, 1), np.float32))
    with ThreadPoolExecutor() as thread:
        work = thread.submit(Worker(PassThrough(), capture, Ring(RATE, 1), RATE, reports).run)
        try:
            wait_for(lambda: capture.fill < RATE // 2, "the zeros to be taken", 10)
        finally:
            capture.close()
    work.result()
    assert 200 < len(reports) < 215


def test_late_blocks_take_one_step_for_a_while(monkeypatch):
    enhancer, capture, limits = PassThrough(), Ring(RATE, 1), []
    worker = Worker(enhancer, capture, Ring(RATE, 1), RATE, deque())
    for work_seconds in [0.001, 0.008] + [0.001] * 110:
        monkeypatch.setattr(worker_module.time, "perf_counter", iter([0, work_seconds]).__next__)
        capture.write(np.zeros((BLOCK, 1), np.float32))
        worker.step()
        limits.append(enhancer.step_limit)
    monkeypatch.undo()
    assert limits[1] > 1 == limits[2] == limits[100] < limits[-1]


@pytest.mark.parametrize("gains", [(0, 1), (1, 0.01), (1, -1)])
def test_speech_is_kept_whichever_channel_has_it(gains):
    voice, pick = np.random.default_rng(0).standard_normal((50, BLOCK)), ChannelPicker(2, 0.01)
    mono = [pick((block[:, None] * gains).astype(np.float32)) for block in voice]
    assert decibels(np.concatenate(mono)) == pytest.approx(decibels(voice), abs=0.2)
