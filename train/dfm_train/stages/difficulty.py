"""Stage 3: the difficulty predictor learns iSNR, gSNR or ζ, and speech presence, and is calibrated."""

import bisect

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dfm_stream.schedule import adaptive_sizes
from dfm_train.data.batches import Batch
from dfm_train.flow.path import point_on_path
from dfm_train.flow.unroll import StepState
from dfm_train.networks.encoder import Latent
from dfm_train.stages.stage import Stage

# A frame holds speech if it is within 25 dB of the speech's level.
SPEECH_POWER = 10**-2.5
NEARNESS_WEIGHT = 10
SCALES = np.linspace(0, 2, 401)


class DifficultyStage(Stage):
    name = "difficulty"
    learners = ("difficulty",)

    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        x, nearness, speech = self._example(batch, torch.from_numpy(rng.random(len(batch.noisy), np.float32)))
        z, state = self.model.encoder(x, states[0].encoder)
        return _loss(self.model.difficulty(z), nearness, speech), [states[0]._replace(encoder=state)]

    def score(self, batch: Batch) -> dict[str, Tensor]:
        x, nearness, speech = self._example(batch, torch.linspace(0, 1, len(batch.noisy)))
        logits = self.model.difficulty(self._encode(x))
        predicted = logits[..., 0].sigmoid()
        return {
            "loss": _loss(logits, nearness, speech),
            "error": (predicted - nearness).abs().mean(),
            "correlation": torch.stack([predicted.flatten(), nearness.flatten()]).corrcoef()[0, 1],
            "speech_accuracy": ((logits[..., 1] > 0) == speech).float().mean(),
        }

    def prepare_release(self, validation: list[Batch]) -> None:
        """Scale the difficulty so that the validation scenes take the configured mean number of steps."""
        predictor, settings = self.model.difficulty, self.config.difficulty
        predictor.scale.fill_(1)
        unscaled = (
            torch.cat([predictor.assess(self._encode(batch.noisy))[0].flatten() for batch in validation]).cpu().numpy()
        )

        def mean_steps(scale: float) -> float:
            sizes = adaptive_sizes(unscaled * np.float32(scale), 1, settings.max_steps, settings.step_decay)
            return np.count_nonzero(sizes) / len(sizes)

        predictor.scale.fill_(SCALES[bisect.bisect_right(SCALES, settings.mean_steps, key=mean_steps) - 1])

    def _encode(self, x: Tensor) -> Latent:
        z: Latent = self.model.encoder(x, self.model.encoder.initial_state(len(x)))[0]
        return z

    def _example(self, batch: Batch, zeta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's input, and each frame's nearness to clean and speech presence.

        iSNR is learned on x0, where it is used. There gSNR is the same and ζ is always 0, so those two are learned
        at each stream's `zeta` on the path.
        """
        noisy, clean = (self.loss.synthesis.spectra(x * batch.to_speech_level) for x in (batch.noisy, batch.clean))
        speech_power, noise_power = (x.abs().square().mean(-1) + 1e-12 for x in (clean, noisy - clean))
        # The paper's eq. 14.
        snr = ((10 * (speech_power / noise_power).log10() + 10) / 70).clamp(0, 1)
        speech, predicts = (speech_power > SPEECH_POWER).float(), self.config.difficulty.predicts
        if predicts == "isnr":
            return batch.noisy, snr, speech
        zeta = zeta.to(snr.device)[:, None]
        x = point_on_path(batch.noisy, batch.clean, zeta[..., None, None], 0, snr.new_zeros(()))
        return x, zeta.expand_as(snr) if predicts == "zeta" else snr, speech


def _loss(logits: Tensor, nearness: Tensor, speech: Tensor) -> Tensor:
    speech_loss = functional.binary_cross_entropy_with_logits(logits[..., 1], speech)
    return NEARNESS_WEIGHT * (logits[..., 0].sigmoid() - nearness).square().mean() + speech_loss
