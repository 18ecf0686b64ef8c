"""The discriminative decoder D: a flow state to a complex mask, or a short filter over time, on the noisy frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_train.config import NetworkConfig
from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import FrequencyConv, FrequencyMix, filter_bank, zeroed

# A little over 1, so that the sigmoid can leave clean speech alone without saturating.
MAX_MASK = 1.1


class Decoder(nn.Module):
    def __init__(self, config: NetworkConfig, frame_width: int) -> None:
        super().__init__()
        self.bins_per_patch = config.bins_per_patch
        bank = filter_bank(config.bands, frame_width // config.bins_per_patch)
        self.norm = nn.LayerNorm(config.band_width)
        self.narrow = nn.Linear(config.band_width, 2 * config.patch_width)
        self.unpool = FrequencyMix(functional.normalize(bank.T, p=1, dim=1))
        self.conv = FrequencyConv(config.patch_width)
        self.more_convs = nn.Sequential(*(FrequencyConv(config.patch_width) for _ in range(config.patch_convs - 1)))
        self.head = zeroed(nn.Linear(config.patch_width, 2 * config.filter_frames * config.bins_per_patch))

    def forward(self, z: Latent, noisy: Tensor) -> Tensor:
        return self.apply_mask(self.patch_features(z), noisy, z.earlier)

    def patch_features(self, z: Latent) -> Tensor:
        context, gate = self.unpool(self.narrow(self.norm(z.bands))).chunk(2, -1)
        features: Tensor = self.more_convs(self.conv(context + gate * z.patches))
        return features

    def apply_mask(self, features: Tensor, noisy: Tensor, earlier: Tensor | None) -> Tensor:
        logits = self.to_bins(self.head(features))
        gain, taps = logits.split([1, logits.shape[2] - 1], 2)
        if earlier is None:
            added = _quarter_turn(noisy) * taps.tanh()
        else:
            # A complex tap is two real ones: on the frame, and on the frame turned by a quarter.
            past = earlier.permute(2, 1, 0, 3).unflatten(2, (-1, 2))
            terms = torch.cat([_quarter_turn(torch.cat([noisy[:, :, None], past], 2)), past], 2)
            added = (terms * taps.tanh()[:, :, :, None]).sum(2)
        masked: Tensor = (noisy + added) * (gain.sigmoid() * MAX_MASK)
        return masked

    def to_bins(self, patches: Tensor) -> Tensor:
        """(patch, time, stream, n × bins per patch) to (stream, time, n, width), in single precision."""
        return torch.unflatten(patches, -1, (-1, self.bins_per_patch)).permute(2, 1, 3, 0, 4).flatten(3).float()


def _quarter_turn(frames: Tensor) -> Tensor:
    real, imag = frames.split(1, -2)
    return torch.cat([-imag, real], -2)
