import json
import shutil

import numpy as np
import pytest

from dfm_stream import DfmError, enhance
from dfm_stream.model_folder import BUNDLED_MODELS
from support.signals import noisy_speech

NOISY = noisy_speech(seconds=0.5)[0]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED_MODELS / "default", tmp_path / "my modèle")


def test_a_copy_with_a_resaved_manifest_gives_the_same_result(folder):
    manifest = folder / "model.json"
    manifest.write_text(manifest.read_text(), encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(enhance(NOISY, 16000, model=folder), enhance(NOISY, 16000))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "upgrade"),
        ({"version": 2, "timed": False, "flow": {"solver": "heun"}}, "euler or midpoint"),
        ({"version": 2, "timed": False, "flow": {"steps": 10**9}}, "steps must be"),
        ({"version": 2, "timed": True, "flow": {}}, "does not match"),
        ({"signal": {}}, "lacks 'band_edges'"),
        ({"signal": {"band_edges": [160, 100]}}, "must rise"),
        ({"latent_width": 7}, "does not match"),
        ({"latent_width": -7}, "out of range"),
        ({"max_steps": 10**9}, "out of range"),
        ({"encoder": None}, "damaged"),
    ],
)
def test_a_wrong_manifest_is_named(folder, change, message):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(DfmError, match=message):
        enhance(NOISY, 16000, model=folder)


@pytest.mark.parametrize("name", ["model.json", "encoder.onnx", "later-step.onnx"])
@pytest.mark.parametrize("kept_bytes", [None, 0, 100])
def test_a_missing_empty_or_truncated_file_is_named(folder, name, kept_bytes):
    if kept_bytes is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes((folder / name).read_bytes()[:kept_bytes])
    with pytest.raises(DfmError, match=r"damaged|no model"):
        enhance(NOISY, 16000, model=folder)
