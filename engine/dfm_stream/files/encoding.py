"""Writes enhanced sound in the codec and bit depth that it came in, as far as the output's container allows."""

import io
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol

import av
import soundfile
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Disposition, Stream

from dfm_stream.errors import DfmError
from dfm_stream.files.decoding import Decoder
from dfm_stream.stft import Samples


class Container(NamedTuple):
    muxer: str
    # Used when the input's codec does not fit. "le" and "be" mean PCM of that byte order, at the input's depth.
    codec: str
    # Which of the input's other streams it takes. "all" is picture, subtitles and further sound.
    keeps: Literal["none", "cover", "all"] = "none"

    def holds(self, stream: Stream) -> bool:
        return self.keeps == "all" or (self.keeps == "cover" and bool(stream.disposition & Disposition.attached_pic))


CONTAINERS = {
    ".wav": Container("wav", "le"),
    ".w64": Container("w64", "le"),
    ".caf": Container("caf", "be"),
    ".au": Container("au", "be"),
    ".aif": Container("aiff", "be"),
    ".aiff": Container("aiff", "be"),
    ".flac": Container("flac", "flac", "cover"),
    ".mp3": Container("mp3", "libmp3lame", "cover"),
    ".ogg": Container("ogg", "vorbis"),
    ".oga": Container("ogg", "vorbis"),
    ".opus": Container("opus", "libopus"),
    ".aac": Container("adts", "aac"),
    ".m4a": Container("mp4", "aac", "cover"),
    ".m4b": Container("mp4", "aac", "cover"),
    ".mp4": Container("mp4", "aac", "all"),
    ".m4v": Container("mp4", "aac", "all"),
    ".mov": Container("mov", "aac", "all"),
    ".mka": Container("matroska", "flac", "all"),
    ".mkv": Container("matroska", "flac", "all"),
    ".webm": Container("webm", "libopus", "all"),
}
# Codecs that are kept, by their encoders' names. Others, such as ADPCM, would be damaged by a second pass.
ENCODERS = {"mp3": "libmp3lame", "opus": "libopus", "aac": "aac", "ac3": "ac3", "flac": "flac", "alac": "alac"}
# Per channel. A second lossy pass gets no fewer bits than this.
MIN_BIT_RATE, USUAL_BIT_RATE, MAX_BIT_RATE = 64000, 96000, 160000
VORBIS_TAGS = ("title", "artist", "album", "date", "comment", "genre", "copyright", "license", "track")


class Encoder(Protocol):
    def write(self, chunk: Samples) -> None: ...

    def finish(self) -> None: ...


def container_for(path: Path) -> Container:
    if path.suffix.lower() not in CONTAINERS:
        raise DfmError(f"cannot write {path.name}: its name must end in one of {' '.join(CONTAINERS)}")
    return CONTAINERS[path.suffix.lower()]


def choose_codec(source: AudioStream, container: Container, same_container: bool) -> str:
    name = source.codec_context.codec.canonical_name
    if same_container and (name.startswith("pcm_") or name in ENCODERS):
        return ENCODERS.get(name, name)
    if container.codec not in ("le", "be"):
        return container.codec
    is_deep = source.format.bits > 16 and (name.startswith("pcm_") or source.format.name.startswith("s"))
    depth = name[4:7] if name.startswith(("pcm_f", "pcm_s32")) else "s24" if is_deep else "s16"
    return f"pcm_{depth}{container.codec}"


class StreamEncoder:
    def __init__(self, output: OutputContainer, codec: str, source: AudioStream, decoder: Decoder, rate: int) -> None:
        """`rate` is that of the chunks to come."""
        self._output, self._decoder, self._rate, self._written = output, decoder, rate, 0
        encoder = av.Codec(codec, "w")
        rates = sorted(encoder.audio_rates or [rate])
        stored_rate = next((offered for offered in rates if offered >= rate), rates[-1])
        stream = output.add_stream(codec, stored_rate, layout=decoder.layout)
        assert isinstance(stream, AudioStream)
        formats = sorted(encoder.audio_formats or [], key=lambda sample_format: sample_format.bits)
        if codec in ("flac", "alac"):
            stream.format = formats[-1 if source.format.bits > 16 and source.format.name != "fltp" else 0]
        elif not codec.startswith("pcm_"):
            stream.format = next(sample_format for sample_format in formats if sample_format.name.startswith("flt"))
            per_channel = (source.bit_rate or 0) // decoder.channels or USUAL_BIT_RATE
            stream.bit_rate = min(max(per_channel, MIN_BIT_RATE), MAX_BIT_RATE) * decoder.channels
        else:
            stream.format = formats[0]
        stream.metadata.update(source.metadata)
        stream.disposition = source.disposition
        self._stream = stream

    def write(self, chunk: Samples) -> None:
        decoder = self._decoder
        frame = av.AudioFrame.from_ndarray(chunk.reshape(1, -1), "flt", decoder.layout)
        frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
        # A start offset matters only beside a picture; elsewhere it is the old encoder's delay.
        offset = round(decoder.start_seconds * self._rate) if len(self._output.streams) > 1 else 0
        frame.pts = offset + self._written
        self._written += len(chunk)
        self._output.mux(self._stream.encode(frame))

    def finish(self) -> None:
        if self._written:
            self._output.mux(self._stream.encode(None))


class VorbisEncoder:
    """Through soundfile, because PyAV comes without libvorbis. It gets no file, as it ignores a full disk."""

    def __init__(self, file: BinaryIO, channels: int, rate: int, tags: dict[str, str]) -> None:
        self._file, self._pages = file, io.BytesIO()
        self._sound = soundfile.SoundFile(
            self._pages, "w", rate, channels, "VORBIS", format="OGG", compression_level=0.4
        )
        for name, value in tags.items():
            if value and name.lower() in VORBIS_TAGS:
                setattr(self._sound, "tracknumber" if name.lower() == "track" else name.lower(), value)

    def write(self, chunk: Samples) -> None:
        self._sound.write(chunk)
        self._drain()

    def finish(self) -> None:
        self._sound.close()
        self._drain()

    def _drain(self) -> None:
        self._file.write(self._pages.getvalue())
        self._pages.seek(0)
        self._pages.truncate()
