"""Runs a denoiser hop by hop, and times each hop."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Blocks = NDArray[np.float32]
# What came out, joined up, and the seconds that each block took.
Timed = tuple[NDArray[np.float32], NDArray[np.float64]]


def run_hops(process: Callable[[Blocks], Blocks], blocks: Blocks) -> Timed:
    outputs, seconds = [], []
    for block in blocks:
        started = time.perf_counter()
        outputs.append(process(block))
        seconds.append(time.perf_counter() - started)
    return np.concatenate(outputs, dtype=np.float32), np.array(seconds)
