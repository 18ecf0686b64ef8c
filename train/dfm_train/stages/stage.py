"""What the trainer needs from a stage."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dfm_train.config import Config, StageConfig
from dfm_train.data.batches import Batch
from dfm_train.evaluation.measures import si_sdr, wideband_pesq
from dfm_train.flow.unroll import StepState
from dfm_train.losses import EnhancementLoss
from dfm_train.networks.model import DfmModel


class Stage(nn.Module, ABC):
    name: ClassVar[str]
    # The model's networks that learn in this stage. The rest are frozen.
    learners: ClassVar[tuple[str, ...]]

    def __init__(self, model: DfmModel, config: Config) -> None:
        super().__init__()
        self.model, self.config = model, config
        self.settings: StageConfig = getattr(config, self.name)
        self.loss = EnhancementLoss(config.loss, config.signal)
        for name, network in model.named_children():
            network.requires_grad_(name in self.learners)

    @property
    def most_steps(self) -> int:
        """How many step states `forward` needs."""
        return 1

    @abstractmethod
    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        """The loss on one segment, and the states to start the next from."""

    @abstractmethod
    def score(self, batch: Batch) -> dict[str, Tensor]:
        """Validation figures to average. The lowest mean `loss` picks the weights."""

    def prepare_release(self, validation: list[Batch]) -> None:
        """Bring the rest of the model in line with what was learned, so that it can be exported."""

    def measure(self, clean: Tensor, heard: Tensor) -> dict[str, Tensor]:
        """Scores for each of the (stream, samples) waveforms."""
        pairs = list(zip(clean.cpu().numpy(), heard.cpu().numpy(), strict=True))
        return {
            "pesq": torch.tensor([wideband_pesq(x, y, self.loss.synthesis.rate) for x, y in pairs]),
            "si_sdr": torch.tensor([si_sdr(x, y) for x, y in pairs]),
        }
