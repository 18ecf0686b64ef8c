"""Makes up a missing band: it gives the iterate's noise there the spectral envelope that the flow state suggests."""

from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.signal_format import SignalFormat
from dfm_train.config import NetworkConfig
from dfm_train.networks.layers import flatten_frequency, zeroed

PER_BAND, HIDDEN = 16, 128
# In a frame's compressed units. Untrained, it adds a faint hiss.
MAX_MAGNITUDE, QUIET_LOGIT = 3.0, -2.2


class Expander(nn.Module):
    def __init__(self, config: NetworkConfig, signal: SignalFormat) -> None:
        super().__init__()
        self.missing, self.frame_width = signal.missing_bins, signal.frame_width
        self.norm, self.squeeze = nn.LayerNorm(config.band_width), nn.Linear(config.band_width, PER_BAND)
        self.hidden = nn.Linear(config.bands * PER_BAND, HIDDEN)
        self.head = zeroed(nn.Linear(HIDDEN, self.missing.stop - self.missing.start))

    def forward(self, bands: Tensor, x: Tensor) -> Tensor:
        """Frames that are zero outside the missing band."""
        hidden = functional.silu(self.hidden(flatten_frequency(self.squeeze(self.norm(bands)))))
        magnitude = (self.head(hidden).float() + QUIET_LOGIT).sigmoid().transpose(0, 1)[:, :, None] * MAX_MAGNITUDE
        source = x[..., self.missing]
        made = source * magnitude / (source.square().sum(2, keepdim=True) + 1e-8).sqrt()
        return functional.pad(made, (self.missing.start, self.frame_width - self.missing.stop))
