"""`dfm-bench`"""

import argparse
import json
import os
import platform
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dfm_stream.atomic import atomic_path
from dfm_stream.cli.command import Command, count
from dfm_stream.cli.model_options import add_model_options, model_arguments, model_options
from dfm_stream.demo import RECORDING
from dfm_stream.errors import DfmError

if TYPE_CHECKING:
    from dfm_stream import Enhancer, StreamPool
    from dfm_stream.stft import Samples

MAX_SECONDS = 1800


def _bench(arguments: argparse.Namespace) -> None:
    import onnxruntime

    if not 0 < arguments.seconds <= MAX_SECONDS:
        raise DfmError(f"--seconds must be above 0 and at most {MAX_SECONDS}")
    machine = f"{_processor()}, {os.cpu_count()} cores, {platform.system()}, ONNX Runtime {onnxruntime.__version__}"
    print(f"{machine}\n{arguments.backend} on {arguments.device}, one thread, steps {arguments.steps}\n")
    results = _time_live(arguments) if arguments.live else _time_engine(arguments)
    if arguments.json:
        report = {"machine": machine, "options": model_options(arguments), "results": results}
        with atomic_path(arguments.json) as partial:
            partial.write_text(json.dumps(report, indent=2))


def _time_engine(arguments: argparse.Namespace) -> list[dict[str, object]]:
    import numpy as np

    from dfm_stream.enhancer import Enhancer
    from dfm_stream.timing import time_blocks, time_pool

    cases = [(rate, streams) for rate in arguments.rate for streams in arguments.streams]
    engines = [_open_engine(arguments, *case) for case in cases]
    print("  rate  streams  block ms  latency ms  p50 ms  p99 ms  p99.9 ms  max ms  real-time factor  missed  steps")
    results = []
    for (rate, streams), engine in zip(cases, engines, strict=True):
        size = engine.block_samples
        noisy = np.resize(_audio(arguments, rate), max(round(arguments.seconds * rate / size), 1) * size)
        timing = time_blocks(engine, noisy) if isinstance(engine, Enhancer) else time_pool(engine, noisy)
        latency_ms = 1000 * engine.latency_samples / rate
        results.append({"rate": rate, "streams": streams, "latency_ms": latency_ms, **asdict(timing)})
        print(
            f"{rate:6} {streams:8} {timing.block_ms:9.1f} {latency_ms:11.1f} {timing.p50_ms:7.3f} {timing.p99_ms:7.3f} "
            f"{timing.p99_9_ms:9.3f} {timing.max_ms:7.3f} {timing.real_time_factor:17.4f} "
            f"{timing.deadline_misses:7} {timing.mean_steps:6.2f}"
        )
    return results


def _open_engine(arguments: argparse.Namespace, rate: int, streams: int) -> "Enhancer | StreamPool":
    from dfm_stream import Enhancer, StreamPool

    options: dict[str, Any] = dict(model_options(arguments))
    if streams == 1:
        return Enhancer(rate, **options)
    if options.pop("block_ms") is not None:
        raise DfmError("--block-ms needs --streams 1: a pool's block is always one hop")
    return StreamPool(rate, streams, **options)


def _time_live(arguments: argparse.Namespace) -> list[dict[str, object]]:
    if platform.system() != "Linux":
        raise DfmError("--live needs PipeWire or PulseAudio")
    from dfm_stream.live.delay_probe import RATE, measure_live

    runs = measure_live(_audio(arguments, RATE), arguments.seconds, model_arguments(arguments))
    print("              delay ms: median     min     max    last  dropouts  memory growth MB")
    for name, run in runs.items():
        delays, growth = run.delays_ms, run.memory_mb[-1] - run.memory_mb[0]
        print(
            f"{name:22} {statistics.median(delays):7.1f} {min(delays):7.1f} {max(delays):7.1f} {delays[-1]:7.1f} "
            f"{run.dropouts:9} {growth:17.1f}"
        )
    return [{"route": name, **asdict(run)} for name, run in runs.items()]


def _audio(arguments: argparse.Namespace, rate: int) -> "Samples":
    import soxr

    from dfm_stream.files.decoding import read_mono

    resampled: Samples = soxr.resample(*read_mono(arguments.audio, arguments.seconds), rate)
    return resampled


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()


main = Command("dfm-bench", "Time the engine block by block, on noisy speech.", _bench)
main.add_argument("--rate", type=count(1), nargs="+", default=[48000], metavar="HZ", help="(default: 48000)")
main.add_argument("--streams", type=count(1), nargs="+", default=[1], metavar="N", help="over 1 uses a StreamPool")
main.add_argument("--seconds", type=float, default=30, help="of audio at each rate (default: 30)")
main.add_argument("--audio", type=Path, default=RECORDING, metavar="FILE", help="looped (default: the demo's)")
main.add_argument("--live", action="store_true", help="measure the delay through the sound server instead")
main.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
add_model_options(main)
