"""Times the engine block by block, for one stream or a pool of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dfm_stream.bench.stages import timed_stages
from dfm_stream.enhancer import Enhancer
from dfm_stream.pool import StreamPool
from dfm_stream.stft import Samples


@dataclass(frozen=True)
class Timing:
    block_ms: float
    blocks: int
    p50_ms: float
    p99_ms: float
    p99_9_ms: float
    max_ms: float
    # Time spent over the audio's duration.
    real_time_factor: float
    # Blocks that took longer than they last.
    deadline_misses: int
    mean_steps: float
    blocks_by_steps: dict[int, int]
    # The mean for a block. What no other stage takes is `python`.
    stage_ms: dict[str, float]
    milliseconds: list[float]


def time_blocks(enhancer: Enhancer, noisy: Samples, on_block: Callable[[Samples], object] = lambda _: None) -> Timing:
    """Feed `noisy` one block at a time, as a microphone would but without waiting. `on_block` gets the output."""
    enhancer.warm_up()
    size = enhancer.block_samples
    milliseconds, steps = [], []
    with timed_stages() as stages:
        for start in range(0, len(noisy), size):
            block = noisy[start : start + size]
            started = time.perf_counter()
            clean = enhancer.process(block)
            milliseconds.append((time.perf_counter() - started) * 1000)
            steps.append(enhancer.steps_used)
            on_block(clean)
    return _summarise(1000 * size / enhancer.sample_rate, milliseconds, steps, stages)


def time_pool(pool: StreamPool, noisy: Samples) -> Timing:
    """Fill the pool with streams that each start elsewhere in `noisy`. A block's time is that of all the streams."""
    blocks = noisy.reshape(-1, pool.block_samples)
    offsets = np.linspace(0, len(blocks), pool.max_streams, endpoint=False, dtype=int)
    milliseconds: list[float] = []
    steps: list[int] = []
    with timed_stages() as stages:
        for index in range(len(blocks)):
            chunks = dict(enumerate(blocks[(offsets + index) % len(blocks)]))
            started = time.perf_counter()
            pool.process(chunks)
            milliseconds.append((time.perf_counter() - started) * 1000)
            steps += map(pool.steps_used, chunks)
    return _summarise(1000 * pool.block_samples / pool.sample_rate, milliseconds, steps, stages)


def _summarise(block_ms: float, milliseconds: list[float], steps: list[int], stage_seconds: dict[str, float]) -> Timing:
    stage_ms = {stage: 1000 * seconds / len(milliseconds) for stage, seconds in stage_seconds.items()}
    p50, p99, p99_9, most = np.percentile(milliseconds, [50, 99, 99.9, 100]).tolist()
    return Timing(
        block_ms=block_ms,
        blocks=len(milliseconds),
        p50_ms=p50,
        p99_ms=p99,
        p99_9_ms=p99_9,
        max_ms=most,
        real_time_factor=sum(milliseconds) / (len(milliseconds) * block_ms),
        deadline_misses=sum(spent > block_ms for spent in milliseconds),
        mean_steps=float(np.mean(steps)),
        blocks_by_steps={count: steps.count(count) for count in sorted(set(steps))},
        stage_ms=stage_ms | {"python": float(np.mean(milliseconds)) - sum(stage_ms.values())},
        milliseconds=milliseconds,
    )
