"""The discriminative encoder E: frames to the flow state z."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.errors import DfmError
from dfm_train.config import NetworkConfig
from dfm_train.networks.layers import (
    BandBlock,
    BlockStack,
    FrequencyConv,
    FrequencyMix,
    FullBandBlock,
    State,
    filter_bank,
)


class Latent(NamedTuple):
    """The first two parts are (frequency, time, stream, channel)."""

    # Coarse in frequency, with memory.
    bands: Tensor
    # Fine in frequency, from the current frame.
    patches: Tensor
    # For a decoder that filters them, the frames before each: (real and imaginary part of each, time, stream, bin).
    earlier: Tensor | None = None

    @property
    def parts(self) -> list[Tensor]:
        return [part for part in self if part is not None]


def bin_features(x: Tensor, earlier: Tensor) -> Tensor:
    """(stream, time, feature, width): magnitude, its log, and the phase advance from `earlier` and the bin below."""
    real, imag = x.split(1, 2)
    magnitude = (real * real + imag * imag + 1e-6).sqrt()
    below = torch.cat([x[..., :1], x[..., :-1]], -1)
    # All neighbours at once, for fewer nodes in the exported graph.
    others = torch.cat([earlier, below], 2).unflatten(2, (-1, 2))
    other_real, other_imag = (part.squeeze(3) for part in others.split(1, 3))
    scale = (other_real * other_real + other_imag * other_imag + 1e-2).sqrt()
    advance = torch.stack([real * other_real + imag * other_imag, imag * other_real - real * other_imag], 3)
    return torch.cat([magnitude, magnitude.log() * 0.5, (advance / scale.unsqueeze(3)).flatten(2, 3)], 2)


class Encoder(nn.Module):
    def __init__(self, config: NetworkConfig, frame_width: int) -> None:
        super().__init__()
        self.frame_width, self.bins_per_patch = frame_width, config.bins_per_patch
        self.band_shape = (config.bands, config.band_width)
        patches, left_over = divmod(frame_width, config.bins_per_patch)
        if left_over or config.bands > patches:
            raise DfmError(
                f"network.bins_per_patch must divide the {frame_width} bins into at least network.bands parts"
            )
        self.filters, self.earlier_frames = config.filter_frames > 1, max(config.filter_frames - 1, 1)
        self.embed = nn.Linear((4 + 2 * self.earlier_frames) * config.bins_per_patch, config.patch_width, bias=False)
        self.patch_position = nn.Parameter(torch.zeros(patches, 1, 1, config.patch_width))
        self.conv = FrequencyConv(config.patch_width)
        self.more_convs = nn.Sequential(*(FrequencyConv(config.patch_width) for _ in range(config.patch_convs - 1)))
        self.pool = FrequencyMix(functional.normalize(filter_bank(config.bands, patches), p=1, dim=1))
        self.widen = nn.Linear(config.patch_width, config.band_width, bias=False)
        self.band_position = nn.Parameter(torch.randn(config.bands, 1, 1, config.band_width) * 0.1)
        self.blocks = BlockStack(BandBlock(config.bands, config.band_width) for _ in range(config.encoder_blocks))
        self.blocks.insert(1, FullBandBlock(config.bands, config.band_width, config.full_band_width))

    def initial_state(self, streams: int) -> State:
        frames = self.embed.weight.new_zeros(streams, self.earlier_frames, 2, self.frame_width)
        return (frames, *self.blocks.initial_state(streams))

    def forward(self, x: Tensor, state: State) -> tuple[Latent, State]:
        """`x` is (stream, time, 2, width)."""
        history, count = torch.cat([state[0], x], 1), self.earlier_frames
        earlier = torch.cat([history[:, count - age : -age] for age in range(1, count + 1)], 2)
        features = bin_features(x, earlier)
        patches = features.unflatten(-1, (-1, self.bins_per_patch)).permute(3, 1, 0, 2, 4).flatten(3)
        patches = self.embed(patches)
        patches = self.more_convs(self.conv(functional.silu(patches + self.patch_position.to(patches.dtype))))
        bands = self.widen(self.pool(patches))
        bands, block_state = self.blocks(bands + self.band_position.to(bands.dtype), state[1:])
        z = Latent(bands, patches, earlier.permute(2, 1, 0, 3) if self.filters else None)
        return z, (history[:, -count:], *block_state)
