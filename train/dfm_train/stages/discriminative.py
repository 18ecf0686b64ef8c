"""Stage 1: the encoder and decoder learn to denoise in one pass."""

import numpy as np
from torch import Tensor

from dfm_train.data.batches import Batch
from dfm_train.flow.unroll import StepState
from dfm_train.networks.model import DfmModel
from dfm_train.stages.stage import Stage


class DiscriminativeStage(Stage):
    name = "discriminative"
    learners = ("encoder", "decoder")
    always_alike = True

    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        z, state = self.model.encoder(batch.noisy, states[0].encoder)
        loss, _ = self.loss([self.model.decoder(z, batch.noisy)], batch)
        return loss[0], [states[0]._replace(encoder=state)]

    def score(self, batch: Batch) -> dict[str, Tensor]:
        z, _ = self.model.encoder(batch.noisy, self.model.encoder.initial_state(len(batch.noisy)))
        loss, (clean, heard) = self.loss([self.model.decoder(z, batch.noisy)], batch)
        return {"loss": loss, **self.measure(clean, heard)}

    def prepare_release(self, validation: list[Batch]) -> None:
        # Whatever the later stages had learned was tied to the old encoder.
        fresh = DfmModel(self.config)
        fresh.adopt(self.model)
        self.model.load_state_dict(fresh.state_dict())
