import numpy as np
import pytest

from dfm_stream.stft import Stft
from dfm_train.data import synthetic, targets
from support.signals import clip, decibels


@pytest.mark.parametrize("rate", [16000, 48000])
def test_rumble_is_taken_off_a_target_and_a_low_voice_is_not(rate):
    def change_db(hz):
        tone = np.sin(2 * np.pi * hz * np.arange(rate, dtype=np.float32) / rate)
        return decibels(targets.without_rumble(tone, rate)) - decibels(tone)

    assert change_db(5) < -20
    assert change_db(70) > -1


def test_synthetic_rumble_stays_below_the_voice():
    for seed in range(10):
        power = np.abs(np.fft.rfft(synthetic.rumble(np.random.default_rng(seed), 16000, 32000))) ** 2
        assert power[:300].sum() > 0.95 * power.sum()


def test_a_recordings_hiss_leaves_its_pauses_and_the_speech_stays():
    voice = np.concatenate([np.zeros(16000, np.float32), clip("woman", 16000, seconds=3)])
    hiss = np.random.default_rng(0).standard_normal(len(voice), np.float32) * voice.std() * 0.01
    before = Stft(160, 2)(voice + hiss)
    after = targets.without_floor(before)
    assert decibels(abs(after[5:95])) < decibels(abs(before[5:95])) - 8
    assert decibels(abs(after - before)) < decibels(abs(before)) - 35


def test_a_held_note_is_not_taken_for_a_floor():
    note = Stft(160, 2)(np.sin(np.arange(32000, dtype=np.float32) * 0.1))
    np.testing.assert_array_equal(targets.without_floor(note), note)
