"""Measures input-to-output delay through a running PipeWire or PulseAudio, with nothing audible.

Speech is played into the left channel of a temporary stereo sink. The program under test hears that channel
as its microphone, and plays into the right one. One recording of the sink then has both on the same clock.
"""

import mmap
import os
import re
import subprocess
import sys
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


@dataclass
class LiveRun:
    """The lists have an entry for each window that came through."""

    delays_ms: list[float] = field(default_factory=list)
    memory_mb: list[float] = field(default_factory=list)
    # As the subject counts them, from its start.
    dropouts: int = 0


# Runs while it is entered, and gives its process id.
Subject = AbstractContextManager[int]


def measure_live(speech: Samples, seconds: float, stream_arguments: Sequence[str]) -> dict[str, LiveRun]:
    """A plain pass-through, then `dfm-stream`."""
    try:
        with pulsectl.Pulse("dfm-bench") as pulse, ExitStack() as stack:
            stack.callback(pulse.module_unload, load_null_sink(pulse, f"sink_name={PROBE} rate={RATE} channels=2"))
            for module, settings in (
                ("source", f"source_name={MICROPHONE} master={PROBE}.monitor master_channel_map=front-left"),
                ("sink", f"sink_name={OUTPUT} master={PROBE} master_channel_map=front-right"),
            ):
                index = pulse.module_load(f"module-remap-{module}", f"{settings} channels=1 channel_map=mono remix=no")
                stack.callback(pulse.module_unload, index)
            plain, enhanced = LiveRun(), LiveRun()
            _measure(_pass_through(plain), plain, speech, seconds)
            _measure(_dfm_stream(enhanced, stream_arguments), enhanced, speech, seconds)
            return {"pass-through": plain, "dfm-stream": enhanced}
    except SERVER_ERRORS as error:
        raise DfmError(f"--live needs PipeWire or PulseAudio ({error})") from None


def delay_between(sent: Samples, received: Samples) -> int | None:
    length = 2 * len(sent)
    correlation = np.fft.irfft(np.fft.rfft(received, length) * np.fft.rfft(sent, length).conj())[: len(sent)]
    came_through = correlation.max() > MIN_LIKENESS * np.linalg.norm(sent) * np.linalg.norm(received)
    return int(correlation.argmax()) if came_through else None


def _measure(subject: Subject, run: LiveRun, speech: Samples, seconds: float) -> None:
    window = WINDOW_SECONDS * RATE
    with subject as process_id, _open(f"{PROBE}.monitor", PROBE, channels=2, latency=0.3) as probe:
        for index in range(SETTLING_WINDOWS + max(round(seconds / WINDOW_SECONDS), 1)):
            left = speech.take(np.arange(index * window, (index + 1) * window), mode="wrap")
            heard = []
            for chunk in np.split(np.stack([left, np.zeros_like(left)], axis=1), CHUNKS_PER_WINDOW):
                probe.write(chunk)
                heard.append(probe.read(len(chunk))[0])
            if index >= SETTLING_WINDOWS and (delay := delay_between(*np.concatenate(heard).T)) is not None:
                run.delays_ms.append(1000 * delay / RATE)
                resident_pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
                run.memory_mb.append(resident_pages * mmap.PAGESIZE / 1e6)
    if not run.delays_ms:
        raise DfmError("no audio came through the sound server")


def _open(source: str, sink: str, **settings: object) -> Any:
    os.environ.update(PULSE_SOURCE=source, PULSE_SINK=sink)
    return sounddevice.Stream(RATE, device=plugin_device("input").index, dtype="float32", **settings)


@contextmanager
def _pass_through(run: LiveRun) -> Iterator[int]:
    def copy(heard: Samples, played: Samples, _frames: int, _time: object, trouble: object) -> None:
        played[:] = heard
        run.dropouts += bool(trouble)

    with _open(MICROPHONE, OUTPUT, channels=1, latency="low", blocksize=RATE // 100, callback=copy):
        yield os.getpid()


@contextmanager
def _dfm_stream(run: LiveRun, arguments: Sequence[str]) -> Iterator[int]:
    command = [sys.executable, "-m", "dfm_stream", "--input", MICROPHONE, "--output", OUTPUT, *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            said = ""
            while " -> " not in said:
                if not (line := process.stderr.readline()):
                    raise DfmError(f"dfm-stream did not start: {said.strip()}")
                said = line
            yield process.pid
        finally:
            process.terminate()
            log = process.stderr.read().strip()
    if not (counts := re.findall(r"(\d+) dropouts", log)):
        raise DfmError(f"dfm-stream failed: {log}")
    run.dropouts = int(counts[-1])
