"""Layers over activations of shape (stream, time, frequency, channel), for the paper's convolutional networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_train.networks.layers import State

# Each `CausalConv` finds its past frames at its own slot, and leaves the new ones there.
Memory = list[Tensor]


class CausalConv(nn.Module):
    """A convolution over frequency, and over this frame and earlier ones."""

    slot: int

    def __init__(self, bins: int, inputs: int, outputs: int, size: tuple[int, int] = (3, 3), stride: int = 1) -> None:
        """`size` is frames by bins, and `stride` is across frequency."""
        super().__init__()
        self.size, self.stride, self.past_shape = size, stride, (size[0] - 1, bins, inputs)
        # A linear layer holds the taps, because Muon updates matrices.
        self.taps = self._make_taps(inputs, outputs)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        if self.size[0] > 1:
            x = torch.cat([memory[self.slot].to(x.dtype), x], 1)
            memory[self.slot] = x[:, 1 - self.size[0] :]
        kernel, padding = self._kernel().permute(0, 3, 1, 2), (0, self.size[1] // 2)
        image = functional.conv2d(x.permute(0, 3, 1, 2), kernel, self.taps.bias, (1, self.stride), padding)
        return image.permute(0, 2, 3, 1)

    def _make_taps(self, inputs: int, outputs: int) -> nn.Linear:
        return nn.Linear(self.size[0] * self.size[1] * inputs, outputs)

    def _kernel(self) -> Tensor:
        return torch.unflatten(self.taps.weight, 1, (*self.size, -1))


class ComplexConv(CausalConv):
    """The first half of the channels are real parts, and the second half imaginary."""

    def _make_taps(self, inputs: int, outputs: int) -> nn.Linear:
        return super()._make_taps(inputs // 2, outputs)

    def _kernel(self) -> Tensor:
        real, imag = super()._kernel().chunk(2)
        return torch.cat([torch.cat([real, -imag], -1), torch.cat([imag, real], -1)])


class FrameNorm(nn.GroupNorm):
    """Group normalisation within each frame, so that no frame hears a later one."""

    def forward(self, x: Tensor) -> Tensor:
        images = x.flatten(0, 1)[:, :, None].permute(0, 3, 1, 2)
        return super().forward(images).permute(0, 2, 3, 1).reshape(x.shape)


def assign_slots(network: nn.Module) -> None:
    for slot, conv in enumerate(_convs_with_a_past(network)):
        conv.slot = slot


def empty_memory(network: nn.Module, streams: int) -> State:
    return tuple(conv.taps.weight.new_zeros(streams, *conv.past_shape) for conv in _convs_with_a_past(network))


def _convs_with_a_past(network: nn.Module) -> list[CausalConv]:
    return [module for module in network.modules() if isinstance(module, CausalConv) and module.size[0] > 1]
