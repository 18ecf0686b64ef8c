"""Configs and checkpoints, as people save and damage them."""

import pytest
import torch

from dfm_stream import DfmError
from dfm_train import checkpoint as checkpoint_module
from dfm_train.checkpoint import load_checkpoint
from dfm_train.config import BUNDLED_CONFIGS, load_config
from dfm_train.networks.model import DfmModel


@pytest.mark.parametrize("name", [path.stem for path in BUNDLED_CONFIGS.glob("*.toml")])
def test_bundled_configs_build_a_model_however_they_are_saved(name, tmp_path):
    copy = tmp_path / "copy.toml"
    copy.write_text((BUNDLED_CONFIGS / f"{name}.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    config = load_config(str(copy))
    assert config == load_config(name)
    assert DfmModel(config).encoder.initial_state(1)


def test_the_default_config_is_the_shipped_weights_recipe():
    shipped, recipe = load_checkpoint("default"), load_config("default")
    # The first stage may span several runs, each begun with --init.
    assert shipped.config.model_copy(update={"discriminative": recipe.discriminative}) == recipe
    first_stage = [entry["step"] for entry in shipped.history if entry["stage"] == "discriminative"]
    assert sum(first_stage) == recipe.discriminative.steps


def test_the_telephone_config_is_the_shipped_weights_recipe():
    assert load_checkpoint("telephone").config == load_config("telephone")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[velocity]\nstep = 3", "did you mean velocity.steps"),
        (b"[signal]\nhop = 3", "unknown key signal.hop"),
        (b"[signal]\ncompression = 3", "compression must be"),
        (b"[discriminative]\nlearning_rate = -1", "discriminative.learning_rate"),
        (b"[data]\nreverb = nan", "data.reverb"),
        (b'[flow]\nsolver = "heun"', "flow.solver"),
        (b'[flow]\nstarts_from = "zero"', "sigma above 0"),
        (b'[network]\nconditioning = "time"', 'needs velocity = "ncsnpp"'),
        (b"[signal]\nheard_bins = 80", "flow.sigma"),
        (b"version = 2", "upgrade"),
        (b"seed = 0,5", "line 1"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"", "empty"),
    ],
)
def test_a_wrong_config_is_named(tmp_path, content, message):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(DfmError, match=message):
        load_config(str(tmp_path / "c.toml"))


def test_a_pickle_or_a_truncated_file_is_refused(tmp_path):
    torch.save({}, tmp_path / "pickle")
    load_checkpoint("default").save(cut := tmp_path / "cut")
    cut.write_bytes(cut.read_bytes()[:-10])
    for name in ("pickle", "cut"):
        with pytest.raises(DfmError, match="not a dfm-train checkpoint"):
            load_checkpoint(tmp_path / name)


def test_a_newer_checkpoint_asks_for_an_upgrade(tmp_path, monkeypatch):
    checkpoint = load_checkpoint("default")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_module, "FORMAT_VERSION", 99)
        checkpoint.save(tmp_path / "new")
    with pytest.raises(DfmError, match="upgrade"):
        load_checkpoint(tmp_path / "new")
