"""One case of a sweep. Each runs in a fresh process, so that its start-up time and memory are its own."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dfm_stream.errors import DfmError
from dfm_stream.interrupts import deaf_children, interruptible_result
from dfm_stream.model_folder import load_model
from dfm_stream.options import Options, block_frames, fixed_steps, whole_rate

if TYPE_CHECKING:
    from dfm_stream.bench.timing import Timing


@dataclass(frozen=True)
class Case:
    rate: int
    streams: int
    options: Options

    def __post_init__(self) -> None:
        """A mistake should not wait until the cases before it have run."""
        whole_rate(self.rate)
        fixed_steps(self.options["steps"])
        frames = block_frames(self.options["block_ms"], load_model(self.options["model"]).signal.hop_ms)
        if frames > 1 and self.streams > 1:
            raise DfmError("--block-ms needs --streams 1: a pool's block is always one hop")


@dataclass(frozen=True)
class Result:
    case: Case
    timing: "Timing"
    latency_ms: float
    # From launching Python until the engine is warm.
    start_up_seconds: float
    # None on Windows.
    peak_memory_mb: float | None


def measure(case: Case, noisy: NDArray[np.float32], seconds: float) -> Result:
    """`noisy` is at the case's rate, and is looped."""
    launched_at = time.time()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            with deaf_children():
                work = process.submit(_measure_here, case, noisy, seconds, launched_at)
            return interruptible_result(work)
        except KeyboardInterrupt:
            process.kill_workers()
            raise
        except BrokenProcessPool:
            raise DfmError(f"the case with {case.streams} streams was killed; it may need more memory") from None


def _measure_here(case: Case, noisy: NDArray[np.float32], seconds: float, launched_at: float) -> Result:
    from dfm_stream import Enhancer, StreamPool
    from dfm_stream.bench.timing import time_blocks, time_pool

    engine: Enhancer | StreamPool
    if case.streams == 1:
        engine = Enhancer(case.rate, **case.options)
        engine.warm_up()
    else:
        options: dict[str, Any] = {name: value for name, value in case.options.items() if name != "block_ms"}
        engine = StreamPool(case.rate, case.streams, **options)
    start_up_seconds, size = time.time() - launched_at, engine.block_samples
    noisy = np.resize(noisy, max(round(seconds * case.rate / size), 1) * size)
    timing = time_blocks(engine, noisy) if isinstance(engine, Enhancer) else time_pool(engine, noisy)
    # A pool takes whole blocks, so its own figure leaves out the wait for one.
    waiting = size / case.rate if isinstance(engine, StreamPool) else 0
    latency_ms, peak_memory_mb = 1000 * (engine.latency_samples / engine.output_rate + waiting), _peak_memory_mb()
    return Result(case, _with_each_network(timing, case), latency_ms, start_up_seconds, peak_memory_mb)


def _with_each_network(timing: "Timing", case: Case) -> "Timing":
    from dfm_stream.backends.choose import open_backend
    from dfm_stream.backends.interface import CallSize
    from dfm_stream.bench.stages import split_networks

    options, model = case.options, load_model(case.options["model"])
    backend = open_backend(options["backend"], options["device"], model)
    streams = next(size for size in backend.batch_sizes if size <= case.streams)
    size = CallSize(streams, block_frames(options["block_ms"], model.signal.hop_ms))
    return replace(timing, stage_ms=split_networks(timing.stage_ms, model, backend, size))


def _peak_memory_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
