"""Measures what a checkpoint's flow state z = E(x) knows about how far x is from clean speech."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
import torch
from sklearn.manifold import TSNE
from torch import Tensor

from dfm_stream.errors import DfmError
from dfm_stream.signal_format import SignalFormat
from dfm_stream.stft import Samples, Stft
from dfm_train.checkpoint import Checkpoint
from dfm_train.data.batches import Batch, encode_scenes
from dfm_train.data.scenes import Scene
from dfm_train.evaluation.distances import maximum_mean_discrepancy, neighbour_distance, sliced_wasserstein
from dfm_train.evaluation.measures import WIDEBAND_RATE
from dfm_train.evaluation.scoring import Pair, read_pair
from dfm_train.flow.snr import normalised_snr, overall_snr
from dfm_train.flow.unroll import solve_uniformly
from dfm_train.networks.layers import flatten_frequency
from dfm_train.stages.difficulty import DifficultyStage

MAX_FILES, MIN_SECONDS, MAX_SECONDS = 24, 0.5, 4
SNRS_DB = tuple(range(-20, 61, 10))
# Each recording is predicted at one random ζ in each of this many equal spans.
ZETA_SPANS = 10
# Neighbouring frames say much the same.
FRAME_STRIDE = 4
SEGMENT_SECONDS = 0.025


@dataclass
class Recording:
    speech: Samples
    noise: Samples


@dataclass
class SnrSweep:
    # The t-SNE of each recording's mean z: at each of `SNRS_DB`, and then clean.
    embedding: list[list[list[float]]]
    # At each of `SNRS_DB`, relative to the distance between two sets of clean frames.
    knn: list[float]
    mmd: list[float]


@dataclass
class StepSweep:
    """Sliced Wasserstein distances to clean speech, at the start and after each step."""

    waveform: list[float]
    latent: list[float]


@dataclass
class Predictions:
    """One value for each recording and ζ, on a scale of 0 to 1."""

    quantity: str
    true: list[float]
    predicted: list[float]
    mae: float
    pearson: float


def read_recordings(pairs: Sequence[Pair]) -> list[Recording]:
    """Those that have both speech and noise, from where the speech starts."""
    recordings = []
    for pair in pairs[:: -(-len(pairs) // MAX_FILES)]:
        noisy, clean, rate = read_pair(pair)
        assert clean is not None
        start = int(np.argmax(clean != 0))
        excerpt = slice(start, start + MAX_SECONDS * rate)
        parts = [soxr.resample(x[excerpt], rate, WIDEBAND_RATE) for x in (clean, noisy - clean)]
        if len(parts[0]) >= MIN_SECONDS * WIDEBAND_RATE and all(part.any() for part in parts):
            recordings.append(Recording(*(part / parts[0].std() for part in parts)))
    if not recordings:
        raise DfmError(f"no pair has {MIN_SECONDS} s with both speech and noise")
    return recordings


@torch.no_grad()
def sweep_snr(checkpoint: Checkpoint, recordings: Sequence[Recording]) -> SnrSweep:
    stage, latents = _stage(checkpoint), []
    for recording in recordings:
        gains = [*(10 ** (-snr / 20) / float(recording.noise.std()) for snr in SNRS_DB), 0.0]
        latents.append(_latents(stage, _mix(recording, gains, stage.config.signal).noisy))
    means = torch.stack([part.mean(1) for part in latents], 1)
    tsne = TSNE(perplexity=min(30, len(means.flatten(0, 1)) / 3), random_state=0)
    embedding = tsne.fit_transform(means.flatten(0, 1).numpy()).reshape(*means.shape[:2], 2)
    *noisy, clean = torch.cat(latents, 1)

    def relative(distance: Callable[[Tensor, Tensor], float]) -> list[float]:
        # Odd frames against even ones, so that none meets its own clean twin.
        floor = distance(clean[1::2], clean[::2])
        return [distance(frames[1::2], clean[::2]) / floor for frames in noisy]

    return SnrSweep(embedding.tolist(), relative(neighbour_distance), relative(maximum_mean_discrepancy))


@torch.no_grad()
def sweep_steps(checkpoint: Checkpoint, recordings: Sequence[Recording]) -> StepSweep:
    stage, config, rng = _stage(checkpoint), checkpoint.config, np.random.default_rng(0)
    steps, synthesis = config.most_steps, stage.loss.synthesis
    length, segments, latents = round(SEGMENT_SECONDS * synthesis.rate), [], []
    for recording in recordings:
        batch = _mix(recording, [1], config.signal)
        points = solve_uniformly(stage.model, batch.noisy, stage.start(batch.noisy, rng), steps).points
        frames = torch.cat([*points[:: config.flow.calls_per_step], batch.clean])
        segments.append(synthesis(frames * batch.to_speech_level).unfold(1, length, length // 2))
        latents.append(_latents(stage, frames))
    return StepSweep(*(_distances_to_last(torch.cat(parts, 1)) for parts in (segments, latents)))


@torch.no_grad()
def predict(checkpoint: Checkpoint, recordings: Sequence[Recording]) -> Predictions:
    """The checkpoint's own predictor on points of the path's mean, pooled over each recording's frames."""
    stage, rng, quantity = _stage(checkpoint), np.random.default_rng(0), checkpoint.config.difficulty.predicts
    truths, guesses = [], []
    for recording in recordings:
        batch = _mix(recording, [1], stage.config.signal)
        zeta = torch.from_numpy((np.arange(ZETA_SPANS) + rng.random(ZETA_SPANS)) / ZETA_SPANS).float()
        x = batch.noisy.lerp(batch.clean, zeta[:, None, None, None])
        by_frame = stage.model.difficulty(stage.encode_start(x))[..., 0].sigmoid()
        powers = stage.frame_powers(x if quantity == "isnr" else batch.noisy, batch)
        snr = normalised_snr(*(power.sum(-1) for power in powers)).expand_as(zeta)
        truths.append(zeta if quantity == "zeta" else snr)
        heard_powers = stage.loss.synthesis.spectra(x * batch.to_speech_level).abs().square().mean(-1)
        guesses.append(by_frame.mean(-1) if quantity == "zeta" else overall_snr(by_frame, heard_powers))
    true, predicted = torch.cat(truths), torch.cat(guesses)
    mae, pearson = (true - predicted).abs().mean(), torch.stack([true, predicted]).corrcoef()[0, 1].nan_to_num()
    return Predictions(quantity, true.tolist(), predicted.tolist(), float(mae), float(pearson))


def _stage(checkpoint: Checkpoint) -> DifficultyStage:
    return DifficultyStage(checkpoint.model(), checkpoint.config)


def _mix(recording: Recording, noise_gains: Sequence[float], signal: SignalFormat) -> Batch:
    hop = signal.hop_samples(WIDEBAND_RATE)
    whole = len(recording.speech) // hop * hop
    speech, noise = (Stft(hop, signal.hops_per_window)(x[:whole]) for x in (recording.speech, recording.noise))
    level = np.ones(len(speech), np.float32)
    return encode_scenes([Scene(speech + noise * np.float32(gain), speech, level) for gain in noise_gains], signal)


def _latents(stage: DifficultyStage, frames: Tensor) -> Tensor:
    """(stream, time, features)"""
    z, _ = stage.model.encoder(frames, stage.model.encoder.initial_state(len(frames)))
    return flatten_frequency(z.bands)[::FRAME_STRIDE].transpose(0, 1)


def _distances_to_last(sets: Tensor) -> list[float]:
    *others, clean = (sets - sets[-1].mean(0)) / (sets[-1].std(0) + 1e-6)
    return [sliced_wasserstein(points, clean) for points in others]
