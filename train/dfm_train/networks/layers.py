"""Layers over activations of shape (frequency, time, stream, channel).

With frequency first, mixing channels and mixing frequencies are each one plain matrix product.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Stream-first tensors, which start at zero.
State = tuple[Tensor, ...]


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class FrequencyMix(nn.Module):
    """A learned matrix across frequency, shared by all channels."""

    def __init__(self, initial: Tensor) -> None:
        super().__init__()
        self.matrix = nn.Parameter(initial.contiguous().clone())

    def forward(self, x: Tensor) -> Tensor:
        return (self.matrix @ x.flatten(1)).reshape(len(self.matrix), *x.shape[1:])


class FrequencyConv(nn.Module):
    """A residual convolution over each position and its two neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps = nn.Linear(3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        # A linear layer holds the taps, because Muon updates matrices. These views are channels-last.
        kernel = self.taps.weight.unflatten(1, (3, 1, -1)).permute(0, 3, 1, 2)
        image = x.flatten(1, 2)[None].permute(0, 3, 1, 2)
        mixed = functional.conv2d(image, kernel, self.taps.bias, padding=(1, 0))
        return x + functional.silu(mixed.permute(0, 2, 3, 1).reshape(x.shape))


class TimeLstm(nn.Module):
    """An LSTM over time, shared by all frequencies. Its state is two (stream, frequency, width) tensors."""

    def __init__(self, inputs: int, width: int, frequencies: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width)
        self.state_shape = (frequencies, width)

    def initial_state(self, streams: int) -> State:
        return tuple(next(self.parameters()).new_zeros(streams, *self.state_shape) for _ in range(2))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        frequencies, width = self.state_shape
        sequence = x.permute(1, 2, 0, 3).flatten(1, 2)
        hidden, cell = (part.reshape(1, -1, width).to(x.dtype) for part in state)
        output, new_state = self.lstm(sequence, (hidden, cell))
        output = output.unflatten(1, (-1, frequencies)).permute(2, 0, 1, 3)
        return output, tuple(part.reshape(-1, frequencies, width) for part in new_state)


class BandBlock(nn.Module):
    """An LSTM over time, then a gated MLP across bands. It starts as the identity."""

    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        self.time_norm = nn.LayerNorm(width)
        self.time = TimeLstm(width, width, bands)
        self.time_out = zeroed(nn.Linear(width, width))
        self.band_norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.across = FrequencyMix(torch.eye(bands) + torch.randn(bands, bands) * 0.3 / bands**0.5)
        self.band_out = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        recalled, state = self.time(self.time_norm(x), state)
        x = x + self.time_out(recalled)
        normed = self.band_norm(x)
        return x + self.band_out(functional.silu(self.gate(normed)) * self.across(self.value(normed))), state


class FullBandBlock(nn.Module):
    """One LSTM that hears all bands at once. It starts as the identity."""

    def __init__(self, bands: int, band_width: int, width: int) -> None:
        super().__init__()
        narrow = band_width // 4
        self.norm = nn.LayerNorm(band_width)
        self.squeeze = nn.Linear(band_width, narrow)
        self.time = TimeLstm(bands * narrow, width, 1)
        self.spread = nn.Linear(width, bands * narrow)
        self.out = zeroed(nn.Linear(narrow, band_width))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        recalled, state = self.time(flatten_frequency(self.squeeze(self.norm(x)))[None], state)
        return x + self.out(self.spread(recalled[0]).unflatten(-1, (x.shape[0], -1)).permute(2, 0, 1, 3)), state


class BlockStack(nn.ModuleList):
    def initial_state(self, streams: int) -> State:
        lstms = (module for module in self.modules() if isinstance(module, TimeLstm))
        return tuple(part for lstm in lstms for part in lstm.initial_state(streams))

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        new_state: State = ()
        for index, block in enumerate(self):
            x, block_state = block(x, state[2 * index : 2 * index + 2])
            new_state += block_state
        return x, new_state


def flatten_frequency(x: Tensor) -> Tensor:
    """(frequency, time, stream, channel) to (time, stream, frequency × channel)."""
    return x.permute(1, 2, 0, 3).flatten(2)


def filter_bank(bands: int, patches: int) -> Tensor:
    """(bands, patches) triangles: one patch wide at the bottom, widening with frequency."""
    index = torch.linspace(0, 1, bands)
    centres = index * (bands - 1) + (patches - bands) * index**3.5
    widths = torch.gradient(centres)[0].clamp(min=1) if bands > 1 else torch.tensor([patches])
    return (1 - (torch.arange(patches) - centres[:, None]).abs() / widths[:, None]).clamp(min=0)
