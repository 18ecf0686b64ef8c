"""Training for bandwidth expansion: its scenes, its losses and its scores."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

from dfm_train.checkpoint import RESUME_FILE, load_checkpoint
from dfm_train.cli import main as train
from dfm_train.config import Config, DataConfig, LossConfig, load_config
from dfm_train.data.batches import Batch, encode_scenes
from dfm_train.data.dataset import open_mixers
from dfm_train.evaluation.cli import main as score
from dfm_train.evaluation.measures import log_spectral_distance
from dfm_train.losses import EnhancementLoss
from support.signals import clip, decibels, noisy_speech

TELEPHONE = load_config("telephone")
CLEAN, NOISY = torch.randn(2, 2, 30, 2, 176, generator=torch.Generator().manual_seed(0)) / 2
BATCH = Batch(NOISY, CLEAN, torch.ones(2, 30, 1, 1))
ALIGNED = """
[signal]
heard_bins = 80
[flow]
sigma = 0.1
steps = 2
[data]
validation_scenes = 1
segment_seconds = 0.5
rooms = 1
[loss]
alignment = 0.25
teacher = '{teacher}'
[discriminative]
steps = 0
[velocity]
steps = {steps}
batch = 2
step_counts = [2]
[difficulty]
steps = 0
"""


def losses(weights, *estimates):
    return EnhancementLoss(weights, TELEPHONE.signal)(list(estimates), BATCH)[0]


def test_the_input_lacks_the_band_that_the_target_has_and_is_aligned_with_it(corpus):
    quiet = DataConfig(rooms=1, snr_db=(60, 60), reverb=0, clipping=0, noise_alone=0, narrow_band=0)
    speech, noise, cache = map(Path, corpus[1::2])
    mixer, _ = open_mixers(Config(signal=TELEPHONE.signal, flow=TELEPHONE.flow, data=quiet), [speech], [noise], cache)
    rng = np.random.default_rng(0)
    noisy, clean, _ = (part.numpy() for part in encode_scenes([mixer.mix(rng, 150) for _ in range(48)], mixer.signal))
    assert not noisy[..., 80:].any()
    assert clean[..., 80:140].std() > 0.05
    assert decibels(noisy[..., :60] - clean[..., :60]) < decibels(clean[..., :60]) - 6


def test_the_missing_band_is_judged_by_its_power_and_not_its_phase():
    other_phase, too_quiet = CLEAN.clone(), CLEAN.clone()
    other_phase[..., 68:160] *= -1
    too_quiet[..., 68:160] *= 0.5
    exact, turned, quiet = losses(TELEPHONE.loss, CLEAN, other_phase, too_quiet)
    assert abs(turned - exact) < 0.1 * (quiet - exact)


def test_the_contrastive_loss_pushes_away_from_the_noisy_frames():
    towards, away = (CLEAN + share * (NOISY - CLEAN) for share in (0.2, -0.2))
    change = losses(LossConfig(contrast=0.05), towards, away) - losses(LossConfig(), towards, away)
    assert change[1] < change[0] < 0


def test_alignment_trains_a_projection_that_resumes_and_stays_out_of_the_model(corpus, tmp_path, capsys):
    def run(teacher, steps):
        (tmp_path / "config.toml").write_text(ALIGNED.format(teacher=teacher, steps=steps))
        return train([str(tmp_path / "config.toml"), *corpus, "-o", str(tmp_path / "run"), "--init"])

    assert run(tmp_path, 1) == 1
    assert "loss.teacher" in capsys.readouterr().err
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "conv_dim": [16] * 7}
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes)).save_pretrained(tmp_path / "teacher")
    projections = []
    for steps in (1, 2):
        assert run(tmp_path / "teacher", steps) == 0
        projections.append(load_checkpoint(tmp_path / "run" / RESUME_FILE).groups["aids"]["alignment.project.3.weight"])
    assert 0 < (projections[1] - projections[0]).norm() < 0.1 * projections[0].norm()
    assert not any("project" in name for name in load_checkpoint(tmp_path / "run").groups["weights"])


def test_a_gain_of_20_db_is_a_log_spectral_distance_of_2():
    speech = np.concatenate([np.zeros(16000, np.float32), clip("woman") * 1000])
    assert log_spectral_distance(speech, 10 * speech, 16000) == pytest.approx(2, abs=0.01)


def test_scores_over_a_telephone_line(tmp_path):
    for kind, audio in zip(("noisy", "clean"), noisy_speech(seconds=3, noise="sauna"), strict=True):
        (tmp_path / kind).mkdir()
        soundfile.write(tmp_path / kind / "a.wav", audio[:-1], 16000)
    options = ["--telephone", "--model", "telephone", "--baseline", "--no-dnsmos", "--json", tmp_path / "scores.json"]
    assert score(list(map(str, [tmp_path / "clean", tmp_path / "noisy", *options]))) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["enhanced"]["lsd"]["mean"] < 0.6 * scores["noisy"]["lsd"]["mean"]
    assert scores["enhanced"]["si_sdr"]["mean"] > scores["noisy"]["si_sdr"]["mean"] + 3
