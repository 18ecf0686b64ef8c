"""A causal NCSN++ velocity net: a U-Net that resamples frequency alone. The DFM paper's backbone.

It is conditioned on the flow state z, on ζ, on both or on neither, which are the four methods of the paper's Figure 1.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.errors import DfmError
from dfm_train.config import NetworkConfig
from dfm_train.networks.causal import CausalConv, FrameNorm, Memory, assign_slots, empty_memory
from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import State, flatten_frequency, zeroed

ATTENTION_BINS = 16
FIR = (1, 3, 3, 1)
TIME_FREQUENCIES = 16
# In go the two parts and the magnitude of x and of x0. Out come two parts to add, and a gain each for x0 and x.
INPUT_CHANNELS, OUTPUT_CHANNELS = 6, 4


class Resample(nn.Module):
    """Halves or doubles the bins, through NCSN++'s FIR filter."""

    matrix: Tensor

    def __init__(self, bins: int, new_bins: int) -> None:
        super().__init__()
        narrow, wide = sorted((bins, new_bins))
        offsets = torch.arange(wide) - 2 * torch.arange(narrow)[:, None] + 1
        halve = sum((tap * (offsets == index) for index, tap in enumerate(FIR)), torch.zeros(()))
        self.register_buffer("matrix", functional.normalize(halve if new_bins < bins else halve.T, p=1), False)

    def forward(self, x: Tensor) -> Tensor:
        return self.matrix @ x


class ResBlock(nn.Module):
    def __init__(self, bins: int, inputs: int, outputs: int, condition_width: int, new_bins: int | None = None) -> None:
        super().__init__()
        self.resample = Resample(bins, new_bins) if new_bins else nn.Identity()
        self.norm, self.conv = _norm(inputs), CausalConv(new_bins or bins, inputs, outputs)
        self.condition = nn.Linear(condition_width, outputs) if condition_width else None
        self.out_norm, self.out = _norm(outputs), CausalConv(new_bins or bins, outputs, outputs)
        self.shortcut = nn.Linear(inputs, outputs) if new_bins or inputs != outputs else nn.Identity()
        zeroed(self.out.taps)

    def forward(self, x: Tensor, condition: Tensor | None, memory: Memory) -> Tensor:
        hidden = self.conv(self.resample(self.norm(x)), memory)
        if self.condition:
            hidden = hidden + self.condition(condition)[:, :, None]
        result: Tensor = (self.shortcut(self.resample(x)) + self.out(self.out_norm(hidden), memory)) * math.sqrt(0.5)
        return result


class Attention(nn.Module):
    """Across the bins of one frame."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm, self.project = _norm(channels)[0], nn.Linear(channels, 3 * channels)
        self.out = zeroed(nn.Linear(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(self.norm(x)).chunk(3, -1)
        weights = (query @ key.transpose(2, 3) * x.shape[-1] ** -0.5).softmax(-1)
        result: Tensor = (x + self.out(weights @ value)) * math.sqrt(0.5)
        return result


class Level(nn.Module):
    """One resolution of the U-Net, on the way down and up again, with all coarser ones inside it."""

    def __init__(self, bins: int, inputs: int, channels: tuple[int, ...], blocks: int, condition_width: int) -> None:
        super().__init__()
        width, *coarser = channels

        def attention() -> nn.Module:
            return Attention(width) if bins == ATTENTION_BINS else nn.Identity()

        widths = [inputs, *[width] * blocks]
        self.down = nn.ModuleList(ResBlock(bins, before, width, condition_width) for before in widths[:-1])
        self.down_attention = nn.ModuleList(attention() for _ in range(blocks))
        self.inner: Level | None = None
        if coarser:
            self.enter = ResBlock(bins, width, width, condition_width, bins // 2)
            self.halve, self.double_bins = Resample(bins, bins // 2), Resample(bins // 2, bins)
            self.input_skip = nn.Linear(INPUT_CHANNELS, width)
            self.inner = Level(bins // 2, width, tuple(coarser), blocks, condition_width)
            self.leave = ResBlock(bins // 2, coarser[0], coarser[0], condition_width, bins)
        else:
            self.enter, self.leave = (ResBlock(bins, width, width, condition_width) for _ in range(2))
            self.middle_attention = Attention(width)
        rising = [coarser[0] if coarser else width, *[width] * blocks]
        self.up = nn.ModuleList(
            ResBlock(bins, below + skip, width, condition_width)
            for below, skip in zip(rising, reversed(widths), strict=True)
        )
        self.up_attention, self.head_norm = attention(), _norm(width)
        self.head = CausalConv(bins, width, OUTPUT_CHANNELS)
        zeroed(self.head.taps)

    def forward(self, x: Tensor, signals: Tensor, condition: Tensor | None, memory: Memory) -> tuple[Tensor, Tensor]:
        """The features, and the output summed over this level and the coarser ones."""
        skips = [x]
        for block, attention in zip(self.down, self.down_attention, strict=True):
            skips.append(attention(block(skips[-1], condition, memory)))
        x = self.enter(skips[-1], condition, memory)
        if self.inner:
            signals = self.halve(signals)
            x, coarse_output = self.inner(x + self.input_skip(signals), signals, condition, memory)
        else:
            x = self.middle_attention(x)
        x = self.leave(x, condition, memory)
        for block in self.up:
            x = block(torch.cat([x, skips.pop()], -1), condition, memory)
        x = self.up_attention(x)
        output = self.head(self.head_norm(x), memory)
        return x, output + self.double_bins(coarse_output) if self.inner else output


class Ncsnpp(nn.Module):
    """Untrained, it leaves the noisy frames as they are."""

    frequencies: Tensor

    def __init__(self, config: NetworkConfig, frame_width: int, band_shape: tuple[int, int]) -> None:
        super().__init__()
        channels, conditioning = config.ncsnpp_channels, config.conditioning
        if frame_width % 2 ** (len(channels) - 1) or any(count % 4 for count in channels):
            raise DfmError(f"network.ncsnpp_channels must be multiples of 4, and halve the {frame_width} bins evenly")
        width = 0 if conditioning == "none" else config.condition_width
        self.predicts_velocity = config.predicts == "velocity"
        self.from_state = self.from_time = None
        if conditioning in ("state", "both"):
            inputs = math.prod(band_shape)
            self.from_state = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width))
        if conditioning in ("time", "both"):
            self.from_time = nn.Sequential(nn.Linear(2 * TIME_FREQUENCIES, width), nn.SiLU(), nn.Linear(width, width))
        self.register_buffer("frequencies", torch.logspace(0, 1.5, TIME_FREQUENCIES), False)
        self.timed = self.predicts_velocity or self.from_time is not None
        self.embed = CausalConv(frame_width, INPUT_CHANNELS, channels[0])
        self.position = nn.Parameter(torch.zeros(1, frame_width, channels[0]))
        self.levels = Level(frame_width, channels[0], channels, config.velocity_blocks, width)
        assign_slots(self)

    def initial_state(self, streams: int) -> State:
        return empty_memory(self, streams)

    def forward(
        self, x: Tensor, x0: Tensor, zeta: Tensor, z: Latent, carry: Latent, state: State
    ) -> tuple[Tensor, Latent, State]:
        """As `Refiner.forward`, but it carries nothing from step to step."""
        magnitudes = [(part.square().sum(2, keepdim=True) + 1e-6).sqrt() for part in (x, x0)]
        memory, signals = list(state), torch.cat([x, x0, *magnitudes], 2).transpose(2, 3)
        _, output = self.levels(self.embed(signals, memory) + self.position, signals, self._condition(zeta, z), memory)
        added, x0_gain, x_gain = output.float().transpose(2, 3).split([2, 1, 1], 2)
        change = added + x0_gain * x0 + x_gain * (x - x0)
        estimate = x + (1 - zeta[..., None]) * (x0 - x + change) if self.predicts_velocity else x0 + change
        return estimate, carry, tuple(memory)

    def _condition(self, zeta: Tensor, z: Latent) -> Tensor | None:
        parts = []
        if self.from_state:
            parts.append(self.from_state(flatten_frequency(z.bands)).transpose(0, 1))
        if self.from_time:
            angles = zeta * self.frequencies
            parts.append(self.from_time(torch.cat([angles.sin(), angles.cos()], -1)))
        return functional.silu(sum(parts[1:], parts[0])) if parts else None


def _norm(channels: int) -> nn.Sequential:
    return nn.Sequential(FrameNorm(math.gcd(channels // 4, 32), channels), nn.SiLU())
