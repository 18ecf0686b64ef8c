"""The training and validation halves of a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dfm_train.config import Config
from dfm_train.data.batches import Batch, mix_batch
from dfm_train.data.corpus import load_corpus
from dfm_train.data.rooms import Rooms
from dfm_train.data.scenes import SceneMixer

# Apart from the config's seed, so that all runs on a corpus are judged on the same scenes.
VALIDATION_SEED = 1234
VALIDATION_BATCH = 8
# PESQ and SI-SDR mean nothing without speech, or without noise, and their references stay as recorded.
SCORABLE = {"noise_alone": 0, "clean_speech": 0, "level_jump": 0, "floor_removed": 0}


@dataclass
class Dataset:
    training: SceneMixer
    validation: list[Batch]


def open_mixers(
    config: Config, speech_folders: Sequence[Path], noise_folders: Sequence[Path], cache: Path
) -> tuple[SceneMixer, SceneMixer]:
    """For training, and for scoring on what is held out."""
    data = config.data
    speech, held_speech = load_corpus(speech_folders, cache, data.weights).split(data.held_out, whole_folders=True)
    noise, held_noise = load_corpus(noise_folders, cache, data.weights).split(data.held_out, whole_folders=False)
    rooms, held_rooms = Rooms(data, cache), Rooms(data, cache, held_out=True)
    held_out = SceneMixer(held_speech, held_noise, held_rooms, data.model_copy(update=SCORABLE), config.signal)
    return SceneMixer(speech, noise, rooms, data, config.signal), held_out


def load_dataset(config: Config, speech_folders: Sequence[Path], noise_folders: Sequence[Path], cache: Path) -> Dataset:
    training, held_out = open_mixers(config, speech_folders, noise_folders, cache)
    rng = np.random.default_rng(VALIDATION_SEED)
    scenes = mix_batch(held_out, rng, config.data.validation_scenes)
    return Dataset(training, scenes.cut(VALIDATION_BATCH, 0))
