"""All the networks of one DFM model."""

from torch import nn

from dfm_stream.errors import DfmError
from dfm_train.config import Config
from dfm_train.networks.decoder import Decoder
from dfm_train.networks.difficulty import DifficultyPredictor
from dfm_train.networks.encoder import Encoder
from dfm_train.networks.velocity import VelocityNet


class DfmModel(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        network, width = config.network, config.signal.frame_width
        if width % network.bins_per_patch or network.bands > width // network.bins_per_patch:
            raise DfmError(f"network.bins_per_patch must divide the {width} bins into at least network.bands patches")
        self.encoder = Encoder(network, width)
        self.decoder = Decoder(network, width)
        self.velocity = VelocityNet(network, width)
        self.difficulty = DifficultyPredictor(network)

    def adopt(self, other: "DfmModel") -> None:
        """Take the other's encoder and decoder. An untrained velocity net then gives the same estimate."""
        self.encoder.load_state_dict(other.encoder.state_dict())
        for decoder in (self.decoder, self.velocity.decoder):
            decoder.load_state_dict(other.decoder.state_dict())
