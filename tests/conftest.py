import json
import os
import shutil
import signal

import numpy as np
import pytest
import soundfile
from hypothesis import settings

from dfm_stream.backends.cuda_driver import require_gpu
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import BUNDLED_MODELS, MANIFEST, load_model
from support.signals import clip

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
# PyTorch's threads spin while they wait for each other, which is many times slower on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _has_gpu():
    try:
        require_gpu(0)
    except DfmError:
        return False
    return True


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("no NVIDIA GPU")


@pytest.fixture
def no_gpu():
    if _has_gpu():
        pytest.skip("this machine has a GPU")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A tiny corpus, as `dfm-train` arguments."""
    root = tmp_path_factory.mktemp("corpus")
    for kind, names, rate in (("speech", ("man", "woman"), 16000), ("noise", ("printer", "sauna"), 48000)):
        for name in names:
            for index, part in enumerate(np.array_split(clip(name, rate), 3)):
                folder = root / kind / f"{name}-{index}"
                folder.mkdir(parents=True)
                soundfile.write(folder / "take.wav", part, rate)
    return ["--speech", str(root / "speech"), "--noise", str(root / "noise"), "--cache", str(root / "cache")]


@pytest.fixture(scope="session")
def eager_model(tmp_path_factory):
    """The shipped graphs with lower thresholds, so that `auto` takes extra steps on hard blocks."""
    folder = shutil.copytree(BUNDLED_MODELS / "default", tmp_path_factory.mktemp("eager") / "model")
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | {"max_steps": 4, "step_decay": 1e-3}))
    return folder


@pytest.fixture(scope="session")
def half_model(tmp_path_factory):
    from dfm_export.half import to_half

    folder = tmp_path_factory.mktemp("half")
    to_half(load_model("default")).save(folder, [])
    return folder
