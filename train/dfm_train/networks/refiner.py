"""The small velocity net. It refines the encoder's features, and estimates the clean frames x1.

The solver turns that into the velocity v = (x̂1 - x) / (1 - ζ). The net never sees ζ: z = E(x) tells it
how far the flow has come.
"""

import torch
from torch import Tensor, nn

from dfm_stream.signal_format import SignalFormat
from dfm_train.config import NetworkConfig
from dfm_train.networks.decoder import Decoder
from dfm_train.networks.encoder import Latent
from dfm_train.networks.expander import Expander
from dfm_train.networks.layers import BandBlock, BlockStack, State, zeroed


class Refiner(nn.Module):
    """With the discriminative decoder's weights, it starts out as the discriminative model at every step."""

    timed = False

    def __init__(self, config: NetworkConfig, signal: SignalFormat) -> None:
        super().__init__()
        self.merge_bands = zeroed(nn.Linear(2 * config.band_width, config.band_width))
        self.merge_patches = zeroed(nn.Linear(config.patch_width, config.patch_width))
        self.blocks = BlockStack(BandBlock(config.bands, config.band_width) for _ in range(config.velocity_blocks))
        self.decoder = Decoder(config, signal.frame_width)
        self.trust = zeroed(nn.Linear(config.patch_width, config.bins_per_patch))
        self.expander = Expander(config, signal) if signal.heard_bins else None

    def initial_state(self, streams: int) -> State:
        return self.blocks.initial_state(streams)

    def forward(
        self, x: Tensor, x0: Tensor, zeta: Tensor, z: Latent, carry: Latent, state: State
    ) -> tuple[Tensor, Latent, State]:
        """Returns x̂1 and the next step's `carry`. The first step's `carry` is its `z`."""
        bands = carry.bands + self.merge_bands(torch.cat([carry.bands, z.bands - carry.bands], -1))
        bands, state = self.blocks(bands, state)
        carry = Latent(bands, carry.patches + self.merge_patches(z.patches - carry.patches), carry.earlier)
        features = self.decoder.patch_features(carry)
        progress = (x - x0) * self.decoder.to_bins(self.trust(features)).tanh()
        estimate = self.decoder.apply_mask(features, x0, carry.earlier) + progress
        return estimate + self.expander(bands, x) if self.expander else estimate, carry, state
