"""Splits the engine's time into stages, by wrapping them for a while. Outside a benchmark it costs nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dfm_stream.pipeline import Pipeline
from dfm_stream.ports import Ports

STAGES = {
    "stft": (Pipeline, "analyse"),
    "encoder": (Ports, "encode"),
    "velocity": (Ports, "estimate"),
    "overlap_add": (Pipeline, "synthesise"),
}


@contextmanager
def timed_stages() -> Iterator[dict[str, float]]:
    """The seconds that every engine in this process spends in each stage."""
    seconds = dict.fromkeys(STAGES, 0.0)

    def timed(stage: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments)
            seconds[stage] += time.perf_counter() - started
            return result

        return run

    with ExitStack() as stack:
        for stage, (owner, name) in STAGES.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, timed(stage, getattr(owner, name)))
        yield seconds
