import runpy
import subprocess
from pathlib import Path

import numpy as np
import soundfile

gather = runpy.run_path(str(Path(__file__).parents[2] / "corpus" / "gather.py"))["gather"]
RATE = 16000


def tone(hz):
    return 0.3 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE)


def test_listed_files_are_sorted_by_speaker_once_each_and_without_rumble(tmp_path):
    source = tmp_path / "downloads" / "owner" / "voices"
    source.mkdir(parents=True)
    files = {"ann one": tone(300), "ann two": tone(300), "bob one": tone(400) + tone(10), "unlisted": tone(500)}
    for name, samples in files.items():
        soundfile.write(source / f"{name}.wav", samples, RATE)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm audio"):
        subprocess.run(["git", *command.split()], cwd=source, check=True)
    table = tmp_path / "sources.tsv"
    table.write_text(
        "source\trevision\tpaths\tfolder\thigh_pass_hz\nowner/voices\tHEAD\t(\\w+) \\w+\\.wav\tspeech/\\1\t50\n"
    )

    gather(table, tmp_path / "downloads", tmp_path / "corpus")

    ann, bob = sorted((tmp_path / "corpus").rglob("*.wav"))
    assert [path.relative_to(tmp_path / "corpus/speech").as_posix() for path in (ann, bob)] == [
        "ann/ann_one.wav",
        "bob/bob_one.wav",
    ]
    assert ann.read_bytes() == (source / "ann one.wav").read_bytes()
    np.testing.assert_allclose(soundfile.read(bob)[0][2000:-2000], tone(400)[2000:-2000], atol=0.003)
