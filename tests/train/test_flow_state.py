import json

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from dfm_train.evaluation.cli import main
from dfm_train.evaluation.distances import maximum_mean_discrepancy, neighbour_distance, sliced_wasserstein
from dfm_train.flow.snr import normalised_snr, overall_snr
from support.signals import noisy_speech

POINTS = torch.randn(2, 600, 16, generator=torch.Generator().manual_seed(0))


def test_a_shift_has_its_known_sliced_wasserstein_distance():
    assert sliced_wasserstein(POINTS[0] + 3, POINTS[0]) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("distance", [sliced_wasserstein, neighbour_distance, maximum_mean_discrepancy])
def test_distances_grow_as_the_sets_part(distance):
    assert np.all(np.diff([distance(POINTS[0] + shift, POINTS[1]) for shift in (0, 0.5, 2)]) > 0)


@given(st.lists(st.tuples(st.floats(0.2, 100), st.floats(0.001, 1)), min_size=1))
def test_frame_snrs_pool_to_the_utterances(powers):
    speech, noise = torch.tensor(powers, dtype=torch.float64).T
    pooled = overall_snr(normalised_snr(speech, noise), speech + noise)
    assert pooled == pytest.approx(normalised_snr(speech.sum(), noise.sum()))


def test_the_shipped_flow_state_nears_clean_speech_with_snr_and_with_steps(tmp_path):
    for voice, snr_db in (("man", 0), ("woman", 10)):
        for kind, audio in zip(("noisy", "clean"), noisy_speech(16000, 3, snr_db, voice, "sauna"), strict=True):
            (tmp_path / kind).mkdir(exist_ok=True)
            soundfile.write(tmp_path / kind / f"{voice}.wav", audio, 16000)
    outputs = ["--flow-state", tmp_path / "state.png", "--json", tmp_path / "state.json"]
    assert main(list(map(str, [tmp_path / "clean", tmp_path / "noisy", *outputs]))) == 0
    report = json.loads((tmp_path / "state.json").read_text())
    for distances in (report["snr"]["mmd"], *report["steps"].values()):
        assert np.corrcoef(distances, range(len(distances)))[0, 1] < -0.7
    assert report["snr"]["knn"][-1] == pytest.approx(1, abs=0.02)
    assert report["predictors"][0]["pearson"] > 0.85
    assert (tmp_path / "state.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--flow-state", "a.pdf"], ".png"),
        (["--checkpoint", "x"], "--model"),
        (["--flow-state=a.png", "--model=x"], "no"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message, capsys):
    assert main(["clean", "noisy", *options]) == 1
    assert message in capsys.readouterr().err
