import itertools
import json

import numpy as np
import pytest
import soundfile

from dfm_train.evaluation.cli import main
from dfm_train.evaluation.measures import high_band_si_sdr, si_sdr
from support.signals import clip, noisy_speech

HINDERS_WHISPER = pytest.mark.xfail(strict=True, reason="known weakness: in noise, Whisper prefers the raw audio")


@pytest.fixture
def folders(tmp_path):
    for voice in ("man", "woman"):
        for kind, audio in zip(("noisy", "clean"), noisy_speech(seconds=4.6, voice=voice), strict=True):
            (tmp_path / kind).mkdir(exist_ok=True)
            soundfile.write(tmp_path / kind / f"{voice}.{'wav' if kind == 'noisy' else 'flac'}", audio, 16000)
    return tmp_path


def test_si_sdr_ignores_gain():
    clean, noise = np.sin(np.arange(8000) * np.pi / 4), np.cos(np.arange(8000) * np.pi / 4)
    assert si_sdr(clean, 7 * (clean + 0.1 * noise)) == pytest.approx(20)


def test_the_high_band_measure_hears_only_above_8_khz():
    low, high, whine = (np.sin(2 * np.pi * hz * np.arange(48000) / 48000) for hz in (500, 9000, 12000))
    assert high_band_si_sdr(low + high, high + 0.1 * whine, 48000) == pytest.approx(20)
    assert np.isnan(high_band_si_sdr(low, low + whine, 48000))


@pytest.mark.slow
@pytest.mark.parametrize("snr_db", [80, pytest.param(5, marks=HINDERS_WHISPER)])
def test_whisper_understands_enhanced_speech_no_worse(tmp_path, snr_db):
    for voice, noise in itertools.product(("man", "woman"), ("sauna", "printer")):
        pair = noisy_speech(seconds=len(clip(voice)) / 16000, snr_db=snr_db, voice=voice, noise=noise)
        for kind, audio in zip(("noisy", "clean"), pair, strict=True):
            (tmp_path / kind).mkdir(exist_ok=True)
            soundfile.write(tmp_path / kind / f"{voice}-{noise}.wav", audio, 16000)
    options = ["--baseline", "--no-dnsmos", "--whisper", "en", "--json", tmp_path / "scores.json"]
    assert main(list(map(str, [tmp_path / "clean", tmp_path / "noisy", *options]))) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["enhanced"]["word_errors"]["mean"] <= scores["noisy"]["word_errors"]["mean"]


@pytest.mark.slow
def test_words_lost_after_a_pause_count_as_errors():
    from dfm_train.evaluation.transcripts import WordErrors

    opening = np.pad(clip("man")[-20800:], (0, 16000))
    speech = np.concatenate([opening, clip("woman", seconds=6)])
    assert WordErrors("en")(speech, np.pad(opening, (0, len(speech) - len(opening))), 16000) > 0.5


def test_enhancement_beats_the_baseline_on_every_measure(folders):
    arguments = [folders / "clean", folders / "noisy", "--baseline", "--steps", 2, "--json", folders / "scores.json"]
    assert main(list(map(str, arguments))) == 0
    scores = json.loads((folders / "scores.json").read_text())
    for measure in ("pesq", "estoi", "si_sdr", "dnsmos_ovrl"):
        assert scores["enhanced"][measure]["mean"] > scores["noisy"][measure]["mean"]
        assert scores["enhanced"][measure]["interval"] > 0
    assert scores["noisy"]["si_sdr"]["mean"] == pytest.approx(5, abs=0.2)
    assert scores["enhanced"]["steps"]["mean"] == pytest.approx(2, abs=0.02)


def test_without_references_only_dnsmos_is_given(folders, capsys):
    assert main([str(folders / "noisy")]) == 0
    table = capsys.readouterr().out
    assert "dnsmos_ovrl" in table
    assert "pesq" not in table


def test_an_unpaired_file_is_named(folders, capsys):
    (folders / "clean" / "man.flac").unlink()
    assert main([str(folders / "clean"), str(folders / "noisy")]) == 1
    assert "man.wav has no file" in capsys.readouterr().err
