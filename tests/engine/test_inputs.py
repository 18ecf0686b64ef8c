"""Arrays and options, as callers really pass them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream import DfmError, Enhancer, enhance
from support.signals import decibels, noisy_speech

NOISY = noisy_speech(seconds=1)[0]


@given(st.sampled_from(["float32", "float64", "int16", ">i2"]), st.sampled_from([None, 1, 2, 5]), st.booleans())
def test_any_type_and_layout_comes_back_alike(dtype, channels, strided):
    mono = np.rint(NOISY * 32768)
    audio = (mono if channels is None else np.tile(mono, (channels, 1)).T).astype(dtype)
    result = enhance(np.repeat(audio, 2, axis=0)[::2] if strided else audio, 16000, steps=1)
    assert (result.dtype, result.shape) == (audio.dtype, audio.shape)
    expected = enhance(mono / 32768, 16000, steps=1) * 32768
    assert np.abs(result.reshape(len(mono), -1) - expected[:, None]).max() <= 0.6


def test_channels_are_independent():
    result = enhance(np.stack([np.zeros_like(NOISY), NOISY, -NOISY], axis=1), 16000)
    alone, inverted = enhance(NOISY, 16000), enhance(-NOISY, 16000)
    np.testing.assert_allclose(result, np.stack([np.zeros_like(alone), alone, inverted], axis=1), atol=1e-5)


def test_full_scale_int16_saturates_and_never_wraps():
    clipped = (noisy_speech(snr_db=30)[0] * 600000).clip(-32768, 32767).astype(np.int16)
    exact = enhance(clipped.astype(np.float32), 16000)
    assert np.abs(exact).max() > 32768
    np.testing.assert_allclose(enhance(clipped, 16000), exact.clip(-32768, 32767), atol=0.51)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e38])
def test_one_bad_sample_does_not_poison_the_stream(bad):
    noisy = noisy_speech()[0]
    broken = noisy.copy()
    broken[16000] = bad
    result, expected = enhance(broken, 16000), enhance(noisy, 16000)
    assert np.isfinite(result).all()
    assert decibels((result - expected)[24000:]) < decibels(expected) - 30


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros(9, np.int32), "not int32"),
        (np.zeros((2, 16000)), "transpose"),
        (np.zeros((9, 0)), "0 channels"),
        (np.zeros((2, 2, 2)), "shape"),
        (b"\0\0", "frombuffer"),
        (None, "not object"),
    ],
)
def test_wrong_audio_is_named(audio, message):
    with pytest.raises(DfmError, match=message):
        enhance(audio, 16000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_rate": 7999}, "sample rate"),
        ({"sample_rate": 192001}, "sample rate"),
        ({"sample_rate": NOISY}, "sample rate"),
        ({"steps": 0}, "steps"),
        ({"steps": 1.5}, "steps"),
        ({"block_ms": 15}, "multiple of 10 ms"),
        ({"max_attenuation_db": -6}, "0 dB or more"),
        ({"max_attenuation_db": np.nan}, "0 dB or more"),
        ({"device": "gpu"}, "cpu, cuda"),
        ({"backend": "torch"}, "onnxruntime or tensorrt"),
        ({"backend": "tensorrt"}, "--device cuda"),
        ({"model": "missing"}, "no model"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(DfmError, match=message):
        Enhancer(**{"sample_rate": 16000, **options})


def test_a_refused_chunk_leaves_the_stream_intact():
    enhancer = Enhancer(16000, whole_blocks=True)
    start = enhancer.process(NOISY[:8000])
    for chunk, message in ((NOISY[:100], "multiples of 160"), (np.zeros((160, 2)), "reset")):
        with pytest.raises(DfmError, match=message):
            enhancer.process(chunk)
    expected = Enhancer(16000, whole_blocks=True).process(NOISY)
    np.testing.assert_allclose(np.concatenate([start, enhancer.process(NOISY[8000:])]), expected, atol=1e-5)
