import os
import signal

import numpy as np
import pytest
import soundfile
from hypothesis import settings

from dfm_stream.backends.cuda_driver import require_gpu
from dfm_stream.errors import DfmError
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
