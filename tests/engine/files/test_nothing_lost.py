import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dfm_stream.cli.enhance import main
from support.commands import command, run
from support.signals import noisy_speech
from support.sound_server import wait_for

NOISY = noisy_speech(seconds=1)[0]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, audio=NOISY, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate)
    return path


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_folder_keeps_its_paths_and_one_bad_file_is_named(tmp_path, capsys):
    for name in ("a.wav", "deep/er/[b] ü.FLAC", "http:c.wav"):
        write(tmp_path / "in" / name)
    for name in ("bad.wav", "notes.txt", "._a.wav"):
        (tmp_path / "in" / name).write_text("not audio")
    assert main(["in", "-o", "out"]) == 1
    assert files(tmp_path / "out") == ["a.wav", "deep/er/[b] ü.FLAC", "http:c.wav"]
    assert capsys.readouterr().err.count("bad.wav") == 1


def test_an_output_folder_inside_the_input_is_not_enhanced_again(tmp_path):
    write(tmp_path / "a.wav")
    for _ in range(2):
        assert main([".", "-o", "clean", "--overwrite"]) == 0
    assert files(tmp_path) == ["a.wav", "clean/a.wav"]


@pytest.mark.parametrize("output", ["a.wav", "b.wav", "."])
def test_nothing_is_replaced_without_overwrite(tmp_path, output, capsys):
    content = write(tmp_path / "a.wav").read_bytes()
    target = write(tmp_path / output.replace(".", "a.wav", output == "."))
    assert main(["a.wav", "-o", output]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert target.read_bytes() == content
    assert main(["a.wav", "-o", output, "--overwrite"]) == 0
    assert target.read_bytes() != content
    assert soundfile.info(target).frames == len(NOISY)


def test_a_replaced_private_file_stays_private(tmp_path):
    write(tmp_path / "a.wav").chmod(0o600)
    assert main(["a.wav", "-o", "a.wav", "--overwrite"]) == 0
    assert (tmp_path / "a.wav").stat().st_mode & 0o777 == 0o600


def test_files_done_side_by_side_do_not_mix(tmp_path):
    names = [f"{'long name ' * 20}{length}.wav" for length in range(15000, 15006)]
    for name in names:
        write(tmp_path / "in" / name, NOISY[: int(name[-9:-4])])
    assert main(["in", "-o", "out", "--jobs", "3"]) == 0
    assert [soundfile.info(tmp_path / "out" / name).frames for name in names] == list(range(15000, 15006))


def test_one_jobs_output_never_replaces_anothers_input(tmp_path, capsys):
    for name in ("in/a.wav", "in/in/a.wav"):
        write(tmp_path / name)
    assert main(["in", "-o", ".", "--overwrite"]) == 1
    assert "also an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.wav -o out.wav", "does not exist"),
        ("a.wav -o out.xyz", "must end in"),
        ("a.wav sub/a.wav -o out", "both"),
        ("sub -o out.wav", "must be a folder"),
        ("fast.wav -o out.wav", "192000"),
        ("wide.wav -o out.wav", "32"),
        ("nothing.wav -o out.wav", "cannot read"),
        ("playlist.mp3 -o out.wav", "cannot read"),
        ("a.wav -o out.wav --steps 99", "steps"),
        ("a.wav -o out.wav --rate 8000", "pipe"),
        ("- -o -", "--rate"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(tmp_path, arguments, message, capsys):
    for name in ("a.wav", "sub/a.wav"):
        write(tmp_path / name)
    write(tmp_path / "fast.wav", rate=384000)
    write(tmp_path / "wide.wav", np.zeros((100, 33)))
    (tmp_path / "nothing.wav").touch()
    (tmp_path / "playlist.mp3").write_text("ffconcat version 1.0\nfile a.wav\n")
    before = files(tmp_path)
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err
    assert files(tmp_path) == before


@pytest.mark.parametrize("length", [0, 1, 159, 161])
def test_very_short_files_keep_their_length(tmp_path, length):
    write(tmp_path / "a.wav", NOISY[:length])
    assert main(["a.wav", "-o", "b.wav", "--plot", "b.png"]) == 0
    assert soundfile.info("b.wav").frames == length
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
def test_a_full_disk_leaves_the_old_output_and_no_scraps(tmp_path, suffix):
    write(tmp_path / "a.wav", np.tile(NOISY, 20))
    (tmp_path / f"b.{suffix}").write_text("old")
    assert main(["a.wav", "-o", f"whole.{suffix}"]) == 0
    room = (tmp_path / f"whole.{suffix}").stat().st_size - 1000

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = run("dfm-enhance", "a.wav", "-o", f"b.{suffix}", "--overwrite", preexec_fn=limit_files)
    assert (result.returncode, "cannot write" in result.stderr) == (1, True)
    assert (tmp_path / f"b.{suffix}").read_text() == "old"
    assert files(tmp_path) == ["a.wav", f"b.{suffix}", f"whole.{suffix}"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("thread", ["main", "another"])
def test_an_interruption_leaves_no_half_written_file(tmp_path, stop, thread):
    write(tmp_path / "a.wav", np.tile(NOISY, 900))
    process = subprocess.Popen(command("dfm-enhance", "a.wav", "-o", "b.wav"), stderr=subprocess.PIPE)
    wait_for(lambda: len(files(tmp_path)) == 2, "writing to start")
    # Any thread may be handed a signal. Linux picks the one that is named.
    others = {int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()} - {process.pid}
    os.kill(process.pid if thread == "main" else max(others), stop)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
    assert files(tmp_path) == ["a.wav"]


@pytest.mark.slow
def test_memory_stays_flat_over_two_hours(tmp_path):
    peaks = []
    for seconds in (60, 7200):
        with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
            for _ in range(seconds):
                file.write(NOISY)
        process = subprocess.Popen(command("dfm-enhance", "a.wav", "-o", "b.flac", "--overwrite", "--steps", 1))
        _, status, usage = os.wait4(process.pid, 0)
        assert (status, soundfile.info("b.flac").duration) == (0, seconds)
        peaks.append(usage.ru_maxrss)
    assert peaks[1] < peaks[0] * 1.1
