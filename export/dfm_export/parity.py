"""Checks exported graphs, run by the engine's solver, against PyTorch."""

import itertools

import numpy as np
import torch

from dfm_stream.backends.onnx_cpu import OnnxCpu
from dfm_stream.frames import FrameCodec, Frames
from dfm_stream.model_folder import Model
from dfm_stream.networks import Networks
from dfm_stream.schedule import adaptive_sizes
from dfm_stream.signal_format import SignalFormat
from dfm_stream.solver import Solver
from dfm_stream.stft import Stft, one_stream
from dfm_train.flow.unroll import initial_step_state, unroll
from dfm_train.networks.model import DfmModel

RATE = 48000
# Between them, these use every size of call.
CHUNK_FRAMES = (1, 1, 100, 9, 32, 1, 3)


def probe_frames(signal: SignalFormat, seconds: float) -> Frames:
    """A gliding buzz in bursts, over noise: enough like speech to open and close the masks."""
    hop = signal.hop_samples(RATE)
    time = np.arange(int(seconds * RATE) // hop * hop) / RATE
    buzz = (150 * time + 8 * np.sin(5 * time)) % 1 - 0.5
    noise = np.random.default_rng(0).standard_normal(len(time)) * (0.06 + 0.05 * np.sin(time))
    spectra = Stft(hop, signal.hops_per_window)((buzz * np.sin(9 * time).clip(0) + noise).astype(np.float32))
    codec = FrameCodec(signal)
    return codec.encode(spectra, codec.track_level(spectra))


@torch.no_grad()
def largest_difference(exported: Model, model: DfmModel, x0: Frames) -> float:
    """Over the estimates and the assessments, with a step count that changes at random. NaN if either has one."""
    difficulty = np.random.default_rng(1).random(len(x0), np.float32)
    sizes = adaptive_sizes(difficulty, 1, exported.max_steps, exported.step_decay)

    calls = exported.most_calls(exported.max_steps)
    solver = Solver(Networks(exported, OnnxCpu(), calls), exported, None, 1)
    x = solver.start(one_stream(len(x0)), x0)

    frames, origin, state = torch.from_numpy(x0)[None], torch.from_numpy(x)[None], initial_step_state(model, 1)
    result = unroll(model, frames, origin, sizes[None], [state] * calls).points[-1]
    assessment = torch.cat(model.difficulty.assess(model.encoder(origin, state.encoder)[0]), 2)

    differences, start, lengths = [], 0, itertools.cycle(CHUNK_FRAMES)
    while start < len(x0):
        rows = slice(start, start := start + next(lengths))
        owners = one_stream(len(x0[rows]))
        first = solver.predict_first(owners, x0[rows], x[rows])
        differences.append(np.abs(first.assessment - assessment[0, rows].numpy()).max())
        clean = solver.follow(owners, x0[rows], x[rows], first, sizes[rows])
        differences.append(np.abs(clean - result[0, rows].numpy()).max())
    return float(np.max(differences))
