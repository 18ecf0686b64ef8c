"""Stage 3: the difficulty predictor learns each frame's SNR and speech presence, and is calibrated."""

import bisect

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dfm_stream.schedule import adaptive_sizes
from dfm_train.data.batches import Batch
from dfm_train.flow.unroll import StepState
from dfm_train.networks.encoder import Latent
from dfm_train.stages.stage import Stage

# A frame holds speech if it is within 25 dB of the speech's level.
SPEECH_POWER = 10**-2.5
SNR_WEIGHT = 10
SCALES = np.linspace(0, 2, 401)


class DifficultyStage(Stage):
    name = "difficulty"
    learners = ("difficulty",)

    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        z, state = self.model.encoder(batch.noisy, states[0].encoder)
        return self._errors(z, batch)["loss"], [states[0]._replace(encoder=state)]

    def score(self, batch: Batch) -> dict[str, Tensor]:
        return self._errors(self._encode(batch), batch)

    def prepare_release(self, validation: list[Batch]) -> None:
        """Scale the difficulty so that the validation scenes take the configured mean number of steps."""
        predictor, settings = self.model.difficulty, self.config.difficulty
        predictor.scale.fill_(1)
        unscaled = torch.cat([predictor.assess(self._encode(batch))[0].flatten() for batch in validation]).cpu().numpy()

        def mean_steps(scale: float) -> float:
            sizes = adaptive_sizes(unscaled * np.float32(scale), 1, settings.max_steps, settings.step_decay)
            return np.count_nonzero(sizes) / len(sizes)

        predictor.scale.fill_(SCALES[bisect.bisect_right(SCALES, settings.mean_steps, key=mean_steps) - 1])

    def _encode(self, batch: Batch) -> Latent:
        z: Latent = self.model.encoder(batch.noisy, self.model.encoder.initial_state(len(batch.noisy)))[0]
        return z

    def _errors(self, z: Latent, batch: Batch) -> dict[str, Tensor]:
        noisy, clean = (self.loss.synthesis.spectra(x * batch.to_speech_level) for x in (batch.noisy, batch.clean))
        speech_power, noise_power = (x.abs().square().mean(-1) + 1e-12 for x in (clean, noisy - clean))
        # The paper's eq. 14.
        snr = ((10 * (speech_power / noise_power).log10() + 10) / 70).clamp(0, 1)
        speech = (speech_power > SPEECH_POWER).float()
        snr_logit, speech_logit = self.model.difficulty(z).unbind(-1)
        snr_error = snr_logit.sigmoid() - snr
        speech_loss = functional.binary_cross_entropy_with_logits(speech_logit, speech)
        return {
            "loss": SNR_WEIGHT * snr_error.square().mean() + speech_loss,
            "snr_error_db": 70 * snr_error.abs().mean(),
            "speech_accuracy": ((speech_logit > 0) == speech).float().mean(),
        }
