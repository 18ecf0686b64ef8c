"""The discriminative decoder D: a flow state to a complex mask on the noisy frames."""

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
        self.head = zeroed(nn.Linear(config.patch_width, 2 * config.bins_per_patch))

    def forward(self, z: Latent, noisy: Tensor) -> Tensor:
        return self.apply_mask(self.patch_features(z), noisy)

    def patch_features(self, z: Latent) -> Tensor:
        context, gate = self.unpool(self.narrow(self.norm(z.bands))).chunk(2, -1)
        features: Tensor = self.conv(context + gate * z.patches)
        return features

    def apply_mask(self, features: Tensor, noisy: Tensor) -> Tensor:
        gain, turn = self.to_bins(self.head(features)).split(1, 2)
        real, imag = noisy.split(1, 2)
        masked: Tensor = (noisy + torch.cat([-imag, real], 2) * turn.tanh()) * (gain.sigmoid() * MAX_MASK)
        return masked

    def to_bins(self, patches: Tensor) -> Tensor:
        """(patch, time, stream, n × bins per patch) to (stream, time, n, width), in single precision."""
        return torch.unflatten(patches, -1, (-1, self.bins_per_patch)).permute(2, 1, 3, 0, 4).flatten(3).float()
