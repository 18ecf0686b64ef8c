"""Trains one stage: updates, a moving average of the weights, validation, and checkpoints."""

import copy
import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dfm_stream.atomic import atomic_path
from dfm_stream.errors import DfmError
from dfm_train.checkpoint import BEST_FILE, RESUME_FILE, Checkpoint, scores_file
from dfm_train.data.batches import Segments
from dfm_train.data.dataset import Dataset
from dfm_train.flow.unroll import StepState, initial_step_state
from dfm_train.hardware import Hardware
from dfm_train.optimiser import Optimiser, learning_rate
from dfm_train.stages.stage import Stage

LOG_EVERY = 25
MAX_BAD_STEPS = 20


@dataclass(frozen=True)
class Run:
    folder: Path
    dataset: Dataset
    hardware: Hardware
    workers: int


class StageTrainer:
    """Carries `checkpoint` forward, from the start of the stage or from where it stopped."""

    def __init__(self, stage_type: type[Stage], checkpoint: Checkpoint, run: Run) -> None:
        self._checkpoint, self._run, self._device = checkpoint, run, run.hardware.device
        self._live, self._average = (
            stage_type(checkpoint.model().train(), checkpoint.config).to(self._device) for _ in range(2)
        )
        self._settings = self._live.settings
        self._optimiser = Optimiser(self._live.trainable(), self._settings)
        if checkpoint.progress.get("stage") == stage_type.name:
            self._live.model.load_state_dict(checkpoint.groups["live"])
            self._average.model.load_state_dict(checkpoint.groups["average"])
            self._live.aids.load_state_dict(checkpoint.groups.get("aids", {}), strict=False)
            self._optimiser.restore(checkpoint.groups.get("optimiser", {}))
        else:
            checkpoint.progress = {"stage": stage_type.name, "step": 0, "audio_hours": 0.0, "best_loss": None}
        self._progress = checkpoint.progress

    def train(self) -> None:
        hardware, config, settings = self._run.hardware, self._checkpoint.config, self._settings
        first_step = self._progress["step"]
        if first_step >= settings.steps:
            return
        stage = self._accelerate()
        seed = [config.seed, len(self._checkpoint.history), first_step]
        # All processes draw the same step counts, so that none waits for another.
        rng = np.random.default_rng(seed)
        segments = Segments(self._run.dataset.training, settings.batch, [*seed, hardware.rank])
        fresh = [initial_step_state(self._live.model, settings.batch)] * self._live.most_calls
        lanes: dict[int, list[StepState]] = {}
        curves = SummaryWriter(self._run.folder / "curves") if hardware.leads else None
        bar = tqdm(desc=self._live.name, initial=first_step, total=settings.steps, disable=not hardware.leads)
        losses, bad_steps, saved_at = [], 0, time.monotonic()

        loader = DataLoader(segments, batch_size=None, num_workers=self._run.workers)
        for step, (batch, lane, keep_state) in zip(range(first_step + 1, settings.steps + 1), loader, strict=False):
            states = _carry_over(lanes.get(lane, fresh), keep_state.to(self._device))
            with hardware.autocast():
                loss, lanes[lane] = stage(batch.to(self._device), states, rng)
            loss.backward()
            with hardware.autocast():
                updated = self._optimiser.step(step - 1)
            if updated:
                bad_steps = 0
                self._update_average(step)
            else:
                bad_steps += 1
                del lanes[lane]
            if bad_steps == MAX_BAD_STEPS:
                raise DfmError(f"training diverged; lower {self._live.name}.learning_rate and run it again")
            self._progress["step"] = step
            self._progress["audio_hours"] += settings.batch * hardware.processes * config.data.segment_seconds / 3600
            losses.append(loss.item())
            bar.update()

            figures = {}
            if step % LOG_EVERY == 0:
                figures = {"training_loss": float(np.mean(losses)), "rate": learning_rate(settings, step - 1)}
                bar.set_postfix(loss=f"{figures['training_loss']:.3f}", refresh=False)
                losses.clear()
            validates = step % settings.validate_every == 0 or step == settings.steps
            if validates:
                figures |= self._validate()
            if curves:
                for name, value in figures.items():
                    curves.add_scalar(f"{self._live.name}/{name}", value, step)
                if validates or time.monotonic() - saved_at >= config.checkpoint_seconds:
                    self._save()
                    saved_at = time.monotonic()
        bar.close()
        if curves:
            curves.close()

    def _accelerate(self) -> nn.Module:
        if self._checkpoint.config.compile:
            torch.compiler.reset()
            for network in (*self._live.model.children(), self._live.loss):
                network.compile(dynamic=False)
        if self._run.hardware.processes == 1:
            return self._live
        # Splitting compiled graphs to overlap communication does not pay at this size.
        torch._dynamo.config.optimize_ddp = False
        return nn.parallel.DistributedDataParallel(self._live)

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        decay = min(self._settings.ema, step / (step + 9))
        for average, live in zip(self._average.parameters(), self._live.parameters(), strict=True):
            if live.requires_grad:
                average.lerp_(live, 1 - decay)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        """Score the averaged weights, and keep them if they are the stage's best."""
        hardware, checkpoint = self._run.hardware, self._checkpoint
        batches = [batch.to(self._device) for batch in self._run.dataset.validation]
        values: dict[str, list[float]] = defaultdict(list)
        shard = [self._average.score(batch) for batch in batches[hardware.rank :: hardware.processes]]
        for part in hardware.gather([{name: x.flatten().tolist() for name, x in row.items()} for row in shard]):
            for row in part:
                for name, numbers in row.items():
                    values[name] += numbers
        scores = {name: round(torch.tensor(numbers).nanmean().item(), 4) for name, numbers in values.items()}
        if hardware.leads:
            summary = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            tqdm.write(f"{self._live.name} step {self._progress['step']}: validation {summary}")

        best_loss = self._progress["best_loss"]
        if scores["loss"] < (math.inf if best_loss is None else best_loss):
            self._progress["best_loss"] = scores["loss"]
            self._average.prepare_release(batches)
            checkpoint.groups["weights"] = copy.deepcopy(self._average.model.state_dict())
            earlier = checkpoint.history if best_loss is None else checkpoint.history[:-1]
            entry = {key: self._progress[key] for key in ("stage", "step", "audio_hours")}
            checkpoint.history = [*earlier, {**entry, "validation": scores}]
            if hardware.leads:
                # Scene by scene, so that runs can be compared in pairs.
                known = {name: [None if math.isnan(x) else x for x in row] for name, row in values.items()}
                with atomic_path(self._run.folder / scores_file(self._live.name)) as partial:
                    partial.write_text(json.dumps({name: row for name, row in known.items() if name != "loss"}))
        return scores

    def _save(self) -> None:
        checkpoint = self._checkpoint
        best = Checkpoint(checkpoint.config, {"weights": checkpoint.groups["weights"]}, checkpoint.history)
        if checkpoint.history:
            best.save(self._run.folder / BEST_FILE)
        checkpoint.groups |= {
            "live": self._live.model.state_dict(),
            "average": self._average.model.state_dict(),
            "aids": self._live.aids.state_dict(),
            "optimiser": self._optimiser.tensors(),
        }
        checkpoint.save(self._run.folder / RESUME_FILE)


def _carry_over(states: list[StepState], keep: Tensor) -> list[StepState]:
    def kept(part: Tensor) -> Tensor:
        return part.detach().float() * keep.view(-1, *[1] * (part.ndim - 1))

    return [StepState(*(tuple(map(kept, network)) for network in state)) for state in states]
