"""Each GPU back end against the CPU; and what users without a usable GPU are told."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from dfm_stream import DfmError, Enhancer, StreamPool, enhance
from dfm_stream.backends.cuda_driver import require_gpu
from dfm_stream.backends.tensorrt_engines import import_tensorrt
from dfm_stream.devices import BACKENDS
from support.commands import run
from support.signals import decibels, in_chunks, noisy_speech


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "tensorrt":
        try:
            import_tensorrt()
        except DfmError as error:
            pytest.skip(str(error))
        if "rtx" in import_tensorrt().__name__ and is_hopper():
            pytest.skip("TensorRT-RTX does not support this GPU")
    return request.param


def is_hopper():
    major, compute_capability_major = ctypes.c_int(), 75
    require_gpu(0).cuDeviceGetAttribute(ctypes.byref(major), compute_capability_major, 0)
    return major.value == 9


@pytest.mark.gpu
@pytest.mark.parametrize("steps", [1, 5, "auto"])
@pytest.mark.parametrize("sizes", [[480], [100, 20000, 4000]])
def test_the_gpu_matches_the_cpu_twice_over(eager_model, backend, steps, sizes):
    noisy, options = noisy_speech(48000, snr_db=0)[0], {"steps": steps, "model": eager_model}
    expected, enhancer = enhance(noisy, 48000, **options), Enhancer(48000, device="cuda", backend=backend, **options)
    for _ in range(2):
        assert decibels(in_chunks(enhancer, noisy, sizes) - expected) < decibels(expected) - 40


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [[480], [20000]])
def test_half_precision_on_the_gpu_matches_single_on_the_cpu(half_model, backend, sizes):
    noisy = noisy_speech(48000, snr_db=0)[0]
    expected, enhancer = enhance(noisy, 48000), Enhancer(48000, device="cuda", backend=backend, model=half_model)
    assert decibels(in_chunks(enhancer, noisy, sizes) - expected) < decibels(expected) - 40


@pytest.mark.gpu
def test_channels_do_not_share_state_on_the_gpu(backend):
    noisy = np.stack([noisy_speech(voice=voice)[0] for voice in ("man", "woman")], axis=1)
    expected = enhance(noisy, 16000)
    assert decibels(enhance(noisy, 16000, device="cuda", backend=backend) - expected) < decibels(expected) - 40


@pytest.mark.gpu
def test_a_pool_on_the_gpu_matches_the_cpu(backend):
    chunks = dict(enumerate(np.split(noisy_speech(seconds=4.4)[0], 44)))
    expected, result = (
        np.stack(list(StreamPool(16000, steps=3, **options).process(chunks).values()))
        for options in ({}, {"device": "cuda", "backend": backend})
    )
    assert decibels(result - expected) < decibels(expected) - 40


@pytest.mark.gpu
def test_a_gpu_that_is_not_there_is_named(backend):
    with pytest.raises(DfmError, match="no cuda:99"):
        Enhancer(48000, device="cuda:99", backend=backend)


@pytest.mark.parametrize("name", BACKENDS)
def test_without_a_gpu_cuda_stops_with_the_cause_and_the_fix(no_gpu, name):
    result = run("dfm-stream", "--device", "cuda", "--backend", name)
    assert result.returncode == 1
    assert "NVIDIA driver" in result.stderr
    assert "--device cpu" in result.stderr


@pytest.mark.slow
def test_a_cpu_onnxruntime_over_the_gpu_one_is_named(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "-t", tmp_path, "onnxruntime"], check=True)
    result = run("dfm-stream", "--device", "cuda", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 1
    assert "installed over onnxruntime-gpu" in result.stderr
