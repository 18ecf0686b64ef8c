"""The paper's networks, its baselines and plain flow matching, from config to engine."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from dfm_export.exporter import export
from dfm_stream import Enhancer, StreamPool, enhance
from dfm_train.checkpoint import Checkpoint, load_checkpoint
from dfm_train.cli import main as train
from dfm_train.config import Config, load_config
from dfm_train.data.batches import mix_batch
from dfm_train.data.dataset import load_dataset
from dfm_train.flow.unroll import initial_step_state
from dfm_train.networks.model import DfmModel
from dfm_train.stages.discriminative import DiscriminativeStage
from dfm_train.stages.velocity import VelocityStage
from support.commands import run
from support.signals import in_chunks, noisy_speech

SMALL = """
[signal]
hop_ms = 8
hops_per_window = 4
band_edges = [64]
compression = 0.5
[flow]
sigma = 0.487
steps = 2
[network]
encoder = "dccrn"
dccrn_channels = [4, 8]
full_band_width = 16
velocity = "ncsnpp"
ncsnpp_channels = [8, 8]
condition_width = 16
[data]
validation_scenes = 8
segment_seconds = 0.4
rooms = 1
[discriminative]
steps = {discriminative}
batch = 4
learning_rate = 0.01
warmup_steps = 5
ema = 0.9
validate_every = 5000
[velocity]
points = "paper"
steps = {velocity}
batch = 2
learning_rate = 0.01
warmup_steps = 2
ema = 0.9
[difficulty]
steps = 0
"""


def small_config(folder, **steps):
    (folder / "config.toml").write_text(SMALL.format(**steps))
    return str(folder / "config.toml")


def changed(config, **sections):
    table = config.model_dump()
    return Config.model_validate(table | {name: table[name] | keys for name, keys in sections.items()})


def unsettled(config):
    """Random weights throughout, since layers that start at zero would hide the rest."""
    torch.manual_seed(0)
    model = DfmModel(config)
    for parameter in model.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.3 / parameter.shape[-1] ** 0.5)
    return model.eval()


def assert_streams_exactly(folder, seconds, **options):
    noisy = noisy_speech(seconds=seconds)[0]
    whole = enhance(noisy, 16000, model=folder, **options)
    assert np.abs(whole - noisy).max() > 0.01
    streamed = in_chunks(Enhancer(16000, model=folder, **options), noisy, [128, 37, 1500])
    np.testing.assert_allclose(streamed, whole, atol=1e-3 * np.abs(whole).max())
    return noisy, whole


def test_the_paper_config_has_the_papers_sizes():
    with torch.device("meta"):
        model = DfmModel(load_config("paper"))
    millions = [sum(part.numel() for part in net.parameters()) / 1e6 for net in (model.encoder, model.velocity)]
    assert millions == pytest.approx([2.6, 63], rel=0.03)


@pytest.mark.parametrize("conditioning", ["state", "time", "both", "none"])
@torch.no_grad()
def test_the_velocity_net_hears_only_its_conditions_and_no_later_frame(tmp_path, conditioning):
    config = load_config(small_config(tmp_path, discriminative=0, velocity=0))
    model = unsettled(changed(config, network={"conditioning": conditioning}))
    x, x0, other = torch.randn(3, 2, 9, 2, 64)

    def estimate(x=x, encoded=x, zeta=0.2):
        z, _ = model.encoder(encoded, model.encoder.initial_state(2))
        return model.velocity(x, x0, torch.full((2, 9, 1), zeta), z, z, model.velocity.initial_state(2))[0]

    assert (not estimate(encoded=other).equal(estimate())) == (conditioning in ("state", "both"))
    assert (not estimate(zeta=0.7).equal(estimate())) == (conditioning in ("time", "both"))
    spliced = torch.cat([x[:, :5], other[:, 5:]], 1)
    torch.testing.assert_close(estimate(spliced, spliced)[:, :5], estimate()[:, :5])


def test_plain_flow_matching_with_the_midpoint_solver_exports_and_streams_exactly(tmp_path):
    config = changed(
        load_config(small_config(tmp_path, discriminative=0, velocity=0)),
        flow={"starts_from": "zero", "sigma": 1, "sigma_min": 1e-4, "solver": "midpoint"},
        network={"conditioning": "both", "predicts": "velocity", "ncsnpp_channels": [4]},
    )
    assert export(Checkpoint(config, {"weights": unsettled(config).state_dict()}), tmp_path / "model") < 1e-3
    noisy, whole = assert_streams_exactly(tmp_path / "model", 0.8)
    pool = StreamPool(16000, 3, model=tmp_path / "model")
    pool.process({"early": noisy[:640]})
    pooled = pool.process({"early": noisy, "late": noisy, "other": noisy[::-1]})["late"][pool.latency_samples :]
    np.testing.assert_allclose(pooled, whole[: len(pooled)], atol=1e-3 * np.abs(whole).max())


@torch.no_grad()
def objectives(checkpoint, batch):
    model, config, states = checkpoint.model(), checkpoint.config, [initial_step_state(checkpoint.model(), 48)]
    stages = (DiscriminativeStage(model, config), VelocityStage(model, config))
    return np.array([stage(batch, states, np.random.default_rng(0))[0] for stage in stages])


@pytest.mark.slow
def test_both_narrow_networks_learn(corpus, tmp_path):
    for steps in (1, 200):
        config = small_config(tmp_path, discriminative=steps, velocity=min(steps, 60))
        assert train([config, *corpus, "-o", str(tmp_path / str(steps))]) == 0
    speech, noise, cache = map(Path, corpus[1::2])
    mixer = load_dataset(load_config(config), [speech], [noise], cache).training
    new_scenes = mix_batch(mixer, np.random.default_rng(1), 48)
    before, after = (objectives(load_checkpoint(tmp_path / steps), new_scenes) for steps in ("1", "200"))
    assert np.all(after < 0.9 * before), (before, after)


def test_the_comparison_trains_eight_runs_alike_on_one_encoder(corpus, tmp_path, capsys):
    arguments = [small_config(tmp_path, discriminative=2, velocity=2), *corpus, "-o", str(tmp_path), "--compare"]
    assert train(arguments) == 0
    table = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[1] for row in table[2:]] == ["CFM", "ARF", "CFM+DL", "DFM"] * 2
    assert 0 < float(table[2][3]) <= 1
    scores = json.loads((tmp_path / "arf-data" / "velocity-scores.json").read_text())
    assert float(table[7][4]) == pytest.approx(np.mean(scores["si_sdr_at_2"]), abs=0.006)
    runs = [load_checkpoint(folder) for folder in tmp_path.glob("*-*")]
    assert len({(each.config.network.conditioning, each.config.network.predicts) for each in runs}) == 8
    assert len({each.groups["weights"]["encoder.project.weight"].sum().item() for each in runs}) == 1


def test_a_comparison_needs_the_papers_backbone(corpus, tmp_path, capsys):
    assert train(["tiny", *corpus, "-o", str(tmp_path), "--compare"]) == 1
    assert "ncsnpp" in capsys.readouterr().err


@pytest.mark.slow
def test_the_full_size_exports_streams_exactly_and_runs_in_the_benchmark(tmp_path):
    config = load_config("paper")
    export(Checkpoint(config, {"weights": unsettled(config).state_dict()}), tmp_path / "model")
    assert_streams_exactly(tmp_path / "model", 0.5, steps=2)
    options = ["--rate", 16000, "--steps", 1, "--seconds", 0.5, "--json", tmp_path / "times.json"]
    result = run("dfm-bench", "--model", tmp_path / "model", *options)
    print(result.stdout)
    assert json.loads((tmp_path / "times.json").read_text())["results"][0]["blocks"] == 62
