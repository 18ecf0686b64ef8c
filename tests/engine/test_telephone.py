"""The shipped telephone model: noisy 8 kHz speech in, clean 16 kHz speech out, through every interface."""

import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from dfm_stream import Enhancer, StreamPool, enhance
from dfm_stream.cli.enhance import main
from dfm_train.data.damage import decimate
from dfm_train.evaluation.measures import log_spectral_distance, si_sdr
from support.commands import command
from support.signals import clip, decibels, lag, noisy_speech

WIDE, CLEAN = noisy_speech(seconds=4, snr_db=10, noise="sauna")
CALL = decimate(WIDE, 2)


@pytest.fixture(scope="module")
def expanded():
    return enhance(CALL, 8000, model="telephone")


def band_db(samples, low_hz, high_hz, rate=16000):
    hz = np.fft.rfftfreq(len(samples), 1 / rate)
    return decibels(np.abs(np.fft.rfft(samples * np.hanning(len(samples))))[(low_hz < hz) & (hz < high_hz)])


@pytest.mark.parametrize("voice", ["man", "woman"])
def test_it_removes_noise_and_restores_the_missing_band(voice):
    noisy, clean = noisy_speech(seconds=8, snr_db=5, voice=voice, noise="sauna")
    result = enhance(decimate(noisy, 2), 8000, model="telephone")
    denoised = soxr.resample(enhance(decimate(noisy, 2), 8000), 8000, 16000)
    assert si_sdr(clean, result) > si_sdr(clean, noisy) + 4
    assert log_spectral_distance(clean, result, 16000) < 0.6 * log_spectral_distance(clean, denoised, 16000)
    # It errs on the quiet side, most of all for a bright voice.
    assert -20 < band_db(result, 4200, 7000) - band_db(clean, 4200, 7000) < 3


@pytest.mark.parametrize(("rate", "output_rate"), [(8000, 16000), (11025, 22050), (16000, 16000), (48000, 48000)])
@pytest.mark.parametrize("whole_blocks", [False, True])
def test_the_output_has_the_inputs_duration_and_the_stated_delay(rate, output_rate, whole_blocks):
    enhancer = Enhancer(rate, model="telephone", whole_blocks=whole_blocks)
    audio = soxr.resample(CALL, 8000, rate)[: 150 * enhancer.block_samples]
    result = enhancer.process(audio)
    assert (enhancer.output_rate, len(result) * rate, enhancer.steps_used) == (output_rate, len(audio) * output_rate, 2)
    assert lag(soxr.resample(audio, rate, output_rate), result) == enhancer.latency_samples <= 0.02 * output_rate
    assert len(enhancer.flush()) == enhancer.latency_samples


@settings(max_examples=6)
@given(st.lists(st.integers(1, 3000), min_size=1, max_size=4).filter(lambda sizes: sum(sizes) > 100))
def test_the_result_does_not_depend_on_the_chunks_or_on_an_earlier_stream(expanded, sizes):
    enhancer = Enhancer(8000, model="telephone")
    enhancer.process_whole(CALL[:1000])
    cuts = np.cumsum(np.resize(sizes, len(CALL)))
    pieces = [enhancer.process(chunk) for chunk in np.split(CALL, cuts[cuts < len(CALL)])]
    streamed = np.concatenate([*pieces, enhancer.flush()])[enhancer.latency_samples :]
    np.testing.assert_allclose(streamed, expanded, atol=1e-4)


def test_a_pooled_stream_gets_the_same_samples(expanded):
    pool = StreamPool(8000, 3, model="telephone")
    pool.process({"early": CALL[:800]})
    result = np.concatenate([pool.process({"early": CALL[:800], "late": CALL})["late"], pool.flush("late")])
    assert pool.output_rate == 16000
    np.testing.assert_allclose(result[pool.latency_samples :], expanded, atol=1e-4)


def test_noise_alone_is_30_db_quieter():
    noise = clip("sauna", 8000, seconds=4)
    assert decibels(enhance(noise, 8000, model="telephone")[16000:]) < decibels(noise[8000:]) - 30


@pytest.mark.parametrize("floor", [0, 1e-14])
def test_nothing_is_made_up_in_silence(floor):
    quiet = np.random.default_rng(0).standard_normal(8000) * floor
    assert np.abs(enhance(np.concatenate([CALL, quiet]), 8000, model="telephone")[-15000:]).max() <= 1e6 * floor


def test_int16_stereo_keeps_its_type_and_scale(expanded):
    result = enhance(np.round(np.stack([CALL, 0 * CALL], 1) * 32768).astype(np.int16), 8000, model="telephone")
    assert (result.dtype, result.shape) == (np.int16, (2 * len(CALL), 2))
    assert decibels(result[:, 0] / 32768 - expanded) < decibels(expanded) - 30


def test_a_bypass_only_raises_the_rate():
    result = enhance(CALL, 8000, model="telephone", max_attenuation_db=0)
    assert si_sdr(soxr.resample(CALL, 8000, 16000), result) > 30


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "mp3"])
def test_a_recorded_call_is_written_at_16_khz(tmp_path, expanded, ending):
    soundfile.write(tmp_path / "call.wav", CALL, 8000, "ULAW")
    output, plot = tmp_path / f"wide.{ending}", tmp_path / "plot.png"
    assert main(list(map(str, [tmp_path / "call.wav", "-o", output, "--model", "telephone", "--plot", plot]))) == 0
    result, rate = soundfile.read(output)
    assert (rate, len(result)) == (16000, len(expanded))
    assert si_sdr(expanded, result) > 15


def test_a_pipe_gives_twice_the_samples(expanded):
    arguments = command("dfm-enhance", "-", "-o", "-", "--rate", 8000, "--format", "f32le", "--model", "telephone")
    output = subprocess.run(arguments, input=CALL.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    np.testing.assert_allclose(np.frombuffer(output, np.float32), expanded, atol=1e-4)
