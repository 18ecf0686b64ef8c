"""Runs the three stages in order, starting afresh, from given weights, or from where a run stopped."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from dfm_stream.errors import DfmError
from dfm_train.checkpoint import RESUME_FILE, Checkpoint, load_checkpoint
from dfm_train.config import Config
from dfm_train.data.dataset import load_dataset
from dfm_train.hardware import open_hardware
from dfm_train.networks.model import DfmModel
from dfm_train.stages.difficulty import DifficultyStage
from dfm_train.stages.discriminative import DiscriminativeStage
from dfm_train.stages.stage import Stage
from dfm_train.stages.velocity import VelocityStage
from dfm_train.trainer import Run, StageTrainer

STAGES: tuple[type[Stage], ...] = (DiscriminativeStage, VelocityStage, DifficultyStage)


def train(
    config: Config,
    speech: Sequence[Path],
    noise: Sequence[Path],
    folder: Path,
    *,
    cache: Path,
    init: str | None = None,
    device: str = "cpu",
    workers: int = 0,
) -> None:
    torch.manual_seed(config.seed)
    checkpoint = _starting_point(config, folder, init)
    reached = [stage.name for stage in STAGES].index(checkpoint.progress.get("stage", STAGES[0].name))
    stages = [stage for stage in STAGES[reached:] if getattr(config, stage.name).steps]
    if not stages:
        raise DfmError("nothing to train: every stage that is left has steps = 0")
    with open_hardware(device) as hardware:
        # The leader fills the cache first.
        dataset = load_dataset(config, speech, noise, cache) if hardware.leads else None
        hardware.gather(None)
        run = Run(folder, dataset or load_dataset(config, speech, noise, cache), hardware, workers)
        for stage in stages:
            StageTrainer(stage, checkpoint, run).train()


def _starting_point(config: Config, folder: Path, init: str | None) -> Checkpoint:
    source = folder / RESUME_FILE if (folder / RESUME_FILE).exists() else init
    if source is None:
        if folder.is_dir() and any(folder.glob("*.safetensors")):
            raise DfmError(
                f"{folder} holds weights but no {RESUME_FILE}; choose another folder, so as not to lose them"
            )
        return Checkpoint(config, {"weights": DfmModel(config).state_dict()})
    earlier = load_checkpoint(source)
    if source == init and earlier.config.network.velocity_blocks != config.network.velocity_blocks:
        earlier = _with_velocity_blocks(earlier, config.network.velocity_blocks)
    if (earlier.config.network, earlier.config.signal) != (config.network, config.signal):
        raise DfmError(f"the config's [network] and [signal] must match those of {source}")
    if source == init:
        return Checkpoint(config, {"weights": earlier.groups["weights"]}, earlier.history)
    if (earlier.config.data, earlier.config.loss) != (config.data, config.loss) and earlier.progress.get("best_loss"):
        # Validation losses under the old settings cannot be compared with the new.
        earlier.progress["best_loss"] = math.inf
    return Checkpoint(config, earlier.groups, earlier.history, earlier.progress)


def _with_velocity_blocks(earlier: Checkpoint, blocks: int) -> Checkpoint:
    """The velocity net starts again; the difficulty predictor depends on the encoder alone, and is kept."""
    network = earlier.config.network.model_copy(update={"velocity_blocks": blocks})
    config = earlier.config.model_copy(update={"network": network})
    model, trained = DfmModel(config), earlier.model()
    model.adopt(trained)
    model.difficulty = trained.difficulty
    return Checkpoint(config, {"weights": model.state_dict()}, earlier.history)
