"""How audio is laid out for a model. It travels with the weights, from config to model folder."""

import math
from dataclasses import dataclass

from dfm_stream.errors import DfmError

DEFAULT_BAND_EDGES = (160, 168, 176, 186, 196, 208, 220, 234, 250, 268, 288, 310, 334, 362, 396, 436, 481)
# Telephone filters roll off from 3.4 of their 4 kHz.
PASS_BAND_SHARE = 0.85


@dataclass(frozen=True)
class SignalFormat:
    hop_ms: float = 10.0
    hops_per_window: int = 2
    # In STFT bins. Bins below the first edge are kept whole; each span above is pooled into one band.
    band_edges: tuple[int, ...] = DEFAULT_BAND_EDGES
    # Magnitudes are raised to this power.
    compression: float = 0.3
    # Time constant of the running level.
    level_seconds: float = 1.0
    # For bandwidth expansion: the model hears only this many bins, and makes up the other whole ones.
    heard_bins: int | None = None

    def __post_init__(self) -> None:
        edges = list(self.band_edges)
        if not edges or edges[0] < 4 or edges != sorted(set(edges)):
            raise DfmError("band_edges must rise, from 4 or more")
        if not 1 <= self.hop_ms <= 100 or not 2 <= self.hops_per_window <= 16:
            raise DfmError("hop_ms must be 1 to 100, and hops_per_window 2 to 16")
        if not 0 < self.compression <= 1 or not self.level_seconds > 0:
            raise DfmError("compression must be in (0, 1], and level_seconds positive")
        if self.heard_bins is not None and not (isinstance(self.heard_bins, int) and 4 <= self.heard_bins < edges[0]):
            raise DfmError("heard_bins must be 4 or more, and below the first of band_edges")

    @property
    def whole_bins(self) -> int:
        return self.band_edges[0]

    @property
    def frame_width(self) -> int:
        return self.whole_bins + len(self.band_edges) - 1

    @property
    def missing_bins(self) -> slice:
        """Those that the model makes up. They overlap the heard ones, and are none if it does not expand."""
        return slice(round(PASS_BAND_SHARE * self.heard_bins) if self.heard_bins else self.whole_bins, self.whole_bins)

    @property
    def bin_hz(self) -> float:
        return 1000 / (self.hop_ms * self.hops_per_window)

    def hop_samples(self, rate: int) -> int:
        """Rounded down, so that odd rates such as 22050 need no resampler.

        The model then hears the audio at most 1.25% slow, well inside the speeds that it trains on.
        """
        return int(rate * self.hop_ms / 1000)

    def upsampling(self, rate: int) -> int:
        """Output samples for each input sample: as many as it takes to hold the band that the model makes up."""
        return math.ceil(2 * self.whole_bins * self.bin_hz / rate) if self.heard_bins else 1
