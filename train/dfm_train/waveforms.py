"""Frames back to waveforms, differentiably, for the losses and for validation scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.signal_format import SignalFormat
from dfm_stream.stft import root_hann


class Synthesis(nn.Module):
    """The whole bins of (stream, time, 2, width) frames as (stream, samples), without the half-finished ends.

    Speech at its own level comes out with about unit power.
    """

    window: Tensor

    def __init__(self, signal: SignalFormat) -> None:
        super().__init__()
        self.signal = signal
        bins = signal.whole_bins
        self.rate = round(2 * bins * signal.bin_hz)
        self.register_buffer("window", torch.from_numpy(root_hann(2 * bins) * (2 * bins**0.5 / signal.hops_per_window)))

    def spectra(self, frames: Tensor) -> Tensor:
        real, imag = frames[..., : self.signal.whole_bins].unbind(2)
        expansion = (real.square() + imag.square() + 1e-8) ** ((1 / self.signal.compression - 1) / 2)
        return torch.complex(real * expansion, imag * expansion)

    def forward(self, frames: Tensor) -> Tensor:
        windowed: Tensor = torch.fft.irfft(self.spectra(frames), len(self.window)) * self.window
        overlap = self.signal.hops_per_window
        parts = windowed.unflatten(-1, (overlap, -1)).unbind(2)
        shifted = [functional.pad(part, (0, 0, i - overlap + 1, -i)) for i, part in enumerate(parts)]
        return sum(shifted[1:], shifted[0]).flatten(1)


def powers(waveform: Tensor, window: Tensor) -> Tensor:
    """(stream, time, bin), with the waveform's mean power."""
    frames = waveform.unfold(-1, len(window), len(window) // 2) * (window / window.norm())
    spectra = torch.view_as_real(torch.fft.rfft(frames))
    return spectra[..., 0].square() + spectra[..., 1].square()
