"""A differentiable measure of audible error, modelled on the perceptual stage of ITU-T P.862 (PESQ).

Errors are differences in loudness per Bark band. Small ones are masked, added sound counts for more
than missing sound, and the worst moments of each syllable dominate.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

WINDOW_SECONDS = 0.032
BANDS = 48
# Puts speech of unit power at a normal listening level, in units where the best hearing threshold is near 0.5.
LISTENING_POWER = 3e9
ZWICKER_POWER = 0.23
SYLLABLE_FRAMES = 20
BARK_SPAN = 21.0


class Disturbance(nn.Module):
    window: Tensor
    bank: Tensor
    threshold: Tensor

    def __init__(self, rate: int) -> None:
        super().__init__()
        window = torch.hann_window(round(WINDOW_SECONDS * rate))
        hz = torch.fft.rfftfreq(len(window), 1 / rate)
        bark = 13 * torch.atan(0.00076 * hz) + 3.5 * torch.atan((hz / 7500) ** 2)
        bank = functional.one_hot((bark / bark[-1] * (BANDS - 0.01)).long(), BANDS).float()
        bank = bank[:, bank.sum(0) > 0]
        centres = (hz @ bank / bank.sum(0)).clamp(min=30)
        high_pass = hz**4 / (hz**4 + 100.0**4)
        scale = 2 * LISTENING_POWER / len(window)
        self.register_buffer("window", window)
        self.register_buffer("bank", bank * high_pass[:, None] * scale)
        self.register_buffer("threshold", 0.4 + (420 / centres) ** 5.8)

    def band_powers(self, powers: Tensor) -> Tensor:
        return powers @ self.bank

    # Triton 3.6 fails on the kernel that these small steps are fused into.
    @torch.compiler.disable
    def forward(self, heard: Tensor, wanted: Tensor) -> Tensor:
        """From (stream, time, band) powers, roughly how many points of PESQ's raw scale each stream loses."""
        total = wanted.sum(-1, keepdim=True)
        heard = heard * ((total + 5e3) / (heard.sum(-1, keepdim=True) + 5e3)).clamp(3e-4, 5)
        loud_heard, loud_wanted = self._loudness(heard), self._loudness(wanted)
        audible = functional.relu((loud_heard - loud_wanted).abs() - 0.25 * torch.minimum(loud_heard, loud_wanted))
        excess = ((heard + 50) / (wanted + 50)).clamp(max=8) ** 1.2
        added = audible * excess * torch.sigmoid(2 * (excess - 3))
        softness = ((total[..., 0] + 1e5) / 1e7) ** -0.04
        symmetric = BARK_SPAN * (0.43 * audible.square().mean(-1) + 1e-6).sqrt() * softness
        asymmetric = BARK_SPAN * added.mean(-1) * softness
        return 0.1 * _over_time(symmetric) + 0.0309 * _over_time(asymmetric)

    def _loudness(self, power: Tensor) -> Tensor:
        above = (0.5 + 0.5 * power / self.threshold).clamp(min=1)
        return 0.187 * (2 * self.threshold) ** ZWICKER_POWER * (above**ZWICKER_POWER - 1)


def _over_time(disturbance: Tensor) -> Tensor:
    # A soft cap at 45, so that the worst frames still have a gradient.
    capped = disturbance / (1 + (disturbance / 45).square()).sqrt()
    span = min(SYLLABLE_FRAMES, capped.shape[-1])
    syllables = functional.avg_pool1d(capped[:, None] ** 6, span, (span + 1) // 2, ceil_mode=True)[:, 0]
    return ((syllables + 1e-6) ** (1 / 3)).mean(-1).sqrt()
