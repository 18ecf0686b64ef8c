"""Opens recordings with PyAV, and turns an audio stream's packets into float samples that keep their timing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from dfm_stream.errors import DfmError
from dfm_stream.sample_types import MAX_CHANNELS
from dfm_stream.stft import Samples

# FFmpeg would also follow playlists, to other files or to the network.
READ_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv",
}
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
CHUNK_SECONDS = 2.56
# A jump in the timestamps within this range is a gap in the recording, and is filled with silence.
MIN_GAP_SECONDS, MAX_GAP_SECONDS = 0.04, 3600


def open_recording(path: Path) -> InputContainer:
    try:
        container = av.open(path.resolve(), container_options=READ_OPTIONS, metadata_errors="replace")
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "not audio in a known format, or damaged"
        raise DfmError(f"cannot read it: {cause}") from None
    if not container.streams.audio:
        container.close()
        raise DfmError("it has no sound")
    return container


class Decoder:
    """Yields (samples, channels) chunks at the stream's first rate and layout."""

    def __init__(self, stream: AudioStream) -> None:
        context = stream.codec_context
        if context is None or not context.sample_rate or not context.channels:
            raise DfmError("its sound is in an unknown format, or damaged")
        self.channels, self.rate = context.channels, context.sample_rate
        if self.channels > MAX_CHANNELS:
            raise DfmError(f"it has {self.channels} channels, and at most {MAX_CHANNELS} are supported")
        # Opus decodes at 48 kHz, and keeps the recording's own rate in its header.
        if (
            context.name == "opus"
            and (rate := int.from_bytes((context.extradata or b"")[12:16], "little")) in OPUS_RATES
        ):
            self.rate = rate
        self.layout = av.AudioLayout(("mono", "stereo")[self.channels - 1]) if self.channels <= 2 else context.layout
        self.start_seconds = 0.0
        # Of audio so far, with its gaps.
        self.seconds = 0.0
        self.damaged = False
        self._resampler: av.AudioResampler | None = None
        self._source_format: object = None

    def decode(self, packet: "av.Packet[Any]") -> Iterator[Samples]:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self.damaged = True
            return
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            if frame.time is not None:
                yield from self._fill_gap(frame.time)
            source_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if source_format != self._source_format:
                yield from self.flush()
                self._source_format = source_format
                self._resampler = av.AudioResampler("flt", self.layout, self.rate, int(CHUNK_SECONDS * self.rate))
            self.seconds += frame.samples / frame.sample_rate
            frame.pts = None
            yield from self._convert(frame)

    def flush(self) -> Iterator[Samples]:
        yield from self._convert(None)
        self._resampler = self._source_format = None

    def _convert(self, frame: av.AudioFrame | None) -> Iterator[Samples]:
        for converted in self._resampler.resample(frame) if self._resampler else []:
            yield np.asarray(converted.to_ndarray(), np.float32).reshape(-1, self.channels)

    def _fill_gap(self, time: float) -> Iterator[Samples]:
        if not self.seconds:
            self.start_seconds = time
        gap = time - self.start_seconds - self.seconds
        if MIN_GAP_SECONDS < gap < MAX_GAP_SECONDS:
            yield from self.flush()
            missing, chunk = round(gap * self.rate), int(CHUNK_SECONDS * self.rate)
            for start in range(0, missing, chunk):
                yield np.zeros((min(chunk, missing - start), self.channels), np.float32)
            self.seconds += missing / self.rate


def read_mono(path: Path, most_seconds: float) -> tuple[Samples, int]:
    """The start of the first channel, and its rate."""
    try:
        with open_recording(path) as container:
            decoder, chunks = Decoder(container.streams.audio[0]), list[Samples]()
            for packet in container.demux(audio=0):
                chunks += decoder.decode(packet)
                if decoder.seconds >= most_seconds:
                    break
            chunks += decoder.flush()
        if not chunks:
            raise DfmError("it is empty")
    except (DfmError, av.FFmpegError) as error:
        raise DfmError(f"{path}: {error}") from None
    return np.concatenate([chunk[:, 0] for chunk in chunks])[: int(most_seconds * decoder.rate) + 1], decoder.rate
