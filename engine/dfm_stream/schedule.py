"""How many steps a block gets, and their sizes: Algorithm 1 of the DFM paper.

ζ runs from 0 (noisy) to 1 (clean), so the sizes sum to 1. A row of sizes is padded with zeros.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

StepSizes = NDArray[np.float64]

# The first step is 1 - d, which must not vanish.
MAX_DIFFICULTY = 0.95


@njit(cache=True)
def decaying_weights(count: int, decay: float) -> StepSizes:
    weights = np.empty(count)
    total = 0.0
    for i in range(count):
        weights[i] = np.exp(-decay * i)
        total += weights[i]
    for i in range(count):
        weights[i] /= total
    return weights


@njit(cache=True)
def adaptive_sizes(difficulty: NDArray[np.float32], block: int, max_steps: int, decay: float) -> StepSizes:
    """A row of step sizes for each frame. Each `block` frames share their mean difficulty."""
    sizes = np.zeros((len(difficulty), max_steps))
    weights = decaying_weights(max_steps, decay)
    for start in range(0, len(difficulty), block):
        d = min(float(difficulty[start : start + block].mean()), MAX_DIFFICULTY)
        steps, threshold = 1, weights[0]
        while d > threshold and steps < max_steps:
            threshold += weights[steps]
            steps += 1
        tail = decaying_weights(steps - 1, decay)
        for frame in range(start, min(start + block, len(difficulty))):
            sizes[frame, 0] = 1 - d if steps > 1 else 1
            for step in range(1, steps):
                sizes[frame, step] = d * tail[step - 1]
    return sizes


@njit(cache=True)
def uniform_sizes(frames: int, steps: int) -> StepSizes:
    return np.full((frames, steps), 1 / steps)


@njit(cache=True)
def plan_calls(sizes: StepSizes, calls_per_step: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each frame and each call of the networks: ζ, and how far to move along x̂1 - x. Idle calls move by 0.

    A move of γ along v = (x̂1 - x) / (1 - ζ) is γ / (1 - ζ) of that way. A midpoint step first moves by half its size.
    """
    zetas = np.zeros((len(sizes), sizes.shape[1] * calls_per_step), np.float32)
    fractions = np.zeros_like(zetas)
    for frame in range(len(sizes)):
        remaining = 0.0
        for step in range(sizes.shape[1] - 1, -1, -1):
            remaining += sizes[frame, step]
            part = sizes[frame, step] / calls_per_step
            for call in range(calls_per_step if part > 0 else 0):
                ahead = remaining - call * part
                zetas[frame, step * calls_per_step + call] = 1 - ahead
                fractions[frame, step * calls_per_step + call] = (call + 1) * part / ahead
    return zetas, fractions
