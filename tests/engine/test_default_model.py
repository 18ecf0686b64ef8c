"""The shipped model helps, and does no harm."""

import numpy as np
import pytest
import soxr

from dfm_stream import Enhancer, enhance
from dfm_stream.stft import OverlapAdd, Stft
from dfm_train.data.voices import hold_vowel, whisper
from dfm_train.evaluation.measures import si_sdr, wideband_pesq
from support.signals import clip, decibels, noisy_speech

RATE = 16000
KEEPS_MOTOR_TONES = pytest.mark.xfail(strict=True, reason="known weakness: a 3D printer's motors pass for a voice")


@pytest.mark.parametrize("voice", ["man", "woman"])
@pytest.mark.parametrize("noise", ["sauna", "printer"])
def test_noisy_speech_gets_cleaner(voice, noise):
    noisy, clean = noisy_speech(seconds=8, snr_db=0, voice=voice, noise=noise)
    result = enhance(noisy, RATE)
    assert si_sdr(clean, result) > si_sdr(clean, noisy) + 5
    assert wideband_pesq(clean, result, RATE) > wideband_pesq(clean, noisy, RATE) + 0.15


def test_five_steps_are_no_worse_than_one():
    pairs = [noisy_speech(seconds=8, voice=v, noise=n) for v in ("man", "woman") for n in ("printer", "sauna")]
    one, five = (np.mean([wideband_pesq(c, enhance(x, RATE, steps=n), RATE) for x, c in pairs]) for n in (1, 5))
    assert five > one - 0.01


def test_auto_spends_extra_steps_on_noisy_speech_only(eager_model):
    def steps_on(audio, model=eager_model):
        enhancer, steps = Enhancer(RATE, model=model), []
        enhancer.on_frames = lambda frame_steps, _: steps.extend(frame_steps)
        enhancer.process(audio)
        return np.mean(steps[50:])

    noisy, clean = noisy_speech(snr_db=0)
    assert steps_on(noisy) > 1.05
    assert steps_on(clean) < 1.02
    assert steps_on(noisy - clean) < 1.02
    # They buy almost nothing with the shipped weights.
    assert steps_on(noisy, "default") < 1.01


def test_speech_probability_tells_speech_from_noise():
    def probability(audio):
        enhancer = Enhancer(RATE, block_ms=1000)
        enhancer.process(audio)
        return enhancer.speech_probability

    noisy, clean = noisy_speech()
    assert probability(noisy) > 0.6
    assert probability(noisy - clean) < 0.2


@pytest.mark.parametrize("voice", ["man", "woman"])
def test_clean_speech_is_left_alone(voice):
    clean = clip(voice)
    result = enhance(clean, RATE)
    assert wideband_pesq(clean, result, RATE) >= 4.1
    assert decibels(result) == pytest.approx(decibels(clean), abs=1)


@pytest.mark.parametrize("noise", [pytest.param("printer", marks=KEEPS_MOTOR_TONES), "sauna"])
def test_noise_alone_is_30_db_quieter(noise):
    audio = clip(noise, 48000)
    assert decibels(enhance(audio, 48000)[48000:]) < decibels(audio[48000:]) - 30


def test_the_level_does_not_matter():
    noisy, clean = noisy_speech()
    scores = [si_sdr(clean, enhance(noisy * 10 ** ((level + 26) / 20), RATE)) for level in (-60, -35, -10)]
    assert np.ptp(scores) < 0.05


@pytest.mark.parametrize("floor", [0, 1e-4])
def test_the_first_word_after_a_long_pause_is_kept(floor):
    speech = clip("woman", seconds=2)
    speech = speech[np.flatnonzero(np.abs(speech) > 0.01)[0] :]
    audio = np.concatenate([np.zeros(5 * RATE), speech])
    result = enhance(audio + np.random.default_rng(0).standard_normal(len(audio)) * floor, RATE)
    assert np.abs(result[: 5 * RATE - 320]).max() <= floor * 5
    assert decibels(result[5 * RATE :][:800]) > decibels(speech[:800]) - 3


@pytest.mark.parametrize("event", ["slam", "louder", "quieter"])
def test_recovery_half_a_second_after_a_30_db_event(event):
    noisy, clean = noisy_speech(seconds=7)
    disturbed, end = noisy.copy(), 4 * RATE
    if event == "slam":
        door = clip("door")
        slam = door[np.abs(door).argmax() - 160 :][: RATE // 4]
        disturbed[end - len(slam) : end] += slam * 10 ** ((decibels(clean) + 30 - decibels(slam)) / 20)
    else:
        disturbed[end:] *= 10 ** (1.5 if event == "louder" else -1.5)
    after = slice(end + RATE // 2, end + 5 * RATE // 2)
    undisturbed, recovered = (si_sdr(clean[after], enhance(audio, RATE)[after]) for audio in (noisy, disturbed))
    assert recovered > undisturbed - 1.5


def test_gusts_below_the_voice_are_removed():
    clean, rng = clip("woman", seconds=6), np.random.default_rng(0)
    gusts = soxr.resample(rng.standard_normal(6 * 60), 60, RATE)[: len(clean)]
    gusts *= np.sin(np.linspace(0, 3 * np.pi, len(clean))) ** 8
    assert si_sdr(clean, enhance(clean + gusts * 2 * clean.std() / gusts.std(), RATE)) > 15


def test_a_dc_offset_does_not_hurt_the_speech():
    noisy, clean = noisy_speech()
    assert si_sdr(clean, enhance(noisy + 0.05, RATE)) > si_sdr(clean, enhance(noisy, RATE)) - 1.5


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 24000, 32000, 44100, 48000, 96000])
def test_quality_is_alike_at_every_rate_and_no_band_is_invented(rate):
    noisy, clean = noisy_speech()
    result = enhance(soxr.resample(noisy, RATE, rate), rate)
    reference = soxr.resample(clean, RATE, rate)
    assert si_sdr(reference, result) > si_sdr(reference, soxr.resample(enhance(noisy, RATE), RATE, rate)) - 1
    power = np.abs(np.fft.rfft(result * np.hanning(len(result)))) ** 2
    assert power[np.fft.rfftfreq(len(result), 1 / rate) > 8400].sum() < 1e-6 * power.sum()


def test_noise_above_8_khz_is_removed():
    hiss = np.random.default_rng(0).standard_normal(4 * 48000).astype(np.float32) * 0.02
    noisy = noisy_speech(48000)[1] + hiss
    before, after = (np.abs(np.fft.rfft(audio))[4 * 9000 :] for audio in (noisy, enhance(noisy, 48000)))
    assert decibels(after) < decibels(before) - 15


def test_clean_speech_keeps_its_band_above_8_khz():
    clean = clip("full_band", 48000, seconds=5)
    before, after = (np.abs(np.fft.rfft(audio))[5 * 8000 : 5 * 16000] for audio in (clean, enhance(clean, 48000)))
    assert decibels(after) == pytest.approx(decibels(before), abs=3)


@pytest.mark.parametrize("voice", ["man", "woman"])
@pytest.mark.parametrize("manner", ["held vowel", "whisper"])
def test_held_vowels_and_whispers_keep_their_level(voice, manner):
    speech, rng = clip(voice, seconds=4), np.random.default_rng(0)
    held = hold_vowel(rng, speech, RATE)
    assert held is not speech
    audio = held if manner == "held vowel" else OverlapAdd(160, 2)(whisper(rng, Stft(160, 2)(speech), 50))
    assert decibels(enhance(audio, RATE)) > decibels(audio) - 3


@pytest.mark.parametrize("seconds_of_speech", [0, 4])
@pytest.mark.parametrize("sound", ["laugh", "song", "sung_vowel"])
def test_laughter_and_singing_keep_their_level(sound, seconds_of_speech):
    audio, before = clip(sound), noisy_speech(snr_db=30)[0][: seconds_of_speech * RATE]
    audio *= 0.05 / audio.std()
    assert decibels(enhance(np.concatenate([before, audio]), RATE)[len(before) :]) > decibels(audio) - 3


@pytest.mark.slow
def test_the_tenth_minute_scores_like_the_first():
    noisy, clean = noisy_speech(seconds=60)
    minutes = enhance(np.tile(noisy, 10), RATE).reshape(10, -1)
    assert si_sdr(clean, minutes[-1]) == pytest.approx(si_sdr(clean, minutes[0]), abs=0.3)
