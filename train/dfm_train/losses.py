"""How far an estimate of the clean frames is from them. Errors count relative to the speech's level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.signal_format import SignalFormat
from dfm_train.config import LossConfig
from dfm_train.data.batches import Batch
from dfm_train.disturbance import Disturbance
from dfm_train.waveforms import Synthesis, powers

# Waveform errors 35 dB below the speech earn little more.
ERROR_FLOOR = 3e-4
# Spectra are compared in decades of power, over spans of this many bins, down to 60 dB below the speech's mean.
SMOOTHING_BINS, SPECTRUM_FLOOR = 4, 1e-6
# The short window shows smeared onsets, and the long one noise between the harmonics of a low voice.
SPECTROGRAM_SECONDS = (0.008, 0.064)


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
        bin_powers = powers(waveform, self.disturbance.window)
        return Rendering(frames, waveform, known_waveform, bin_powers, self.disturbance.band_powers(bin_powers))

    def _compare(self, estimate: Rendering, target: Rendering, batch: Batch) -> Tensor:
        weights, error = self.weights, estimate.known_waveform - target.known_waveform
        waveform_db = 10 * (error.square().mean(-1) / ERROR_FLOOR + 1).log10().mean()
        disturbance: Tensor = self.disturbance(estimate.band_powers, target.band_powers).mean()
        loss = self._frame_error(estimate.frames, target.frames)
        loss = loss + weights.waveform_db * waveform_db + weights.disturbance * disturbance
        if weights.spectrograms:
            loss = loss + weights.spectrograms * self._spectrogram_error(estimate, target)
        if weights.log_spectrum:
            loss = loss + weights.log_spectrum * (_decades(estimate.powers) - _decades(target.powers)).square().mean()
        if weights.contrast:
            # From any point, the velocities towards two targets differ as the targets do.
            loss = loss - weights.contrast * self._frame_error(estimate.frames, batch.noisy * batch.to_speech_level)
        return loss

    def _frame_error(self, estimate: Tensor, target: Tensor) -> Tensor:
        weights, magnitude = self.weights, self._magnitude_error(_magnitude(estimate), _magnitude(target))
        errors = weights.magnitude * magnitude + weights.complex * (estimate - target).square().sum(2)
        return (errors * self.bin_weights).mean()

    def _spectrogram_error(self, estimate: Rendering, target: Rendering) -> Tensor:
        pairs = [(estimate.powers, target.powers)]
        for seconds in SPECTROGRAM_SECONDS:
            window = torch.hann_window(round(seconds * self.synthesis.rate), device=target.waveform.device)
            pairs.append((powers(estimate.waveform, window), powers(target.waveform, window)))
        exponent = self.synthesis.signal.compression / 2
        errors = [self._magnitude_error(*((part + 1e-9) ** exponent for part in pair)).mean() for pair in pairs]
        return torch.stack(errors).mean()

    def _magnitude_error(self, estimate: Tensor, target: Tensor) -> Tensor:
        surplus = estimate - target
        return surplus.square() * torch.where(surplus < 0, self.weights.over_suppression, 1.0)


def _decades(bin_powers: Tensor) -> Tensor:
    return (functional.avg_pool1d(bin_powers, SMOOTHING_BINS) + SPECTRUM_FLOOR).log10()


def _magnitude(frames: Tensor) -> Tensor:
    return (frames.square().sum(2) + 1e-8).sqrt()
