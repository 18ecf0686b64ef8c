import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from pyroomacoustics.experimental import measure_rt60

from dfm_stream import DfmError
from dfm_train.config import Config, DataConfig
from dfm_train.data import damage
from dfm_train.data.batches import encode_scenes
from dfm_train.data.corpus import load_corpus
from dfm_train.data.dataset import load_dataset
from dfm_train.data.rooms import Rooms
from support.signals import clip, decibels

EVENTS = (
    "reverb",
    "clean_speech",
    "noise_alone",
    "level_jump",
    "clipping",
    "codec",
    "narrow_band",
    "held_vowel",
    "whisper",
    "rumble",
    "floor_removed",
)


@pytest.fixture(scope="module")
def mixer_with(corpus):
    speech, noise, cache = map(Path, corpus[1::2])

    def make(**settings):
        config = Config(data=DataConfig(rooms=1, validation_scenes=1, **settings))
        return load_dataset(config, [speech], [noise], cache).training

    return make


def test_a_worker_is_not_sent_a_copy_of_the_audio(mixer_with):
    speech = mixer_with().speech
    assert len(pickle.dumps(speech)) < min(clip.length for clip in speech.clips)


@pytest.fixture(scope="module")
def eventful_mixer(mixer_with):
    return mixer_with(**dict.fromkeys(EVENTS, 0.5), babble=0.3, synthetic_noise=0.3)


@given(seed=st.integers(0, 2**32))
def test_every_kind_of_scene_is_finite_and_in_range(eventful_mixer, seed):
    batch = encode_scenes([eventful_mixer.mix(np.random.default_rng(seed), 200)], eventful_mixer.signal)
    assert batch.noisy.shape == batch.clean.shape == (1, 200, 2, 176)
    assert all(part.abs().max() < 100 for part in batch)


def test_scenes_have_the_configured_snr(mixer_with):
    mixer, rng = mixer_with(**dict.fromkeys(EVENTS, 0), snr_db=(10, 10)), np.random.default_rng(0)
    scenes = [mixer.mix(rng, 400) for _ in range(15)]
    # The SNR is set on active speech, so pauses lower the whole scene's.
    assert 6.5 < np.median([decibels(abs(s.clean)) - decibels(abs(s.noisy - s.clean)) for s in scenes]) < 10.5


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("codec", sorted(set(damage.CODECS)))
def test_codecs_damage_the_sound_but_keep_its_timing_and_level(monkeypatch, codec, rate):
    monkeypatch.setattr(damage, "CODECS", [codec])
    voice = clip("woman", rate, seconds=2) * 100
    coded = damage.transcode(np.random.default_rng(0), voice, rate)
    assert -45 < decibels(coded - voice) - decibels(voice) < -6


def test_rooms_ring_as_long_as_configured_and_held_out_ones_are_new(tmp_path):
    click = np.eye(1, 16000, dtype=np.float32)[0]

    def response(t60, **split):
        rooms = Rooms(DataConfig(rooms=1, t60_seconds=(t60, t60), distance_metres=(2, 2)), tmp_path, **split)
        return rooms.reverberate(np.random.default_rng(0), click, 16000)[0]

    for t60 in (0.3, 1.0):
        assert measure_rt60(response(t60), 16000, 20) == pytest.approx(t60, rel=0.3)
    assert not np.allclose(response(0.3), response(0.3, held_out=True), atol=0.01)


def test_held_out_speakers_are_never_trained_on(corpus):
    speech = load_corpus([Path(corpus[1])], Path(corpus[5]), {})
    kept, held = ({clip.folder for clip in part.clips} for part in speech.split(0.3, whole_folders=True))
    assert (len(kept), len(held), kept & held) == (4, 2, set())


def test_silent_and_broken_files_are_named_and_skipped(tmp_path, capsys):
    (folder := tmp_path / "speech").mkdir()
    soundfile.write(folder / "silent.wav", np.zeros(16000), 16000)
    (folder / "broken.wav").write_text("junk")
    with pytest.raises(DfmError, match="at least two"):
        load_corpus([folder], tmp_path / "cache", {})
    assert capsys.readouterr().out.count("skipping") == 2
    voice = clip("man", seconds=1)
    soundfile.write(folder / "mono.wav", voice, 16000)
    soundfile.write(folder / "right only.wav", np.stack([0 * voice, voice], 1), 16000)
    assert len(load_corpus([folder], tmp_path / "cache", {}).clips) == 2
