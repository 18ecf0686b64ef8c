import runpy
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from support.commands import ffmpeg, needs_ffmpeg

gather = runpy.run_path(str(Path(__file__).parents[2] / "corpus" / "gather.py"))["gather"]
RATE = 16000


def tone(hz):
    return 0.3 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE)


def commit_all(folder):
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm audio"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


def gather_row(tmp_path, *row):
    table = tmp_path / "sources.tsv"
    table.write_text("source\trevision\tpaths\tfolder\thigh_pass_hz\n" + "\t".join(row) + "\n")
    gather(table, tmp_path / "downloads", tmp_path / "corpus")


def test_listed_files_are_sorted_by_speaker_once_each_and_without_rumble(tmp_path):
    source = tmp_path / "downloads" / "owner" / "voices"
    source.mkdir(parents=True)
    files = {"ann one": tone(300), "ann two": tone(300), "bob one": tone(400) + tone(10), "unlisted": tone(500)}
    for name, samples in files.items():
        soundfile.write(source / f"{name}.wav", samples, RATE)
    commit_all(source)

    gather_row(tmp_path, "owner/voices", "HEAD", r"(\w+) \w+\.wav", r"speech/\1", "50")

    ann, bob = sorted((tmp_path / "corpus").rglob("*.wav"))
    assert [path.relative_to(tmp_path / "corpus/speech").as_posix() for path in (ann, bob)] == [
        "ann/ann_one.wav",
        "bob/bob_one.wav",
    ]
    assert ann.read_bytes() == (source / "ann one.wav").read_bytes()
    np.testing.assert_allclose(soundfile.read(bob)[0][2000:-2000], tone(400)[2000:-2000], atol=0.003)


@needs_ffmpeg
def test_a_missing_repository_is_cloned_and_its_aac_becomes_flac(tmp_path, monkeypatch):
    source = tmp_path / "server" / "owner" / "streets"
    source.mkdir(parents=True)
    soundfile.write(tmp_path / "horn.wav", tone(440), RATE)
    ffmpeg("-i", tmp_path / "horn.wav", source / "horn.m4a")
    commit_all(source)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{(tmp_path / 'server').as_uri()}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")

    gather_row(tmp_path, "owner/streets", "HEAD", ".*m4a", "noise", "")

    (stored,) = (tmp_path / "corpus" / "noise").iterdir()
    samples, rate = soundfile.read(stored)
    assert (stored.name, rate) == ("horn.flac", RATE)
    np.testing.assert_allclose(samples[2000:14000], tone(440)[2000:14000], atol=0.03)
