import importlib.metadata
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import dfm_stream
from support.commands import command, run
from support.signals import decibels, lag
from support.sound_server import wait_for


@pytest.mark.parametrize("name", ["dfm-stream", "dfm-enhance", "dfm-bench", "dfm-train", "dfm-eval", "dfm-export"])
def test_help_and_version_load_nothing_heavy(name, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = run(name, "--help")
    assert result.stdout.startswith(f"usage: {name}")
    assert "argparse" in result.stderr
    assert "numpy" not in result.stderr
    assert run(name, "--version").stdout.split() == ["dfm-stream", importlib.metadata.version("dfm-stream")]


def test_the_engine_never_imports_pytorch():
    script = "import sys, dfm_stream; dfm_stream.enhance([0.1] * 999, 16000); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in modules
    assert not {"torch", "dfm_train"} & set(modules)


def test_the_demo_writes_before_and_after_and_replaces_nothing(tmp_path):
    assert "real-time factor" in run("dfm-stream", "--demo", cwd=tmp_path).stdout
    (before, rate), (after, _) = (soundfile.read(tmp_path / "dfm-demo" / f"{name}.wav") for name in ("before", "after"))
    assert (len(after), lag(before, after)) == (len(before), 0)
    pause = slice(-rate // 3, None)
    assert decibels(after[pause]) < decibels(before[pause]) - 18
    assert decibels(after) > decibels(before) - 4

    (tmp_path / "dfm-demo" / "after.wav").write_text("mine")
    assert run("dfm-stream", "--demo", cwd=tmp_path).returncode == 0
    assert (tmp_path / "dfm-demo" / "after.wav").read_text() == "mine"
    assert (tmp_path / "dfm-demo" / "take-2" / "spectrograms.png").read_bytes().startswith(b"\x89PNG")


def test_the_benchmark_reports_each_rate(tmp_path):
    report = tmp_path / "report.json"
    result = run("dfm-bench", "--rate", 16000, 44100, "--seconds", 1, "--steps", 3, "--block-ms", 20, "--json", report)
    rows = json.loads(report.read_text())["results"]
    assert [(row["rate"], row["blocks_by_steps"], row["latency_ms"]) for row in rows] == [
        (16000, {"3": 50}, 30),
        (44100, {"3": 50}, 30),
    ]
    for row in rows:
        assert 0 < row["p50_ms"] <= row["p99_ms"] <= row["max_ms"]
        assert row["real_time_factor"] * 20 <= row["max_ms"]
        assert f"{row['real_time_factor']:.4f}" in result.stdout
        assert row["start_up_seconds"] > 0.1
        assert 50 < row["peak_memory_mb"] < 2000


def test_the_benchmark_sweeps_steps_and_splits_the_time_into_stages(tmp_path):
    run("dfm-bench", "--steps", 1, 16, "--seconds", 1, "--json", tmp_path / "r.json", "--plot", tmp_path / "r.png")
    one, many = json.loads((tmp_path / "r.json").read_text())["results"]
    assert (one["mean_steps"], many["mean_steps"]) == (1, 16)
    assert many["encoder_ms"] / many["stft_ms"] > 2 * one["encoder_ms"] / one["stft_ms"]
    assert all(one[f"{stage}_ms"] > 0 for stage in ("stft", "encoder", "velocity", "overlap_add", "python"))
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", 1, 99], "steps must be"),
        (["--rate", 48000, 100], "sample rate"),
        (["--streams", 1, 2, "--block-ms", 20], "--streams 1"),
        (["--live", "--steps", 1, 2], "one value"),
        (["--backend", "tensorrt"], "GPU only"),
    ],
)
def test_the_benchmark_refuses_a_wrong_case(arguments, message):
    result = run("dfm-bench", "--seconds", 1800, *arguments)
    assert (result.returncode, message in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("send", "stop"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interrupted_benchmark_stops_quietly_and_leaves_no_process(send, stop):
    arguments = command("dfm-bench", "--seconds", 1800, "--steps", 5)
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, start_new_session=True)

    def case_is_loading():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        cases = [child for child in children if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text()]
        return any("numpy" in Path(f"/proc/{case}/maps").read_text() for case in cases)

    wait_for(case_is_loading, "the case to start")
    send(process.pid, stop)
    try:
        # A process that was left would hold the pipe open.
        assert (process.communicate(timeout=20)[1], process.returncode) == (b"", 130)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def test_unknown_attributes_are_attribute_errors():
    assert not hasattr(dfm_stream, "denoise")


def test_the_benchmark_times_pools(tmp_path):
    run("dfm-bench", "--streams", 1, 4, "--seconds", 0.5, "--steps", 2, "--json", tmp_path / "report.json")
    rows = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [(row["streams"], row["blocks_by_steps"]) for row in rows] == [(1, {"2": 50}), (4, {"2": 200})]
    assert [row["latency_ms"] for row in rows] == [20, 20]
