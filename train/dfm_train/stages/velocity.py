"""Stage 2: the velocity net learns the flow, conditioned on the frozen encoder's z = E(x)."""

import numpy as np
import torch
from torch import Tensor

from dfm_stream.schedule import adaptive_sizes, step_fractions, uniform_sizes
from dfm_train.data.batches import Batch
from dfm_train.flow.path import point_on_path
from dfm_train.flow.unroll import StepState, initial_step_state, unroll
from dfm_train.stages.stage import Stage

# The first step keeps this share of the loss, so that later steps cannot gain by weakening it.
FIRST_STEP_SHARE = 0.4
FRAMES_PER_DIFFICULTY_KNOT = 8


class VelocityStage(Stage):
    name = "velocity"
    learners = ("velocity",)

    @property
    def most_steps(self) -> int:
        return max(2, *self.config.velocity.step_counts)

    def forward(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[Tensor, list[StepState]]:
        train = self._on_iterates if self.config.velocity.points == "iterates" else self._on_path
        estimates, states = train(batch, states, rng)
        losses, _ = self.loss(estimates, batch)
        later = losses[1:] if len(losses) > 1 else losses
        return FIRST_STEP_SHARE * losses[0] + (1 - FIRST_STEP_SHARE) * later.mean(), states

    def _on_iterates(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[list[Tensor], list[StepState]]:
        """Half the streams take a fixed number of steps; the rest vary it, which leaves gaps in later steps."""
        streams, frames = batch.noisy.shape[:2]
        steps = int(rng.choice(self.config.velocity.step_counts))
        sizes = []
        for _ in range(streams):
            knots = rng.uniform(0.1, 1.1, frames // FRAMES_PER_DIFFICULTY_KNOT + 2)
            difficulty = np.interp(np.linspace(0, len(knots) - 1, frames), np.arange(len(knots)), knots)
            varied = adaptive_sizes(difficulty.astype(np.float32), 1, steps, self.config.difficulty.step_decay)
            sizes.append(varied if rng.random() < 0.5 else uniform_sizes(frames, steps))
        fractions = torch.from_numpy(np.stack([step_fractions(rows) for rows in sizes]))
        return unroll(self.model, batch.noisy, fractions.to(batch.noisy.device), states)

    def _on_path(
        self, batch: Batch, states: list[StepState], rng: np.random.Generator
    ) -> tuple[list[Tensor], list[StepState]]:
        """The first step, then a second from a random point on the path instead of from the first's result."""
        x0, x1 = batch.noisy, batch.clean
        zeta = torch.from_numpy(rng.random((len(x0), 1, 1, 1), np.float32)).to(x0.device)
        noise = torch.from_numpy(rng.standard_normal(x0.shape, np.float32)).to(x0.device)
        estimates, new_states, carry = [], [], None
        for x, state in zip((x0, point_on_path(x0, x1, zeta, self.config.velocity.sigma, noise)), states, strict=False):
            z, encoder_state = self.model.encoder(x, state.encoder)
            estimate, carry, velocity_state = self.model.velocity(x, x0, z, carry or z, state.velocity)
            estimates.append(estimate)
            new_states.append(StepState(encoder_state, velocity_state))
        return estimates, new_states

    def score(self, batch: Batch) -> dict[str, Tensor]:
        streams, frames = batch.noisy.shape[:2]
        counts = sorted({1, self.config.difficulty.max_steps})
        results = []
        for steps in counts:
            fractions = torch.from_numpy(step_fractions(uniform_sizes(frames, steps))).to(batch.noisy.device)
            states = [initial_step_state(self.model, streams)] * steps
            results.append(unroll(self.model, batch.noisy, fractions.expand(streams, -1, -1), states)[0][-1])
        losses, (clean, *heard) = self.loss(results, batch)
        scores = {"loss": losses}
        for steps, waveform in zip(counts, heard, strict=True):
            scores |= {f"{name}_at_{steps}": values for name, values in self.measure(clean, waveform).items()}
        return scores
