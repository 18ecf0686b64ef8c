"""Runs the three stages in order, starting afresh, from given weights, or from where a run stopped."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from dfm_stream.errors import DfmError
from dfm_train.checkpoint import RESUME_FILE, Checkpoint, load_checkpoint
from dfm_train.config import VELOCITY_NET_KEYS, Config
from dfm_train.data.dataset import load_dataset
from dfm_train.hardware import open_hardware
from dfm_train.networks.growth import GROWING_KEYS, can_grow, grow
from dfm_train.networks.model import DfmModel
from dfm_train.stages.difficulty import DifficultyStage
from dfm_train.stages.discriminative import DiscriminativeStage
from dfm_train.stages.stage import Stage
from dfm_train.stages.velocity import VelocityStage
from dfm_train.trainer import Run, StageTrainer

STAGES: tuple[type[Stage], ...] = (DiscriminativeStage, VelocityStage, DifficultyStage)


@dataclass(frozen=True)
class Sources:
    """Where a run gets its audio and its processing power."""

    speech: Sequence[Path]
    noise: Sequence[Path]
    cache: Path
    device: str = "cpu"
    workers: int = 0


def train(config: Config, sources: Sources, folder: Path, init: str | None = None) -> None:
    checkpoint, stages = plan_stages(config, folder, init)
    with open_run(config, sources, folder) as run:
        for stage in stages:
            StageTrainer(stage, checkpoint, run).train()


def plan_stages(config: Config, folder: Path, init: str | None) -> tuple[Checkpoint, list[type[Stage]]]:
    """The starting point, and the stages that are left."""
    torch.manual_seed(config.seed)
    checkpoint = _starting_point(config, folder, init)
    reached = [stage.name for stage in STAGES].index(checkpoint.progress.get("stage", STAGES[0].name))
    stages = [stage for stage in STAGES[reached:] if getattr(config, stage.name).steps]
    if not stages:
        raise DfmError("nothing to train: every stage that is left has steps = 0")
    return checkpoint, stages


@contextmanager
def open_run(config: Config, sources: Sources, folder: Path) -> Iterator[Run]:
    corpus = (config, sources.speech, sources.noise, sources.cache)
    with open_hardware(sources.device) as hardware:
        # The leader fills the cache first.
        dataset = load_dataset(*corpus) if hardware.leads else None
        hardware.gather(None)
        yield Run(folder, dataset or load_dataset(*corpus), hardware, sources.workers)


def _starting_point(config: Config, folder: Path, init: str | None) -> Checkpoint:
    if (folder / RESUME_FILE).exists():
        return _resumed(config, folder / RESUME_FILE)
    if init is not None:
        return _initialised(config, init)
    if folder.is_dir() and any(folder.glob("*.safetensors")):
        raise DfmError(f"{folder} holds weights but no {RESUME_FILE}; choose another folder, so as not to lose them")
    if not config.discriminative.steps:
        raise DfmError("this config trains no encoder: pass --init to take the shipped one, or name other weights")
    return Checkpoint(config, {"weights": DfmModel(config).state_dict()})


def _resumed(config: Config, path: Path) -> Checkpoint:
    earlier = load_checkpoint(path)
    config = _sized_like(config, earlier.config)
    if (earlier.config.network, earlier.config.signal) != (config.network, config.signal):
        raise DfmError(f"the config's [network] and [signal] must match those of {path}")
    changed = any(getattr(earlier.config, name) != getattr(config, name) for name in ("data", "loss", "flow"))
    if changed and earlier.progress.get("best_loss"):
        # Validation losses under the old settings cannot be compared with the new.
        earlier.progress["best_loss"] = math.inf
    return Checkpoint(config, earlier.groups, earlier.history, earlier.progress)


def _initialised(config: Config, init: str) -> Checkpoint:
    """Another kind of velocity net starts afresh. The difficulty predictor needs only the encoder, and is kept."""
    earlier = load_checkpoint(init)
    config = _sized_like(config, earlier.config)
    if _encoder_settings(earlier.config) != _encoder_settings(config):
        return _grown(config, earlier, init)
    model = trained = earlier.model()
    if (earlier.config.network, earlier.config.signal) != (config.network, config.signal):
        model = DfmModel(config)
        model.adopt(trained)
        model.difficulty = trained.difficulty
    return Checkpoint(config, {"weights": model.state_dict()}, earlier.history)


def _grown(config: Config, earlier: Checkpoint, init: str) -> Checkpoint:
    small, large = earlier.config.network, config.network
    rest_matches = _encoder_settings(earlier.config, GROWING_KEYS) == _encoder_settings(config, GROWING_KEYS)
    if not (rest_matches and can_grow(small, large)):
        raise DfmError(
            f"the config's [network] and [signal] must match those of {init}, except for the velocity net "
            f"and for larger {', '.join(sorted(GROWING_KEYS))}"
        )
    if not config.discriminative.steps:
        raise DfmError(f"the config's encoder is larger than that of {init}, so it needs discriminative.steps")
    model = DfmModel(config)
    grow(earlier.model(), small, model, large)
    return Checkpoint(config, {"weights": model.state_dict()}, earlier.history)


def _sized_like(config: Config, earlier: Config) -> Config:
    """The encoder's keys that `config` leaves out follow the weights that it starts from."""
    left_out = earlier.network.model_dump(exclude=VELOCITY_NET_KEYS | config.network.model_fields_set | {"encoder"})
    return config.model_copy(update={"network": config.network.model_copy(update=left_out)})


def _encoder_settings(config: Config, ignoring: Iterable[str] = ()) -> object:
    network = config.network.model_dump(exclude=VELOCITY_NET_KEYS.union(ignoring))
    return network, dataclasses.replace(config.signal, heard_bins=None)
