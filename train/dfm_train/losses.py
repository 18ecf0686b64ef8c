"""How far an estimate of the clean frames is from them. Errors count relative to the speech's level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dfm_stream.signal_format import SignalFormat
from dfm_train.config import LossConfig
from dfm_train.data.batches import Batch
from dfm_train.disturbance import Disturbance
from dfm_train.waveforms import Synthesis

# Waveform errors 35 dB below the speech earn little more.
ERROR_FLOOR = 3e-4


class Rendering(NamedTuple):
    frames: Tensor
    waveform: Tensor
    band_powers: Tensor


class EnhancementLoss(nn.Module):
    bin_weights: Tensor

    def __init__(self, weights: LossConfig, signal: SignalFormat) -> None:
        super().__init__()
        self.weights = weights
        self.synthesis = Synthesis(signal)
        self.disturbance = Disturbance(self.synthesis.rate)
        pooled = torch.arange(signal.frame_width) >= signal.whole_bins
        self.register_buffer("bin_weights", torch.where(pooled, float(weights.high_band), 1.0))

    def forward(self, estimates: list[Tensor], batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Each estimate's loss; and the clean waveform followed by the estimates'."""
        with torch.autocast(batch.clean.device.type, enabled=False):
            renderings = [self._render(frames, batch) for frames in (batch.clean, *estimates)]
            losses = [self._compare(rendering, renderings[0]) for rendering in renderings[1:]]
        return torch.stack(losses), [rendering.waveform for rendering in renderings]

    def _render(self, frames: Tensor, batch: Batch) -> Rendering:
        frames = frames * batch.to_speech_level
        waveform = self.synthesis(frames)
        return Rendering(frames, waveform, self.disturbance.band_powers(waveform))

    def _compare(self, estimate: Rendering, target: Rendering) -> Tensor:
        weights = self.weights
        surplus = _magnitude(estimate.frames) - _magnitude(target.frames)
        magnitude = (surplus.square() * torch.where(surplus < 0, weights.over_suppression, 1.0) * self.bin_weights).mean()
        complex_error = 2 * ((estimate.frames - target.frames).square() * self.bin_weights).mean()
        waveform_db = 10 * ((estimate.waveform - target.waveform).square().mean(-1) / ERROR_FLOOR + 1).log10().mean()
        disturbance: Tensor = self.disturbance(estimate.band_powers, target.band_powers).mean()
        return (
            weights.magnitude * magnitude
            + weights.complex * complex_error
            + weights.waveform_db * waveform_db
            + weights.disturbance * disturbance
        )


def _magnitude(frames: Tensor) -> Tensor:
    return (frames.square().sum(2) + 1e-8).sqrt()
