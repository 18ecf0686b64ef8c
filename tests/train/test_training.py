import os
import socket
import subprocess

import pytest
import torch

from dfm_export.cli import main as export
from dfm_stream import enhance
from dfm_train.checkpoint import RESUME_FILE, load_checkpoint
from dfm_train.cli import main as train
from dfm_train.config import BUNDLED_CONFIGS
from dfm_train.evaluation.measures import si_sdr
from support.commands import command, run
from support.signals import noisy_speech
from support.sound_server import wait_for

TINY = (BUNDLED_CONFIGS / "tiny.toml").read_text().split("[discriminative]")[0]
DATA = TINY[TINY.index("[data]") :]


def config(folder, steps, start=TINY, velocity=""):
    names = ("discriminative", "difficulty", "velocity")
    stages = "".join(f"[{name}]\nsteps = {steps.get(name, 0)}\nbatch = 2\n" for name in names)
    (folder / "config.toml").write_text(start + stages + velocity)
    return str(folder / "config.toml")


def weights(folder):
    return load_checkpoint(folder).groups["weights"]


def changed_networks(before, after):
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


def test_train_export_and_stream_lowers_the_noise(corpus, tmp_path):
    assert train(["tiny", *corpus, "-o", str(tmp_path / "run")]) == 0
    assert export([str(tmp_path / "run"), "-o", str(tmp_path / "model")]) == 0
    noisy, clean = noisy_speech(seconds=8, snr_db=0, noise="sauna")
    for steps in (1, 5, "auto"):
        assert si_sdr(clean, enhance(noisy, 16000, model=tmp_path / "model", steps=steps)) > si_sdr(clean, noisy) + 3
    history = load_checkpoint(tmp_path / "run").history
    assert [entry["stage"] for entry in history] == ["discriminative", "velocity", "difficulty"]
    assert list((tmp_path / "run" / "curves").glob("events.*"))


def test_a_seed_fixes_the_result(corpus, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        recipe = config(tmp_path, {"discriminative": 3}, f"seed = {seed}\n{TINY}")
        assert train([recipe, *corpus, "-o", str(tmp_path / name)]) == 0
    assert not changed_networks(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert "encoder" in changed_networks(weights(tmp_path / "a"), weights(tmp_path / "c"))


def test_workers_mix_the_data(corpus, tmp_path):
    assert train([config(tmp_path, {"discriminative": 3}), *corpus, "-o", str(tmp_path / "run"), "--workers", "1"]) == 0
    assert load_checkpoint(tmp_path / "run").history[0]["step"] == 3


def test_a_killed_run_resumes(corpus, tmp_path):
    arguments = [*corpus, "-o", str(tmp_path / "run")]
    endless = config(tmp_path, {"discriminative": 100000}, f"checkpoint_seconds = 0\n{TINY}")
    process = subprocess.Popen(command("dfm-train", endless, *arguments), stderr=subprocess.DEVNULL)
    resume = tmp_path / "run" / RESUME_FILE
    try:
        wait_for(lambda: resume.exists() and load_checkpoint(resume).progress["step"] >= 5, "five steps", 120)
    finally:
        process.kill()
        process.wait()
    killed = load_checkpoint(resume)
    steps = killed.progress["step"] + 1
    assert train([config(tmp_path, {"discriminative": steps}), *arguments]) == 0
    resumed = load_checkpoint(resume)
    assert resumed.groups["optimiser"]["decoder.head.bias/step"] == steps
    before, after = (checkpoint.groups["live"]["decoder.head.weight"] for checkpoint in (killed, resumed))
    assert 0 < (after - before).norm() < before.norm()


@pytest.mark.parametrize("points", ["iterates", "path"])
def test_init_takes_the_shipped_weights_and_the_encoder_stays_frozen(corpus, tmp_path, points):
    recipe = config(tmp_path, {"velocity": 2}, DATA, f'points = "{points}"\n')
    assert train([recipe, *corpus, "-o", str(tmp_path / "run"), "--init"]) == 0
    assert changed_networks(weights("default"), weights(tmp_path / "run")) == {"velocity"}
    # The config's default has a velocity block, and the shipped weights have none.
    assert weights(tmp_path / "run")["velocity.blocks.0.time_out.weight"].any()


@pytest.mark.slow
def test_gradients_can_pass_through_the_steps_and_reach_the_encoder(corpus, tmp_path):
    for gradients in ("step", "through", "encoder"):
        recipe = config(tmp_path, {"velocity": 2}, DATA, f'gradients = "{gradients}"\nstep_counts = [2]\n')
        assert train([recipe, *corpus, "-o", str(tmp_path / gradients), "--init"]) == 0
    assert changed_networks(weights(tmp_path / "step"), weights(tmp_path / "through")) == {"velocity"}
    assert changed_networks(weights("default"), weights(tmp_path / "encoder")) == {"velocity", "encoder"}


@pytest.mark.parametrize(
    "predicts", ["isnr", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gsnr", "zeta"))]
)
def test_each_predictor_learns_its_quantity(corpus, tmp_path, predicts):
    stage = f'steps = 180\nbatch = 4\nwarmup_steps = 0\nlearning_rate = 0.01\nema = 0\npredicts = "{predicts}"\n'
    others = "[network]\nvelocity_blocks = 0\n[discriminative]\nsteps = 0\n[velocity]\nsteps = 0\n"
    (tmp_path / "config.toml").write_text(f"{DATA}{others}[difficulty]\n{stage}")
    assert train([str(tmp_path / "config.toml"), *corpus, "-o", str(tmp_path / "run"), "--init"]) == 0
    assert load_checkpoint(tmp_path / "run").history[-1]["validation"]["correlation"] > 0.5


def test_other_weights_are_neither_misused_nor_replaced(corpus, tmp_path, capsys):
    assert train(["tiny", *corpus, "-o", str(tmp_path), "--init"]) == 1
    assert "must match" in capsys.readouterr().err
    load_checkpoint("default").save(tmp_path / "weights.safetensors")
    assert train(["tiny", *corpus, "-o", str(tmp_path)]) == 1
    assert "another folder" in capsys.readouterr().err
    assert train(["telephone", *corpus, "-o", str(tmp_path / "new")]) == 1
    assert "--init" in capsys.readouterr().err


def test_two_processes_train_under_torchrun(corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    recipe = config(tmp_path, {"discriminative": 3, "velocity": 3, "difficulty": 3})
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port, "-m", "dfm_train"]
    result = run(
        "torchrun", *launch, recipe, *corpus, "-o", tmp_path / "run", env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert result.returncode == 0, result.stderr
    seconds = [entry["audio_hours"] * 3600 for entry in load_checkpoint(tmp_path / "run").history]
    assert seconds == pytest.approx([2 * 3 * 2] * 3)


@pytest.mark.gpu
@pytest.mark.parametrize("compiles", ["false", "true"])
def test_all_stages_train_on_cuda(corpus, tmp_path, compiles):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    config = tmp_path / "config.toml"
    config.write_text(f"compile = {compiles}\n{(BUNDLED_CONFIGS / 'tiny.toml').read_text()}")
    assert train([str(config), *corpus, "-o", str(tmp_path), "--device", "cuda", "--workers", "2"]) == 0
    assert load_checkpoint(tmp_path).history[0]["validation"]["si_sdr"] > 5
