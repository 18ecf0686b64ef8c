"""Enhances one recording. Its sound is replaced, everything else is copied, and the output is whole or absent."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import av
import soundfile
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from dfm_stream.atomic import atomic_path
from dfm_stream.enhancer import Enhancer
from dfm_stream.errors import DfmError
from dfm_stream.files.decoding import Decoder, open_recording
from dfm_stream.files.encoding import (
    CONTAINERS,
    Container,
    Encoder,
    StreamEncoder,
    VorbisEncoder,
    choose_codec,
    container_for,
)
from dfm_stream.files.picture import Picture
from dfm_stream.files.track import Track
from dfm_stream.options import Options

# Declared durations are estimates in some formats.
DURATION_TOLERANCE_SECONDS = 0.25


def enhance_recording(
    source: Path,
    target: Path,
    options: Options,
    on_progress: Callable[[float], None],
    plot: Path | None = None,
    *,
    must_be_whole: bool = False,
) -> list[str]:
    """Returns what the user should know about the result. `on_progress` gets the share done, and may raise."""
    try:
        with atomic_path(target) as partial, ExitStack() as stack:
            job = _Job(source, partial, container_for(target), stack, options, plot is not None)
            job.run(on_progress)
            if must_be_whole and job.notes:
                raise DfmError(f"it was not replaced, because {job.notes[0]}; write to another name")
    except (av.FFmpegError, OSError, soundfile.SoundFileError) as error:
        raise DfmError(f"cannot write {target}: {getattr(error, 'strerror', error)}") from None
    if plot and job.picture:
        job.picture.save(plot)
    return job.notes


class _Job:
    def __init__(
        self, source: Path, target: Path, container: Container, stack: ExitStack, options: Options, draws: bool
    ) -> None:
        self.notes: list[str] = []
        self.picture: Picture | None = None
        self._source, self._size = source, source.stat().st_size
        self._input: InputContainer = stack.enter_context(open_recording(source))
        self._tracks: dict[int, Track] = {}
        self._copies: dict[int, Stream] = {}
        same_container = CONTAINERS.get(source.suffix.lower(), Container("", "")).muxer == container.muxer
        sounds = self._input.streams.audio
        if len(sounds) > 1 and container.keeps != "all":
            self.notes.append(f"only the first of its {len(sounds)} sound tracks fits in the output")
            sounds = sounds[:1]
        decoders = {sound.index: Decoder(sound) for sound in sounds}
        codecs = {sound.index: choose_codec(sound, container, same_container) for sound in sounds}
        # Ogg keeps its tags with the stream, and other containers with the file.
        tags = {**(sounds[0].metadata if self._input.format.name == "ogg" else {}), **self._input.metadata}

        self._output: OutputContainer | None = None
        if "vorbis" not in codecs.values():
            settings = {"rf64": "auto"} if container.muxer == "wav" else {}
            self._output = stack.enter_context(av.open(target.resolve(), "w", container.muxer, options=settings))
            self._output.metadata.update(tags)
        thread = stack.enter_context(ThreadPoolExecutor(1, "dfm-engine"))
        for stream in self._input.streams:
            if isinstance(stream, av.AudioStream) and stream.index in decoders:
                decoder = decoders[stream.index]
                enhancer = Enhancer(decoder.rate, **options)
                encoder: Encoder
                rate = enhancer.output_rate
                if self._output:
                    encoder = StreamEncoder(self._output, codecs[stream.index], stream, decoder, rate)
                else:
                    encoder = VorbisEncoder(stack.enter_context(target.open("wb")), decoder.channels, rate, tags)
                picture = Picture(enhancer) if draws and not self._tracks else None
                self.picture = self.picture or picture
                self._tracks[stream.index] = Track(decoder, enhancer, encoder, picture, thread)
            elif self._output and container.holds(stream):
                self._copy(stream, self._output)
            elif same_container and stream.type != "audio":
                self.notes.append(f"its {stream.type} stream {stream.index} was left out")
        if self._output:
            self._output.set_chapters(self._input.chapters())
            self._output.start_encoding()

    def run(self, on_progress: Callable[[float], None]) -> None:
        packets, done, cut_short = self._input.demux(), 0, False
        while True:
            try:
                packet = next(packets)
            except StopIteration:
                break
            except av.FFmpegError:
                cut_short = True
                break
            done += packet.size
            on_progress(done / self._size)
            if packet.stream_index in self._tracks:
                self._tracks[packet.stream_index].feed(packet)
            elif self._output and packet.size and packet.stream_index in self._copies:
                packet.stream = self._copies[packet.stream_index]
                self._output.mux(packet)
        for index, track in self._tracks.items():
            track.finish()
            if cut_short or track.decoder.damaged or self._is_truncated(self._input.streams[index], track.decoder):
                self.notes.append(f"it is truncated or damaged; {track.decoder.seconds:.1f} s could be enhanced")

    def _copy(self, stream: Stream, output: OutputContainer) -> None:
        # Sensor tracks cannot be put back into MP4. The muxer makes chapter and timecode tracks anew.
        if stream.type in ("data", "unknown"):
            holds_chapters = self._input.chapters() and stream.metadata.get("handler_name") == "SubtitleHandler"
            if not (holds_chapters or "timecode" in stream.metadata):
                self.notes.append(f"its data track {stream.index} was left out")
            return
        try:
            copy = self._copies[stream.index] = output.add_stream_from_template(stream, opaque=True)
        except ValueError as error:
            raise DfmError(f"its {stream.type} cannot be copied ({error}); keep its own file ending") from None
        copy.metadata.update(stream.metadata)
        copy.disposition = stream.disposition

    def _is_truncated(self, stream: Stream, decoder: Decoder) -> bool:
        if self._input.format.name == "wav":
            return _wav_is_truncated(self._source)
        if stream.duration and stream.time_base:
            declared = float(stream.duration * stream.time_base)
        else:
            declared = (self._input.duration or 0) / av.time_base if len(self._input.streams) == 1 else 0
        # Raw AAC declares nothing: its duration is a guess from the first packets.
        return self._input.format.name != "aac" and declared - decoder.seconds > DURATION_TOLERANCE_SECONDS


def _wav_is_truncated(path: Path) -> bool:
    """FFmpeg takes a short WAV's duration from its size, so compare that with the size in its header."""
    with path.open("rb") as file:
        declared = int.from_bytes(file.read(8)[4:], "little")
    # Streamed files, of unknown length, declare about 2 GiB or 4 GiB.
    return path.stat().st_size < declared < 0x7FFF0000
