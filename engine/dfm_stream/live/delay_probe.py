"""Measures input-to-output delay through a running PipeWire or PulseAudio, with nothing audible.

Speech is played into the left channel of a temporary stereo sink. The program under test hears that channel
as its microphone, and plays into the right one. One recording of the sink then has both on the same clock.
"""

import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pulsectl

from dfm_stream.errors import DfmError
from dfm_stream.live.portaudio import sounddevice
from dfm_stream.live.server_route import SERVER_ERRORS, plugin_device
from dfm_stream.live.virtual_mic import load_null_sink
from dfm_stream.stft import Samples

RATE = 48000
PROBE, MICROPHONE, OUTPUT = "dfm_probe", "dfm_probe_in", "dfm_probe_out"
WINDOW_SECONDS, SETTLING_WINDOWS, CHUNKS_PER_WINDOW = 2, 2, 20
# Below this correlation, the window did not come through.
MIN_LIKENESS = 0.2
# What is played is never exactly zero, so this many zeros in a row are a gap.
GAP_SAMPLES, DITHER = 16, 1e-4


@dataclass
class LiveRun:
    """The lists have an entry for each window that came through."""

    delays_ms: list[float] = field(default_factory=list)
    memory_mb: list[float] = field(default_factory=list)
    # Windows that lost audio on the way.
    dropouts: int = 0


# Runs while it is entered, and gives its process id.
Subject = AbstractContextManager[int]


def measure_live(
    routes: Sequence[str], speech: Samples, seconds: float, stream_arguments: Sequence[str]
) -> dict[str, LiveRun]:
    """Each route in turn."""
    try:
        with pulsectl.Pulse("dfm-bench") as pulse, ExitStack() as stack:
            probe = load_null_sink(pulse, f"sink_name={PROBE} rate={RATE} channels=2 format=float32le")
            stack.callback(pulse.module_unload, probe)
            for module, settings in (
                ("source", f"source_name={MICROPHONE} master={PROBE}.monitor master_channel_map=front-left"),
                ("sink", f"sink_name={OUTPUT} master={PROBE} master_channel_map=front-right"),
            ):
                index = pulse.module_load(f"module-remap-{module}", f"{settings} channels=1 channel_map=mono remix=no")
                stack.callback(pulse.module_unload, index)
            speech = speech + np.random.default_rng(0).standard_normal(len(speech), np.float32) * DITHER
            subjects = {"pass-through": _pass_through(), "dfm-stream": _dfm_stream(stream_arguments)}
            return {route: _measure(subjects[route], speech, seconds) for route in routes}
    except SERVER_ERRORS as error:
        raise DfmError(f"--live needs PipeWire or PulseAudio ({error})") from None


def delay_between(sent: Samples, received: Samples) -> int | None:
    length = 2 * len(sent)
    correlation = np.fft.irfft(np.fft.rfft(received, length) * np.fft.rfft(sent, length).conj())[: len(sent)]
    came_through = correlation.max() > MIN_LIKENESS * np.linalg.norm(sent) * np.linalg.norm(received)
    return int(correlation.argmax()) if came_through else None


def has_gap(samples: Samples) -> bool:
    return bool(np.diff(np.flatnonzero(samples), prepend=-1, append=len(samples)).max() > GAP_SAMPLES)


def _measure(subject: Subject, speech: Samples, seconds: float) -> LiveRun:
    run, window, probe_stalled = LiveRun(), WINDOW_SECONDS * RATE, False
    with subject as process_id, _open(f"{PROBE}.monitor", PROBE, channels=2, latency=0.3) as probe:
        for index in range(SETTLING_WINDOWS + max(round(seconds / WINDOW_SECONDS), 1)):
            left = speech.take(np.arange(index * window, (index + 1) * window), mode="wrap")
            heard = []
            for chunk in np.split(np.stack([left, np.zeros_like(left)], axis=1), CHUNKS_PER_WINDOW):
                probe.write(chunk)
                heard.append(probe.read(len(chunk))[0])
            sent, received = np.concatenate(heard).T
            # A gap in what was sent, even just before this window, is not the subject's.
            excused, probe_stalled = probe_stalled, has_gap(sent)
            if index < SETTLING_WINDOWS:
                continue
            run.dropouts += has_gap(received) and not (excused or probe_stalled)
            if (delay := delay_between(sent, received)) is not None:
                run.delays_ms.append(1000 * delay / RATE)
                resident_pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
                run.memory_mb.append(resident_pages * mmap.PAGESIZE / 1e6)
    if not run.delays_ms:
        raise DfmError("no audio came through the sound server")
    return run


def _open(source: str, sink: str, **settings: object) -> Any:
    os.environ.update(PULSE_SOURCE=source, PULSE_SINK=sink)
    return sounddevice.Stream(RATE, device=plugin_device("input").index, dtype="float32", **settings)


@contextmanager
def _pass_through() -> Iterator[int]:
    def copy(heard: Samples, played: Samples, *_: object) -> None:
        played[:] = heard

    with _open(MICROPHONE, OUTPUT, channels=1, latency="low", blocksize=RATE // 100, callback=copy):
        yield os.getpid()


@contextmanager
def _dfm_stream(arguments: Sequence[str]) -> Iterator[int]:
    """At its busiest: drawing the meters, and recording."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder) / "log").open("wb") as screen:
        ends = ["--input", MICROPHONE, "--output", OUTPUT, "--record", folder]
        with subprocess.Popen(
            [sys.executable, "-m", "dfm_stream", *ends, *arguments],
            stdin=subprocess.DEVNULL,
            stderr=screen,
            env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
        ) as process:
            try:
                while b" -> " not in log.read_bytes() and process.poll() is None:
                    time.sleep(0.05)
                if process.poll() is None:
                    yield process.pid
            finally:
                process.terminate()
        if process.returncode:
            raise DfmError(f"dfm-stream failed: {log.read_text().strip().rpartition('dfm-stream: ')[2][-500:]}")
