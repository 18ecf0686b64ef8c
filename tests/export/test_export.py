import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from dfm_export import exporter
from dfm_export.cli import main
from dfm_export.graphs import pack
from dfm_export.parity import largest_difference, probe_frames
from dfm_stream import DfmError, Enhancer, enhance
from dfm_stream.backends.tensorrt_engines import import_tensorrt
from dfm_stream.model_folder import BUNDLED_MODELS, load_model
from dfm_train.checkpoint import load_checkpoint
from support.signals import decibels, in_chunks, noisy_speech


@pytest.fixture
def checkpoint():
    return load_checkpoint("default")


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("default", 3), pytest.param("default", 60, marks=pytest.mark.slow), ("telephone", 3)],
)
def test_the_shipped_onnx_matches_the_shipped_weights_over_varying_steps(name, seconds):
    exported = load_model(name)
    assert largest_difference(exported, load_checkpoint(name).model(), probe_frames(exported.signal, seconds)) < 1e-3


@pytest.mark.parametrize(("streams", "frames"), [(1, 1), (4, 13)])
@torch.no_grad()
def test_the_graphs_take_any_number_of_streams_and_frames(checkpoint, streams, frames):
    model, exported = checkpoint.model(), load_model("default")
    torch.manual_seed(0)
    x, x0 = torch.randn(2, streams, frames, 2, exported.signal.frame_width)

    def check(graph, inputs, state, expected):
        feed = inputs | {f"state_{i}": part for i, part in enumerate(state)}
        session = onnxruntime.InferenceSession(graph.onnx, providers=["CPUExecutionProvider"])
        for result, wanted in zip(session.run(None, {k: v.numpy() for k, v in feed.items()}), expected, strict=True):
            np.testing.assert_allclose(result, wanted, atol=1e-3, rtol=1e-3)

    carry, state = model.encoder(x0, model.encoder.initial_state(streams))
    z, new_state = model.encoder(x, state)
    check(exported.encoder, {"x": x}, state, [pack(z), torch.cat(model.difficulty.assess(z), 2), *new_state])
    state = [torch.randn_like(part) / 4 for part in model.velocity.initial_state(streams)]
    estimate, new_carry, new_state = model.velocity(x, x0, None, z, carry, tuple(state))
    inputs = {"x": x, "x0": x0, "z": pack(z), "carry": pack(carry)}
    check(exported.velocity, inputs, state, [estimate, pack(new_carry), *new_state])


@pytest.mark.parametrize("error", [0.05, np.nan])
def test_a_mismatch_is_refused_and_nothing_is_written(checkpoint, tmp_path, monkeypatch, error):
    monkeypatch.setattr(exporter, "to_onnx", lambda *_: load_model("default"))
    checkpoint.groups["weights"]["velocity.decoder.head.bias"] += error
    with pytest.raises(DfmError, match="differs from PyTorch"):
        exporter.export(checkpoint, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_half_precision_halves_the_graphs_and_keeps_the_sound(half_model):
    noisy = noisy_speech(seconds=2)[0]
    expected = enhance(noisy, 16000, steps=2)
    result = in_chunks(Enhancer(16000, steps=2, model=half_model), noisy, [160, 6000])
    assert decibels(result - expected) < decibels(expected) - 40
    assert len(load_model(half_model).encoder.onnx) < 0.55 * len(load_model("default").encoder.onnx)


def test_the_first_step_leaves_out_the_work_that_cancels():
    """With z as its carry and x0 as its x, two of the velocity net's layers have nothing to act on."""
    first, later = (
        {tensor.name for tensor in onnx.load_from_string(graph.onnx).graph.initializer}
        for graph in load_model("default").whole_steps
    )
    for layer in ("trust.bias", "merge_patches.bias"):
        assert [any(name.endswith(layer) for name in weights) for weights in (first, later)] == [False, True]


def test_a_model_is_not_replaced_without_overwrite(tmp_path, capsys):
    (tmp_path / "model.json").write_text("mine")
    assert main(["default", "-o", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_the_graphs_name_no_source_files():
    for path in BUNDLED_MODELS.rglob("*.onnx"):
        assert b"dfm_train" not in path.read_bytes()


@pytest.mark.parametrize("half", [False, True])
def test_tensorrt_rtx_builds_and_caches_engines(tmp_path, monkeypatch, half_model, half):
    pytest.importorskip("tensorrt_rtx_libs")
    if "rtx" not in import_tensorrt().__name__:
        pytest.skip("plain TensorRT takes precedence, and needs a GPU to build")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = load_model(half_model if half else "default")
    paths = exporter.build_engines(model, 0)
    built = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.engine")}
    assert sorted(built) == sorted(paths)
    assert len(paths) == 6
    assert all(path.stat().st_size > 50_000 for path in paths)
    assert {path: path.stat().st_mtime_ns for path in exporter.build_engines(model, 0)} == built
    with pytest.raises(DfmError, match="cannot read"):
        exporter.build_engines(dataclasses.replace(model, encoder=dataclasses.replace(model.encoder, onnx=b"junk")), 0)
