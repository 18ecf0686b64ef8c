"""Times each way of calling the engine beside the bare engine, on a small and a large input."""

import argparse
import asyncio
import importlib.util
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from dfm_stream.demo import RECORDING
from dfm_stream.enhancer import Enhancer, enhance

Pcm = NDArray[np.int16]
AGENT_FRAME = 960
ROUNDS = 5
# The least that a command can do: start, read, enhance.
BARE_PROGRAM = "import sys, soundfile, dfm_stream; dfm_stream.enhance(*soundfile.read(sys.argv[1], dtype='float32'))"


def fastest_seconds(cases: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The cases take turns, so that a slow spell of the machine does not fall on one alone."""
    spans = [[timeit.timeit(work, number=1) for work in cases.values()] for _ in range(ROUNDS)]
    return dict(zip(cases, np.min(spans, 0), strict=True))


def commands(audio: Pcm, rate: int, path: Path) -> dict[str, Callable[[], object]]:
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for start in range(0, len(audio), rate):
            file.write(audio[start : start + rate])

    def run(*line: str, data: bytes = b"") -> Callable[[], object]:
        return lambda: subprocess.run(line, input=data, stdout=subprocess.DEVNULL, cwd=path.parent, check=True)

    cases = {
        f"a program that reads {path.name} and calls enhance": run(sys.executable, "-c", BARE_PROGRAM, path.name),
        f"dfm-enhance {path.name}": run("dfm-enhance", path.name, "-o", f"out{path.suffix}", "--overwrite"),
    }
    if path.suffix == ".wav":
        cases["pipe"] = run(*f"dfm-enhance - -o - --rate {rate} --format s16le".split(), data=audio.tobytes())
    return cases


def whole_signals(audio: Pcm, rate: int) -> dict[str, Callable[[], object]]:
    enhancer, floats = Enhancer(rate), audio.astype(np.float32)
    return {
        "Enhancer.process_whole, float32": lambda: enhancer.process_whole(floats),
        "enhance, int16": lambda: enhance(audio, rate),
    }


def agent_frames(audio: Pcm, rate: int) -> dict[str, Callable[[], object]]:
    chunks = audio[: 60 * rate].reshape(-1, AGENT_FRAME)
    enhancer, floats = Enhancer(rate), chunks.astype(np.float32)
    cases: dict[str, Callable[[], object]] = {"Enhancer.process, 20 ms": lambda: list(map(enhancer.process, floats))}
    if importlib.util.find_spec("pipecat"):
        from livekit import rtc

        from dfm_stream.agents.livekit import DfmProcessor
        from dfm_stream.agents.pipecat import DfmFilter

        denoiser, processor = DfmFilter(), DfmProcessor()
        asyncio.run(denoiser.start(rate))
        frames = [rtc.AudioFrame(chunk.tobytes(), rate, 1, AGENT_FRAME) for chunk in chunks]

        async def converse() -> None:
            for chunk in chunks:
                await denoiser.filter(chunk.tobytes())

        cases |= {"Pipecat": lambda: asyncio.run(converse()), "LiveKit": lambda: list(map(processor._process, frames))}
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="*", default=[3, 300])
    recording, rate = soundfile.read(RECORDING, dtype="int16")
    for seconds in parser.parse_args().seconds:
        audio = np.resize(recording, seconds * rate)
        print(f"\n| {seconds} s of audio (frames: at most 60 s) | seconds | over its group's first |\n|---|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            files = (commands(audio, rate, Path(folder, f"in.{suffix}")) for suffix in ("wav", "flac", "mp3"))
            for group in (whole_signals(audio, rate), agent_frames(audio, rate), *files):
                spans = fastest_seconds(group)
                for name, span in spans.items():
                    print(f"| {name} | {span:.3f} | {span / next(iter(spans.values())):.2f} |", flush=True)


if __name__ == "__main__":
    main()
