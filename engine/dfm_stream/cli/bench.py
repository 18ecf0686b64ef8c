"""`dfm-bench`"""

import argparse
import itertools
import json
import os
import platform
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dfm_stream.atomic import atomic_path
from dfm_stream.backends.cuda_driver import gpu_name
from dfm_stream.cli.command import Command, count
from dfm_stream.cli.model_options import add_model_options, each_combination, model_arguments, model_options
from dfm_stream.demo import RECORDING
from dfm_stream.devices import parse_device
from dfm_stream.errors import DfmError
from dfm_stream.interrupts import treat_kill_as_ctrl_c

if TYPE_CHECKING:
    from dfm_stream.stft import Samples

MAX_SECONDS = 1800
ROUTES = ("pass-through", "dfm-stream")


def _bench(arguments: argparse.Namespace) -> None:
    import onnxruntime

    if not 0 < arguments.seconds <= MAX_SECONDS:
        raise DfmError(f"--seconds must be above 0 and at most {MAX_SECONDS}")
    settings = each_combination(arguments)
    if arguments.live and (len(settings) > 1 or arguments.plot):
        raise DfmError("--live takes one value for each model option, and no --plot")
    if arguments.route and not arguments.live:
        raise DfmError("--route needs --live")
    if arguments.plot and arguments.plot.suffix.lower() != ".png":
        raise DfmError("--plot takes a .png name")
    machine = f"{_processor()}, {os.cpu_count()} cores, {platform.system()}, ONNX Runtime {onnxruntime.__version__}"
    if (gpu := parse_device(arguments.device)) is not None:
        machine += f", {gpu_name(gpu)}"
    print(f"{machine}\nOn {arguments.device}, with one thread.\n", flush=True)
    treat_kill_as_ctrl_c()
    results = _time_live(settings[0]) if arguments.live else _sweep(arguments, settings, machine)
    if arguments.json:
        report = {"machine": machine, "options": model_options(settings[0]), "results": results}
        with atomic_path(arguments.json) as partial:
            partial.write_text(json.dumps(report, indent=2))


def _sweep(arguments: argparse.Namespace, settings: list[argparse.Namespace], machine: str) -> list[dict[str, object]]:
    from rich.console import Console
    from rich.progress import track

    from dfm_stream.bench import report
    from dfm_stream.bench.cases import Case, measure

    sweep = itertools.product(arguments.rate, arguments.streams, map(model_options, settings))
    cases, console = list(itertools.starmap(Case, sweep)), Console(stderr=True)
    # Without refreshing, no thread competes with the case being timed.
    progress = track(
        cases, "timing", console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
    results = []
    try:
        for case in progress:
            results.append(measure(case, _audio(arguments, case.rate), arguments.seconds))
    finally:
        if results:
            print(report.tables(results))
    if arguments.plot:
        report.plot(results, machine, arguments.plot)
    return [report.as_row(result) for result in results]


def _time_live(arguments: argparse.Namespace) -> list[dict[str, object]]:
    if platform.system() != "Linux":
        raise DfmError("--live needs PipeWire or PulseAudio")
    from dfm_stream.live.delay_probe import RATE, measure_live

    routes = [arguments.route] if arguments.route else ROUTES
    runs = measure_live(routes, _audio(arguments, RATE), arguments.seconds, model_arguments(arguments))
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


main = Command("dfm-bench", "Time the engine block by block, for every combination of the values given.", _bench)
main.add_argument("--rate", type=count(1), nargs="+", default=[48000], metavar="HZ", help="(default: 48000)")
main.add_argument("--streams", type=count(1), nargs="+", default=[1], metavar="N", help="over 1 uses a StreamPool")
main.add_argument("--seconds", type=float, default=30, help="of audio in each case (default: 30)")
main.add_argument("--audio", type=Path, default=RECORDING, metavar="FILE", help="looped (default: the demo's)")
main.add_argument("--live", action="store_true", help="measure the delay through the sound server instead")
main.add_argument("--route", choices=ROUTES, help="with --live, measure this one alone")
main.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
main.add_argument("--plot", type=Path, metavar="PNG", help="also draw the block times and the stages")
add_model_options(main, sweep=True)
