"""An audio filter for Pipecat: `TransportParams(audio_in_filter=DfmFilter())`."""

import asyncio
from typing import Unpack

import numpy as np
from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, FilterUpdateSettingsFrame

from dfm_stream.agents.same_rate import same_rate_enhancer
from dfm_stream.enhancer import Enhancer
from dfm_stream.options import Options

WARM_SECONDS = 0.1


class DfmFilter(BaseAudioFilter):
    """Takes `Enhancer`'s options. `channels` must match the transport's, which Pipecat does not pass on.

    Its settings are `enable` and `max_attenuation_db`. Disabling keeps the delay, so it does not click.
    """

    def __init__(self, channels: int = 1, **options: Unpack[Options]) -> None:
        self._channels, self._options, self._enabled = channels, options, True
        self._enhancer: Enhancer | None = None

    async def start(self, sample_rate: int) -> None:
        def load() -> Enhancer:
            enhancer = same_rate_enhancer(sample_rate, self._options, "audio_in_sample_rate")
            enhancer.warm_up(round(WARM_SECONDS * sample_rate), self._channels)
            return enhancer

        self._enhancer = await asyncio.to_thread(load)
        self._apply_settings()

    async def stop(self) -> None:
        self._enhancer = None

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._enabled = frame.enable
        elif isinstance(frame, FilterUpdateSettingsFrame):
            self._enabled = frame.settings.get("enable", self._enabled)
            if "max_attenuation_db" in frame.settings:
                self._options["max_attenuation_db"] = frame.settings["max_attenuation_db"]
        self._apply_settings()

    async def filter(self, audio: bytes) -> bytes:
        if self._enhancer is None:
            return audio
        return self._enhancer.process(np.frombuffer(audio, np.int16).reshape(-1, self._channels)).tobytes()

    def _apply_settings(self) -> None:
        if self._enhancer:
            self._enhancer.max_attenuation_db = self._options.get("max_attenuation_db") if self._enabled else 0
