"""The stream's contract: chunking, latency and causality."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream import Enhancer, enhance
from support.signals import decibels, in_chunks, lag, noisy_speech

RATES = [8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000, 192000]
enhancer_for = cache(Enhancer)


def with_a_mute(rate):
    noisy = noisy_speech(rate, 1.2, snr_db=0)[0]
    noisy[rate // 2 : rate * 6 // 10] = 0
    return noisy


@pytest.mark.parametrize("size", [1, 441, 480])
def test_fixed_chunks_give_the_whole_files_samples(size):
    noisy = with_a_mute(48000)
    np.testing.assert_allclose(in_chunks(Enhancer(48000), noisy, [size]), enhance(noisy, 48000), atol=1e-5)


@given(
    st.sampled_from(RATES),
    st.lists(st.integers(0, 9000), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) > 50),
    st.sampled_from(["auto", 1, 3]),
    st.sampled_from([10, 30]),
)
def test_any_chunking_gives_the_whole_files_samples(eager_model, rate, sizes, steps, block_ms):
    enhancer, noisy = enhancer_for(rate, steps=steps, block_ms=block_ms, model=eager_model), with_a_mute(rate)
    np.testing.assert_allclose(in_chunks(enhancer, noisy, sizes), enhancer.process_whole(noisy), atol=1e-5)


def test_a_chunk_longer_than_one_pass():
    noisy = noisy_speech(seconds=11)[0]
    np.testing.assert_allclose(in_chunks(Enhancer(16000), noisy, [7001]), enhance(noisy, 16000), atol=1e-5)


@given(st.sampled_from([8000, 22050, 48000]), st.floats(0.3, 0.9), st.sampled_from(["auto", 5]))
def test_nothing_depends_on_input_more_than_20_ms_ahead(eager_model, rate, moment, steps):
    noisy, change = noisy_speech(rate, 1)[0], int(moment * rate)
    changed = np.concatenate([noisy[:change], noisy[change:][::-1] * 10])
    enhancer = enhancer_for(rate, steps=steps, model=eager_model)
    difference = np.abs(enhancer.process_whole(noisy) - enhancer.process_whole(changed))
    assert difference[: change - rate // 50].max() < 1e-6
    assert difference[change:].max() > 1e-3


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("whole_blocks", "most_ms"), [(False, 20), (True, 10)])
def test_the_reported_latency_is_the_real_one(rate, whole_blocks, most_ms):
    enhancer = Enhancer(rate, whole_blocks=whole_blocks)
    noisy = noisy_speech(rate, 2, snr_db=20)[0][: 150 * enhancer.block_samples]
    assert lag(noisy, enhancer.process(noisy)) == enhancer.latency_samples <= most_ms * rate / 1000
    assert len(enhancer.flush()) == enhancer.latency_samples


def test_whole_blocks_give_the_same_samples():
    noisy = noisy_speech(seconds=1.2)[0]
    streamed = in_chunks(Enhancer(16000, whole_blocks=True, block_ms=40), noisy, [640])
    np.testing.assert_allclose(streamed, enhance(noisy, 16000, block_ms=40), atol=1e-5)


@pytest.mark.parametrize("length", [0, 1, 159, 160, 161, 5000])
def test_every_sample_of_any_length_comes_back_in_place(length):
    audio = np.random.default_rng(0).uniform(-1, 1, length).astype(np.float32)
    np.testing.assert_allclose(enhance(audio, 16000, max_attenuation_db=0), audio, atol=1e-5)
    assert enhance(audio, 16000).shape == (length,)


def test_a_word_that_ends_at_the_last_sample_is_whole():
    clean = noisy_speech()[1]
    clean = clean[: 32000 + np.abs(clean[32000:]).argmax()]
    assert decibels(enhance(clean, 16000)[-160:]) == pytest.approx(decibels(clean[-160:]), abs=2)


def test_reset_and_warm_up_start_afresh():
    noisy, enhancer = noisy_speech(seconds=1)[0], Enhancer(16000, steps=2)
    first = enhancer.process(noisy)
    for restart in (enhancer.reset, enhancer.flush, lambda: enhancer.warm_up(16000)):
        restart()
        np.testing.assert_array_equal(enhancer.process(noisy), first)


def test_the_callers_buffers_can_be_reused():
    noisy, enhancer, buffer = noisy_speech(seconds=1)[0], Enhancer(16000), np.empty(100, np.float32)
    pieces = []
    for buffer[:] in noisy.reshape(-1, 100):
        pieces.append(enhancer.process(buffer))
    np.testing.assert_allclose(np.concatenate(pieces), Enhancer(16000).process(noisy), atol=1e-5)


def test_the_attenuation_limit_mixes_in_the_aligned_input():
    noisy, dry = noisy_speech()[0], 10 ** (-12 / 20)
    expected = dry * noisy + (1 - dry) * enhance(noisy, 16000)
    np.testing.assert_allclose(enhance(noisy, 16000, max_attenuation_db=12), expected, atol=1e-5)


def test_steps_are_reported_limited_and_saved_on_silence():
    noisy, enhancer = noisy_speech()[0], Enhancer(16000, steps=4)
    enhancer.process(noisy[:8000])
    assert enhancer.steps_used == 4
    enhancer.step_limit = 2
    enhancer.process(noisy[8000:9000])
    assert enhancer.steps_used == 2
    enhancer.process(np.zeros(1000))
    assert (enhancer.steps_used, enhancer.speech_probability) == (0, 0)
