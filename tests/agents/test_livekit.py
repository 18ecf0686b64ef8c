import asyncio

import numpy as np
import pytest

from dfm_stream import Enhancer
from support.signals import decibels, noisy_speech

pytest.importorskip("livekit.rtc")
from livekit import rtc

from dfm_stream.agents.livekit import DfmProcessor


def frames_of(audio, rate):
    return [rtc.AudioFrame(part.tobytes(), rate, audio.shape[1], len(part)) for part in np.split(audio, 20)]


def noisy(rate, channels):
    mono = (noisy_speech(rate, 1)[0] * 32768).astype(np.int16)
    return np.stack([mono, mono[::-1]][:channels], 1)


def test_it_follows_the_frames_rate_and_channels():
    processor = DfmProcessor()
    for rate, channels in ((24000, 1), (48000, 2)):
        audio = noisy(rate, channels)
        heard = np.concatenate([processor._process(frame).data for frame in frames_of(audio, rate)])
        np.testing.assert_allclose(heard.reshape(audio.shape), Enhancer(rate).process(audio), atol=1)


def test_nothing_stale_comes_out_after_a_bypass():
    processor, frames = DfmProcessor(), frames_of(noisy(24000, 1), 24000)
    first = bytes(processor._process(frames[0]).data)
    processor.enabled = False
    assert processor._process(frames[1]) is frames[1]
    processor.enabled = True
    assert bytes(processor._process(frames[0]).data) == first


def test_a_real_audio_stream_is_denoised():
    hiss = np.random.default_rng(0).normal(0, 1000, (24000, 1)).astype(np.int16)

    async def level_heard(processor):
        source = rtc.AudioSource(24000, 1)
        track = rtc.LocalAudioTrack.create_audio_track("microphone", source)
        stream = rtc.AudioStream(track, sample_rate=24000, noise_cancellation=processor)
        for frame in frames_of(hiss, 24000):
            await source.capture_frame(frame)
        heard = [np.array((await asyncio.wait_for(anext(stream), 20)).frame.data) for _ in range(80)]
        await stream.aclose()
        await source.aclose()
        return decibels(np.concatenate(heard[40:]))

    assert asyncio.run(level_heard(DfmProcessor())) < asyncio.run(level_heard(None)) - 20
