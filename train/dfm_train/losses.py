"""How far an estimate of the clean frames is from them. Errors count relative to the speech's level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.signal_format import SignalFormat
from dfm_train.config import LossConfig
from dfm_train.data.batches import Batch
from dfm_train.disturbance import Disturbance
from dfm_train.waveforms import Synthesis

# Waveform errors 35 dB below the speech earn little more.
ERROR_FLOOR = 3e-4
# Spectra are compared in decades of power, over spans of this many bins, down to 60 dB below the speech's mean.
SMOOTHING_BINS, SPECTRUM_FLOOR = 4, 1e-6


class Rendering(NamedTuple):
    frames: Tensor
    waveform: Tensor
    # Without a band that the model makes up, whose phase it cannot know.
    known_waveform: Tensor
    # (stream, time, bin), of the waveform. Unlike the frames, this shows what overlap-add does to made-up phases.
    powers: Tensor
    band_powers: Tensor


class EnhancementLoss(nn.Module):
    known: Tensor
    bin_weights: Tensor

    def __init__(self, weights: LossConfig, signal: SignalFormat) -> None:
        super().__init__()
        self.weights, self.expands = weights, bool(signal.heard_bins)
        self.synthesis = Synthesis(signal)
        self.disturbance = Disturbance(self.synthesis.rate)
        known = torch.ones(signal.frame_width)
        known[signal.missing_bins] = 0
        pooled = torch.arange(signal.frame_width) >= signal.whole_bins
        self.register_buffer("known", known)
        self.register_buffer("bin_weights", torch.where(pooled, weights.high_band, known))

    def forward(self, estimates: list[Tensor], batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Each estimate's loss; and the clean waveform followed by the estimates'."""
        with torch.autocast(batch.clean.device.type, enabled=False):
            renderings = [self._render(frames, batch) for frames in (batch.clean, *estimates)]
            losses = [self._compare(rendering, renderings[0], batch) for rendering in renderings[1:]]
        return torch.stack(losses), [rendering.waveform for rendering in renderings]

    def _render(self, frames: Tensor, batch: Batch) -> Rendering:
        frames = frames * batch.to_speech_level
        waveform = self.synthesis(frames)
        known_waveform = self.synthesis(frames * self.known) if self.expands else waveform
        powers = self.disturbance.powers(waveform)
        return Rendering(frames, waveform, known_waveform, powers, self.disturbance.band_powers(powers))

    def _compare(self, estimate: Rendering, target: Rendering, batch: Batch) -> Tensor:
        weights, error = self.weights, estimate.known_waveform - target.known_waveform
        waveform_db = 10 * (error.square().mean(-1) / ERROR_FLOOR + 1).log10().mean()
        disturbance: Tensor = self.disturbance(estimate.band_powers, target.band_powers).mean()
        loss = self._frame_error(estimate.frames, target.frames)
        loss = loss + weights.waveform_db * waveform_db + weights.disturbance * disturbance
        if weights.log_spectrum:
            loss = loss + weights.log_spectrum * (_decades(estimate.powers) - _decades(target.powers)).square().mean()
        if weights.contrast:
            # From any point, the velocities towards two targets differ as the targets do.
            loss = loss - weights.contrast * self._frame_error(estimate.frames, batch.noisy * batch.to_speech_level)
        return loss

    def _frame_error(self, estimate: Tensor, target: Tensor) -> Tensor:
        weights, surplus = self.weights, _magnitude(estimate) - _magnitude(target)
        magnitude = surplus.square() * torch.where(surplus < 0, weights.over_suppression, 1.0)
        errors = weights.magnitude * magnitude + weights.complex * (estimate - target).square().sum(2)
        return (errors * self.bin_weights).mean()


def _decades(powers: Tensor) -> Tensor:
    return (functional.avg_pool1d(powers, SMOOTHING_BINS) + SPECTRUM_FLOOR).log10()


def _magnitude(frames: Tensor) -> Tensor:
    return (frames.square().sum(2) + 1e-8).sqrt()
