"""Stage 2: the velocity net learns the flow, conditioned on the frozen encoder's z = E(x)."""

import math

import numpy as np
import torch
from torch import Tensor

from dfm_stream.schedule import adaptive_sizes, uniform_sizes
from dfm_train.config import Config
from dfm_train.data.batches import Batch
from dfm_train.flow.path import point_on_path
from dfm_train.flow.unroll import StepState, call_networks, solve_uniformly, unroll
from dfm_train.networks.encoder import Latent
from dfm_train.networks.model import DfmModel
from dfm_train.stages.stage import Stage
from dfm_train.teacher import Alignment

# The first step keeps this share of the loss, so that later steps cannot gain by weakening it.
FIRST_STEP_SHARE = 0.4
FRAMES_PER_DIFFICULTY_KNOT = 8
# Nearer to 1, the velocity is too large a multiple of the estimate's error.
MAX_ZETA = 0.97


class VelocityStage(Stage):
    name = "velocity"

    def __init__(self, model: DfmModel, config: Config) -> None:
        super().__init__(model, config)
        if config.loss.alignment:
            width = math.prod(model.encoder.band_shape)
            self.aids["alignment"] = Alignment(config.loss.teacher, width, self.loss.synthesis.rate)

    @property
    def learners(self) -> tuple[str, ...]:
        return ("velocity", "encoder") if self.config.velocity.gradients == "encoder" else ("velocity",)

    @property
    def most_calls(self) -> int:
        return max(2, *self.config.velocity.step_counts) * self.config.flow.calls_per_step

    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        points = self.config.velocity.points
        if points == "paper":
            return self._plain_loss(batch, states[0], rng)
        estimates, carry, states = (self._on_iterates if points == "iterates" else self._on_path)(batch, states, rng)
        losses, (clean, *_) = self.loss(estimates, batch)
        later = losses[1:] if len(losses) > 1 else losses
        loss = FIRST_STEP_SHARE * losses[0] + (1 - FIRST_STEP_SHARE) * later.mean()
        if self.config.loss.alignment:
            loss = loss + self.config.loss.alignment * self.aids["alignment"](carry.bands, clean)
        return loss, states

    def _on_iterates(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[list[Tensor], Latent, list[StepState]]:
        """Half the streams take a fixed number of steps; the rest vary it, which leaves gaps in later steps."""
        streams, frames = batch.noisy.shape[:2]
        steps = int(rng.choice(self.config.velocity.step_counts))
        sizes = []
        for _ in range(streams):
            knots = rng.uniform(0.1, 1.1, frames // FRAMES_PER_DIFFICULTY_KNOT + 2)
            difficulty = np.interp(np.linspace(0, len(knots) - 1, frames), np.arange(len(knots)), knots)
            varied = adaptive_sizes(difficulty.astype(np.float32), 1, steps, self.config.difficulty.step_decay)
            sizes.append(varied if rng.random() < 0.5 and not self.config.flow.steps else uniform_sizes(frames, steps))
        through = self.config.velocity.gradients != "step"
        run = unroll(self.model, batch.noisy, self.start(batch.noisy, rng), np.stack(sizes), states, through=through)
        return run.estimates, run.carry, run.states

    def _on_path(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[list[Tensor], Latent, list[StepState]]:
        """The first step, then a second from a random point on the path instead of from the first's result."""
        x0, zeta = batch.noisy, _draw_zetas(batch.noisy, rng)
        noise = torch.from_numpy(rng.standard_normal(x0.shape, np.float32)).to(x0.device) * self.config.velocity.sigma
        x = point_on_path(self.config.flow, x0, batch.clean, noise, zeta[..., None])
        first, carry, first_state = call_networks(self.model, self.start(x0, rng), x0, 0 * zeta, None, states[0])
        second, carry, second_state = call_networks(self.model, x, x0, zeta, carry, states[1])
        return [first, second], carry, [first_state, second_state]

    def _plain_loss(self, batch: Batch, state: StepState, rng: np.random.Generator) -> tuple[Tensor, list[StepState]]:
        """The paper's eq. 12: the squared error of the velocity, or of the data, at one random point on the path."""
        x0, zeta, noise = batch.noisy, _draw_zetas(batch.noisy, rng), self.draw_noise(batch.noisy, rng)
        x, end = (point_on_path(self.config.flow, x0, batch.clean, noise, at) for at in (zeta[..., None], 1))
        estimate, _, state = call_networks(self.model, x, x0, zeta, None, state)
        remaining = 1 - zeta[..., None] if self.config.network.predicts == "velocity" else 1
        return ((estimate - end) / remaining).square().mean(), [state]

    def score(self, batch: Batch) -> dict[str, Tensor]:
        fixed, start = self.config.flow.steps, self.start(batch.noisy, np.random.default_rng(0))
        counts = [fixed] if fixed else sorted({1, self.config.difficulty.max_steps})
        results = [solve_uniformly(self.model, batch.noisy, start, steps).points[-1] for steps in counts]
        losses, (clean, *heard) = self.loss([batch.noisy, *results], batch)
        scores = {"loss": losses[1:]}
        for suffix, waveform in zip(["noisy", *(f"at_{steps}" for steps in counts)], heard, strict=True):
            scores |= {f"{name}_{suffix}": values for name, values in self.measure(clean, waveform).items()}
        return scores


def _draw_zetas(frames: Tensor, rng: np.random.Generator) -> Tensor:
    """(stream, time, 1), the same throughout each stream."""
    zetas = torch.from_numpy(rng.random((len(frames), 1, 1), np.float32)).to(frames.device) * MAX_ZETA
    return zetas.expand(-1, frames.shape[1], -1)
