"""Stage 3: the difficulty predictor learns iSNR, gSNR or ζ, and speech presence, and is calibrated."""

import bisect

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dfm_stream.schedule import adaptive_sizes
from dfm_train.data.batches import Batch
from dfm_train.flow.snr import normalised_snr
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
        z, state = self.model.encoder(self.start(x, rng), states[0].encoder)
        return _loss(self.model.difficulty(z), nearness, speech), [states[0]._replace(encoder=state)]

    def score(self, batch: Batch) -> dict[str, Tensor]:
        x, nearness, speech = self._example(batch, torch.linspace(0, 1, len(batch.noisy)))
        logits = self.model.difficulty(self.encode_start(x))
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
            torch.cat([predictor.assess(self.encode_start(batch.noisy))[0].flatten() for batch in validation])
            .cpu()
            .numpy()
        )

        def mean_steps(scale: float) -> float:
            sizes = adaptive_sizes(unscaled * np.float32(scale), 1, settings.max_steps, settings.step_decay)
            return np.count_nonzero(sizes) / len(sizes)

        predictor.scale.fill_(SCALES[bisect.bisect_right(SCALES, settings.mean_steps, key=mean_steps) - 1])

    def encode_start(self, x0: Tensor) -> Latent:
        """What the predictor sees in the engine."""
        x = self.start(x0, np.random.default_rng(0))
        z: Latent = self.model.encoder(x, self.model.encoder.initial_state(len(x)))[0]
        return z

    def frame_powers(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of the clean speech, and of what `x` has besides it."""
        heard, clean = (self.loss.synthesis.spectra(part * batch.to_speech_level) for part in (x, batch.clean))
        return clean.abs().square().mean(-1) + 1e-12, (heard - clean).abs().square().mean(-1) + 1e-12

    def _example(self, batch: Batch, zeta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's input, and each frame's nearness to clean and speech presence.

        The input is at each stream's `zeta` on the path's mean. iSNR means something at ζ = 0, where it is used, so
        half of its streams stay there.
        """
        predicts, zeta = self.config.difficulty.predicts, zeta.to(batch.noisy.device)[:, None]
        if predicts == "isnr":
            zeta = (2 * zeta - 1).clamp(min=0)
        x = batch.noisy.lerp(batch.clean, zeta[..., None, None])
        speech_power, noise_power = self.frame_powers(x if predicts == "isnr" else batch.noisy, batch)
        snr = normalised_snr(speech_power, noise_power)
        return x, zeta.expand_as(snr) if predicts == "zeta" else snr, (speech_power > SPEECH_POWER).float()


def _loss(logits: Tensor, nearness: Tensor, speech: Tensor) -> Tensor:
    speech_loss = functional.binary_cross_entropy_with_logits(logits[..., 1], speech)
    return NEARNESS_WEIGHT * (logits[..., 0].sigmoid() - nearness).square().mean() + speech_loss
