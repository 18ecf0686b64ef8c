import asyncio

import numpy as np
import pytest

from dfm_stream import DfmError, Enhancer
from support.signals import noisy_speech

pytest.importorskip("pipecat")
from pipecat.frames.frames import FilterEnableFrame, FilterUpdateSettingsFrame, InputAudioRawFrame
from pipecat.tests.utils import SleepFrame, run_test
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams

from dfm_stream.agents.pipecat import DfmFilter

NOISY = (noisy_speech(seconds=1)[0] * 32768).astype(np.int16)


class Microphone(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        for chunk in NOISY.reshape(-1, 320):
            await self.push_audio_frame(InputAudioRawFrame(chunk.tobytes(), 16000, 1))
        await self._audio_in_queue.join()


def test_a_real_input_transport_delivers_enhanced_audio():
    settings = TransportParams(audio_in_enabled=True, audio_in_sample_rate=16000, audio_in_filter=DfmFilter())
    frames, _ = asyncio.run(
        run_test(
            Microphone(settings),
            frames_to_send=[SleepFrame(0.1)],
            expected_down_frames=[InputAudioRawFrame] * 50,
            start_timeout=60,
        )
    )
    heard = np.frombuffer(b"".join(frame.audio for frame in frames), np.int16)
    np.testing.assert_allclose(heard, Enhancer(16000).process(NOISY), atol=1)


@pytest.mark.parametrize(
    ("control", "limit"),
    [
        (FilterEnableFrame(False), 0),
        (FilterUpdateSettingsFrame({"enable": False}), 0),
        (FilterUpdateSettingsFrame({"max_attenuation_db": 6}), 6),
    ],
)
def test_control_frames_change_the_strength_and_keep_the_delay(control, limit):
    stereo = np.stack([NOISY, NOISY[::-1]], 1)

    async def converse():
        denoiser = DfmFilter(channels=2)
        await denoiser.start(16000)
        await denoiser.process_frame(control)
        return await denoiser.filter(stereo.tobytes())

    assert asyncio.run(converse()) == Enhancer(16000, max_attenuation_db=limit).process(stereo).tobytes()


def test_a_model_that_would_raise_the_rate_says_which_to_set():
    with pytest.raises(DfmError, match="audio_in_sample_rate to 16000"):
        asyncio.run(DfmFilter(model="telephone").start(8000))
