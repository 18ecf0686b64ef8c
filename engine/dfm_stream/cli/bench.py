"""`dfm-bench`"""

import argparse
import json
import os
import platform
from dataclasses import asdict
from pathlib import Path

from dfm_stream.atomic import atomic_path
from dfm_stream.cli.command import Command, count
from dfm_stream.cli.model_options import add_model_options, model_options
from dfm_stream.demo import RECORDING
from dfm_stream.errors import DfmError

MAX_SECONDS = 600


def _bench(arguments: argparse.Namespace) -> None:
    import numpy as np
    import onnxruntime
    import soxr

    from dfm_stream.enhancer import Enhancer
    from dfm_stream.files.decoding import read_mono
    from dfm_stream.timing import time_blocks

    if not 0 < arguments.seconds <= MAX_SECONDS:
        raise DfmError(f"--seconds must be above 0 and at most {MAX_SECONDS}")
    options = model_options(arguments)
    enhancers = [Enhancer(rate, **options) for rate in arguments.rate]
    audio, audio_rate = read_mono(arguments.audio, arguments.seconds)
    machine = f"{_processor()}, {os.cpu_count()} cores, {platform.system()}, ONNX Runtime {onnxruntime.__version__}"
    print(f"{machine}\n{arguments.backend} on {arguments.device}, one thread, steps {arguments.steps}\n")
    print("  rate  block ms  latency ms  p50 ms  p99 ms  p99.9 ms  max ms  real-time factor  missed  steps")
    results = []
    for enhancer in enhancers:
        rate, size = enhancer.sample_rate, enhancer.block_samples
        blocks = max(round(arguments.seconds * rate / size), 1)
        timing = time_blocks(enhancer, np.resize(soxr.resample(audio, audio_rate, rate), blocks * size))
        latency_ms = 1000 * enhancer.latency_samples / rate
        results.append({"rate": rate, "latency_ms": latency_ms, **asdict(timing)})
        print(
            f"{rate:6} {timing.block_ms:9.1f} {latency_ms:11.1f} {timing.p50_ms:7.3f} {timing.p99_ms:7.3f} "
            f"{timing.p99_9_ms:9.3f} {timing.max_ms:7.3f} {timing.real_time_factor:17.4f} "
            f"{timing.deadline_misses:7} {timing.mean_steps:6.2f}"
        )
    if arguments.json:
        with atomic_path(arguments.json) as partial:
            partial.write_text(json.dumps({"machine": machine, "options": options, "results": results}, indent=2))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()


main = Command("dfm-bench", "Time the engine block by block, on noisy speech.", _bench)
main.add_argument("--rate", type=count(1), nargs="+", default=[48000], metavar="HZ", help="(default: 48000)")
main.add_argument("--seconds", type=float, default=30, help="of audio at each rate (default: 30)")
main.add_argument("--audio", type=Path, default=RECORDING, metavar="FILE", help="looped (default: the demo's)")
main.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
add_model_options(main)
