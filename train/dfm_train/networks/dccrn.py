"""A causal DCCRN: complex convolutions around two complex LSTMs. The DFM paper's encoder E and decoder D."""

import itertools

import torch
from torch import Tensor, nn

from dfm_stream.errors import DfmError
from dfm_train.config import NetworkConfig
from dfm_train.networks.causal import ComplexConv, FrameNorm, assign_slots, empty_memory
from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import BlockStack, State, TimeLstm, zeroed


class ComplexLstm(nn.Module):
    """Over (2, time, stream, channel): real parts, then imaginary. Its state is four tensors."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.parts = BlockStack(TimeLstm(inputs, width, 2) for _ in range(2))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        (real, real_state), (imag, imag_state) = self.parts[0](x, state[:2]), self.parts[1](x, state[2:])
        return torch.stack([real[0] - imag[1], real[1] + imag[0]]), (*real_state, *imag_state)


class DccrnEncoder(nn.Module):
    """Its `Latent.bands` is the recurrent bottleneck, and `Latent.patches` holds the skips for the decoder."""

    def __init__(self, config: NetworkConfig, frame_width: int) -> None:
        super().__init__()
        shapes, width = _level_shapes(config, frame_width), config.full_band_width
        self.convs = nn.ModuleList(
            ComplexConv(bins, inputs, outputs, (2, 5), stride=2)
            for (bins, inputs), (_, outputs) in itertools.pairwise(shapes)
        )
        self.activations = nn.ModuleList(_activation(channels) for _, channels in shapes[1:])
        self.band_shape = bins, channels = shapes[-1]
        self.lstms = BlockStack([ComplexLstm(bins * channels // 2, width), ComplexLstm(width, width)])
        self.project = nn.Linear(2 * width, bins * channels)
        assign_slots(self)

    def initial_state(self, streams: int) -> State:
        return (*empty_memory(self, streams), *self.lstms.initial_state(streams))

    def forward(self, x: Tensor, state: State) -> tuple[Latent, State]:
        memory, state, skips = list(state[: len(self.convs)]), state[len(self.convs) :], []
        x = x.transpose(2, 3)
        for conv, activation in zip(self.convs, self.activations, strict=True):
            x = activation(conv(x, memory))
            skips.append(x.flatten(2))
        x = torch.unflatten(x, -1, (2, -1)).permute(3, 1, 0, 2, 4).flatten(3)
        for index, lstm in enumerate(self.lstms):
            x, lstm_state = lstm(x, state[4 * index : 4 * index + 4])
            memory += lstm_state
        bands = self.project(x.permute(1, 2, 0, 3).flatten(2)).unflatten(-1, self.band_shape).permute(2, 0, 1, 3)
        return Latent(bands, torch.cat(skips, 2).transpose(0, 1)[None]), tuple(memory)


class DccrnDecoder(nn.Module):
    """It hears one frame at a time, where the original looks one ahead in each layer."""

    def __init__(self, config: NetworkConfig, frame_width: int) -> None:
        super().__init__()
        shapes = _level_shapes(config, frame_width)
        self.skip_shapes = shapes[1:]
        convs = [
            ComplexConv(bins, 2 * inputs, 2 * outputs, (1, 3))
            for (_, outputs), (bins, inputs) in itertools.pairwise(shapes)
        ]
        zeroed(convs[0].taps)
        self.convs = nn.ModuleList(convs)
        self.activations = nn.ModuleList([nn.Identity(), *(_activation(channels) for _, channels in shapes[1:-1])])

    def forward(self, z: Latent, noisy: Tensor) -> Tensor:
        x = z.bands.permute(2, 1, 0, 3)
        skips = z.patches[0].transpose(0, 1).split([bins * channels for bins, channels in self.skip_shapes], 2)
        for level in reversed(range(len(skips))):
            skip = skips[level].unflatten(2, self.skip_shapes[level])
            joined = torch.cat([torch.unflatten(part, -1, (2, -1)) for part in (x, skip)], -1).flatten(3)
            # Each bin gives two bins of the next level.
            doubled = self.convs[level](joined, []).unflatten(-1, (2, 2, -1)).transpose(3, 4)
            x = self.activations[level](doubled.flatten(4).flatten(2, 3))
        # The mask starts at tanh(1), and never exceeds 1.
        mask = torch.view_as_complex(x.float().contiguous()) + 1
        size = mask.abs() + 1e-6
        masked = torch.complex(*noisy.unbind(2)) * mask * (size.tanh() / size)
        return torch.stack([masked.real, masked.imag], 2)


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(FrameNorm(1, channels), nn.PReLU())


def _level_shapes(config: NetworkConfig, frame_width: int) -> list[tuple[int, int]]:
    """Bins and channels, from the input down."""
    channels = config.dccrn_channels
    if frame_width % 2 ** len(channels) or any(count % 2 for count in channels):
        raise DfmError(f"network.dccrn_channels must be even numbers, each of which halves the {frame_width} bins")
    return [(frame_width >> level, count) for level, count in enumerate((2, *channels))]
