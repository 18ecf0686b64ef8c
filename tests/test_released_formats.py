"""Files that each released format version wrote still open, and mean the same. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from dfm_export.parity import largest_difference, probe_frames
from dfm_stream import enhance
from dfm_stream.model_folder import load_model
from dfm_train.checkpoint import RESUME_FILE, load_checkpoint
from dfm_train.config import load_config
from dfm_train.recipe import Sources, train
from support.signals import noisy_speech

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda p: p.name
)


def test_the_model_gives_the_same_audio(stored):
    result = enhance(noisy_speech(seconds=1)[0], 16000, model=stored / "model", steps=3)
    np.testing.assert_allclose(result, np.load(stored / "result.npy"), atol=1e-4)


def test_the_checkpoint_is_still_that_model(stored):
    exported = load_model(stored / "model")
    assert (
        largest_difference(exported, load_checkpoint(stored / "run").model(), probe_frames(exported.signal, 1)) < 1e-3
    )


def test_the_config_means_the_same_and_its_run_resumes(stored, corpus, tmp_path):
    config = load_config(str(stored / "config.toml"))
    assert config == load_checkpoint(stored / "run").config
    steps = config.difficulty.steps + 1
    longer = config.model_copy(update={"difficulty": config.difficulty.model_copy(update={"steps": steps})})
    speech, noise, cache = map(Path, corpus[1::2])
    train(longer, Sources([speech], [noise], cache), shutil.copytree(stored / "run", tmp_path / "run"))
    assert load_checkpoint(tmp_path / "run" / RESUME_FILE).groups["optimiser"]["difficulty.head.bias/step"] == steps
