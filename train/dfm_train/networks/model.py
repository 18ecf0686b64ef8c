"""All the networks of one DFM model."""

from torch import nn

from dfm_train.config import Config
from dfm_train.networks.dccrn import DccrnDecoder, DccrnEncoder
from dfm_train.networks.decoder import Decoder
from dfm_train.networks.difficulty import DifficultyPredictor
from dfm_train.networks.encoder import Encoder
from dfm_train.networks.ncsnpp import Ncsnpp
from dfm_train.networks.refiner import Refiner


class DfmModel(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.flow, network, width = config.flow, config.network, config.signal.frame_width
        self.encoder = (Encoder if network.encoder == "bands" else DccrnEncoder)(network, width)
        self.decoder = (Decoder if network.encoder == "bands" else DccrnDecoder)(network, width)
        band_shape = self.encoder.band_shape
        self.velocity = (
            Refiner(network, config.signal) if network.velocity == "refiner" else Ncsnpp(network, width, band_shape)
        )
        self.difficulty = DifficultyPredictor(*band_shape)

    def adopt(self, other: "DfmModel") -> None:
        """Take the other's encoder and decoder. An untrained refiner then gives the same estimate."""
        self.encoder.load_state_dict(other.encoder.state_dict())
        self.decoder.load_state_dict(other.decoder.state_dict())
        if isinstance(self.velocity, Refiner):
            self.velocity.decoder.load_state_dict(other.decoder.state_dict())
