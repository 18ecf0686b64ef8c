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
    # Every step runs the same kernels and draws nothing at random, so that a GPU can replay it.
    always_alike: ClassVar[bool] = False
    noise_scales: Tensor

    def __init__(self, model: DfmModel, config: Config) -> None:
        super().__init__()
        self.model, self.config = model, config
        self.settings: StageConfig = getattr(config, self.name)
        self.loss = EnhancementLoss(config.loss, config.signal)
        # Layers that only training needs.
        self.aids = nn.ModuleDict()
        self.register_buffer("noise_scales", torch.from_numpy(config.flow.noise_scales(config.signal)))
        for name, network in model.named_children():
            network.requires_grad_(name in self.learners)

    @property
    @abstractmethod
    def learners(self) -> tuple[str, ...]:
        """The model's networks that learn in this stage. The rest are frozen."""

    @property
    def most_calls(self) -> int:
        """How many step states `forward` needs."""
        return 1

    def trainable(self) -> dict[str, nn.Parameter]:
        named = (*self.model.named_parameters(), *self.aids.named_parameters())
        return {name: parameter for name, parameter in named if parameter.requires_grad}

    def draw_noise(self, frames: Tensor, rng: np.random.Generator) -> Tensor:
        """The flow's σ ε."""
        return torch.from_numpy(rng.standard_normal(frames.shape, np.float32)).to(frames.device) * self.noise_scales

    def start(self, x0: Tensor, rng: np.random.Generator) -> Tensor:
        return self.config.flow.start(x0, self.draw_noise(x0, rng)) if self.config.flow.sigma else x0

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
