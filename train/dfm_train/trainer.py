"""Trains one stage: updates, a moving average of the weights, validation, and checkpoints."""

import copy
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as trees
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dfm_stream.atomic import atomic_path
from dfm_stream.errors import DfmError
from dfm_train.checkpoint import BEST_FILE, RESUME_FILE, Checkpoint, scores_file
from dfm_train.cuda_graph import Replayed
from dfm_train.data.batches import Batch, SceneBatches, segment_frames
from dfm_train.data.dataset import Dataset
from dfm_train.feed import Feed
from dfm_train.flow.unroll import StepState, initial_step_state
from dfm_train.hardware import Hardware
from dfm_train.optimiser import Optimiser, learning_rate
from dfm_train.stages.stage import Stage

LOG_EVERY = 25
MAX_BAD_STEPS = 20
# Gives a segment's loss, whether its gradients are finite, and the states after it.
Differentiate = Callable[[Batch, list[StepState]], tuple[Tensor, Tensor, list[StepState]]]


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
        learning, averaged = self._live.trainable(), self._average.trainable()
        self._optimiser = Optimiser(learning, self._settings)
        self._averaged_pairs: tuple[list[Tensor], list[Tensor]] = list(averaged.values()), list(learning.values())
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
        seed = [config.seed, len(self._checkpoint.history), first_step]
        # All processes draw the same step counts, so that none waits for another.
        rng = np.random.default_rng(seed)
        feed = self._open_feed([*seed, 1 + hardware.rank])
        differentiate, update = self._accelerate(rng)
        curves = SummaryWriter(self._run.folder / "curves") if hardware.leads else None
        bar = tqdm(desc=self._live.name, initial=first_step, total=settings.steps, disable=not hardware.leads)
        losses, bad_steps, saved_at = [], 0, time.monotonic()

        while (step := self._progress["step"] + 1) <= settings.steps:
            loss, finite, states = differentiate(*feed.take())
            losses.append(loss.item())
            bad_steps = 0 if finite else bad_steps + 1
            if not bad_steps:
                feed.carry(states)
                self._optimiser.schedule(step - 1)
                update()
                self._update_average(step)
            if bad_steps == MAX_BAD_STEPS:
                raise DfmError(f"training diverged; lower {self._live.name}.learning_rate and run it again")
            self._progress["step"] = step
            self._progress["audio_hours"] += settings.batch * hardware.processes * config.data.segment_seconds / 3600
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

    def _open_feed(self, seed: list[int]) -> Feed:
        settings, mixer = self._settings, self._run.dataset.training
        scenes = SceneBatches(mixer, settings.batch, seed)
        loader = DataLoader(scenes, None, num_workers=self._run.workers, pin_memory=self._device.type == "cuda")
        fresh = [initial_step_state(self._average.model, settings.batch)] * self._live.most_calls
        return Feed(loader, segment_frames(mixer), fresh, settings.repeats, np.random.default_rng(seed), self._device)

    def _accelerate(self, rng: np.random.Generator) -> tuple[Differentiate, Callable[[], None]]:
        """The two halves of a step, as fast as the config and the hardware allow."""
        hardware, compiles = self._run.hardware, self._checkpoint.config.compile
        compiles_for_gpu = compiles and self._device.type == "cuda"
        if compiles_for_gpu:
            from dfm_train.networks.fused_lstm import fuse_lstms  # Triton comes only with PyTorch's CUDA build.

            fuse_lstms(self._live.model)
        if compiles:
            torch.compiler.reset()
            for network in (*self._live.model.children(), self._live.loss):
                network.compile(dynamic=False)
        stage: nn.Module = self._live
        if hardware.processes > 1:
            # Splitting compiled graphs to overlap communication does not pay at this size.
            torch._dynamo.config.optimize_ddp = False
            stage = nn.parallel.DistributedDataParallel(self._live)

        def differentiate(batch: Batch, states: list[StepState]) -> tuple[Tensor, Tensor, list[StepState]]:
            with hardware.autocast():
                loss, states = stage(batch, states, rng)
            finite = self._optimiser.differentiate(loss)
            return loss.detach(), finite, trees.tree_map(Tensor.detach, states)

        update = hardware.autocast()(self._optimiser.update)
        if compiles_for_gpu and hardware.processes == 1 and self._live.always_alike:
            return Replayed(differentiate), Replayed(update)
        return differentiate, update

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        decay = min(self._settings.ema, step / (step + 9))
        torch._foreach_lerp_(*self._averaged_pairs, 1 - decay)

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
