"""Splits the engine's time into stages, by wrapping them for a while. Outside a benchmark it costs nothing."""

import dataclasses
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from dfm_stream.backends.bundle import Bundle
from dfm_stream.backends.interface import Backend, CallSize
from dfm_stream.model_folder import Model
from dfm_stream.pipeline import Pipeline
from dfm_stream.ports import Ports

STAGES = {"stft": (Pipeline, "analyse"), "networks": (Ports, "run"), "overlap_add": (Pipeline, "synthesise")}
SPLIT_RUNS = 15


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


def split_networks(stages: dict[str, float], model: Model, backend: Backend, size: CallSize) -> dict[str, float]:
    """The engine can run both networks as one graph, so divide their time in the ratio that they take apart."""
    ports = Ports(dataclasses.replace(model, whole_steps=()), backend, size)
    states = [Bundle(backend, [(size.streams, *shape) for shape in model.state_shapes]) for _ in range(2)]
    x0 = np.ones((max(size), 2, model.signal.frame_width), np.float32)
    encoder, velocity = (
        statistics.median(timeit.repeat(partial(ports.run, [call], x0), number=1, repeat=SPLIT_RUNS))
        for call in ports.bind(0, states[0].tensors, states[1].tensors)
    )
    others = dict(stages)
    scale = others.pop("networks") / (encoder + velocity)
    return others | {"encoder": scale * encoder, "velocity": scale * velocity}
