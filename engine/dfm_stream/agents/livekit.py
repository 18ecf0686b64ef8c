"""A frame processor for LiveKit: `rtc.AudioStream(track, noise_cancellation=DfmProcessor())`."""

from typing import Unpack

import numpy as np
from livekit import rtc

from dfm_stream.agents.same_rate import same_rate_enhancer
from dfm_stream.enhancer import Enhancer
from dfm_stream.options import Options

# LiveKit Agents' default.
EXPECTED_RATE = 24000


class DfmProcessor(rtc.FrameProcessor[rtc.AudioFrame]):
    """Takes `Enhancer`'s options, and follows the frames' rate and channels. Give each track its own."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options, self._enabled, self._channels = options, True, 1
        self._enhancer = Enhancer(EXPECTED_RATE, **options)
        self._enhancer.warm_up(EXPECTED_RATE // 10)

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        # LiveKit skips a disabled processor, so what it holds would be stale by the time it came out.
        if value != self._enabled:
            self._enhancer.reset()
        self._enabled = value

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        if not self._enabled:
            return frame
        if (frame.sample_rate, frame.num_channels) != (self._enhancer.sample_rate, self._channels):
            self._enhancer = same_rate_enhancer(frame.sample_rate, self._options, "the stream's sample_rate")
            self._channels = frame.num_channels
        shape = (frame.samples_per_channel, frame.num_channels)
        clean = self._enhancer.process(np.frombuffer(frame.data, np.int16, shape[0] * shape[1]).reshape(shape))
        return rtc.AudioFrame(clean.tobytes(), frame.sample_rate, shape[1], shape[0], userdata=frame.userdata)

    def _close(self) -> None:
        self._enhancer.reset()
