"""The difficulty predictor: from E(x0), how near each frame is to clean, and whether it holds speech."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import flatten_frequency

PER_BAND, HIDDEN = 8, 32


class DifficultyPredictor(nn.Module):
    scale: Tensor

    def __init__(self, bands: int, band_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(band_width)
        self.squeeze = nn.Linear(band_width, PER_BAND)
        self.hidden = nn.Linear(bands * PER_BAND, HIDDEN)
        self.head = nn.Linear(HIDDEN, 2)
        # Zero until calibrated, so that a model without this stage takes one step.
        self.register_buffer("scale", torch.zeros(()))

    def forward(self, z: Latent) -> Tensor:
        """(stream, time, 2) logits: of the nearness, which is ζ or a normalised SNR, and of speech."""
        hidden = functional.relu(self.hidden(flatten_frequency(self.squeeze(self.norm(z.bands)))))
        logits: Tensor = self.head(hidden)
        return logits.transpose(0, 1).float()

    def assess(self, z: Latent) -> tuple[Tensor, Tensor]:
        """Difficulty d and speech probability, each (stream, time, 1).

        By SNR alone a pause would be the hardest input, though it is the easiest.
        """
        nearness, speech = self(z).sigmoid().split(1, -1)
        return (1 - nearness) * speech * self.scale, speech
