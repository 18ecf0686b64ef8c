"""Folders of audio, decoded once into a memory-mapped cache, split and weighted for sampling."""

import functools
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from os import cpu_count
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from tqdm import tqdm

from dfm_stream.atomic import atomic_path
from dfm_stream.audio_files import find_audio
from dfm_stream.errors import DfmError
from dfm_stream.stft import Samples, Stft

CACHE_VERSION = 1
MIN_SECONDS = 0.1
FILES_IN_FLIGHT = 64


@dataclass(frozen=True)
class Clip:
    # Starts with the name of the folder that the user gave.
    name: str
    offset: int
    length: int
    rate: int
    bandwidth_hz: float

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def seconds(self) -> float:
        return self.length / self.rate


class Corpus:
    """Clips grouped by folder, which stands for a speaker or a noise source.

    A folder is drawn in proportion to the square root of its duration, so that no voice dominates,
    times the `weights` of any folder names on its path.
    """

    def __init__(self, audio: Path, clips: Sequence[Clip], weights: Mapping[str, float]) -> None:
        self._audio, self._weights, self.clips = audio, weights, clips
        groups = defaultdict(list)
        for clip in clips:
            groups[clip.folder].append(clip)
        self._groups = list(groups.values())
        self._clip_odds = [np.cumsum([math.sqrt(clip.seconds) for clip in group]) for group in self._groups]
        self._group_odds = np.cumsum(
            [
                math.sqrt(sum(clip.seconds for clip in group))
                * math.prod(weights.get(part, 1.0) for part in folder.split("/"))
                for folder, group in groups.items()
            ]
        )

    def draw_group(self, rng: np.random.Generator) -> int:
        return _draw(rng, self._group_odds)

    def draw_clip(self, rng: np.random.Generator, group: int) -> Clip:
        return self._groups[group][_draw(rng, self._clip_odds[group])]

    def read(self, clip: Clip, start: int, length: int) -> Samples:
        stop = min(start + length, clip.length)
        return _mapped(self._audio)[clip.offset + start : clip.offset + stop] * np.float32(1 / 32768)

    def split(self, fraction: float, *, whole_folders: bool) -> tuple["Corpus", "Corpus"]:
        """Training and held-out parts, chosen by a hash of the names so that every machine agrees."""
        by_folder = whole_folders and len(self._groups) > 1
        keys = [clip.folder if by_folder else clip.name for clip in self.clips]
        ranked = sorted(set(keys), key=lambda key: hashlib.sha256(key.encode(errors="replace")).digest())
        held = set(ranked[: math.ceil(fraction * len(ranked))])
        kept = [clip for clip, key in zip(self.clips, keys, strict=True) if key not in held]
        held_out = [clip for clip, key in zip(self.clips, keys, strict=True) if key in held]
        return Corpus(self._audio, kept, self._weights), Corpus(self._audio, held_out, self._weights)


def load_corpus(folders: Sequence[Path], cache: Path, weights: Mapping[str, float]) -> Corpus:
    files = {}
    for folder in folders:
        if not folder.is_dir():
            raise DfmError(f"{folder} is not a folder")
        root = folder.resolve()
        files.update({path: path.relative_to(root.parent).as_posix() for path in find_audio(root)})
    listing = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    key = hashlib.sha256(json.dumps([CACHE_VERSION, listing]).encode()).hexdigest()[:16]
    audio_path, index_path = cache / f"{key}.pcm", cache / f"{key}.json"
    if not (index_path.exists() and audio_path.exists()):
        _write_cache(files, audio_path, index_path)
    clips = [Clip(*fields) for fields in json.loads(index_path.read_text())]
    if len(clips) < 2:
        names = ", ".join(map(str, folders))
        raise DfmError(f"{names}: need at least two audio files that are not silent, to train and to validate")
    return Corpus(audio_path, clips, weights)


@functools.cache
def _mapped(path: Path) -> NDArray[np.int16]:
    """Each process maps the cache itself: a worker that was handed the array would get a copy of it all."""
    return np.asarray(np.memmap(path, np.int16, "r"))


def _draw(rng: np.random.Generator, cumulative_odds: NDArray[np.float64]) -> int:
    return int(np.searchsorted(cumulative_odds, rng.random() * cumulative_odds[-1]))


def _write_cache(files: Mapping[Path, str], audio_path: Path, index_path: Path) -> None:
    paths, clips, offset = list(files), [], 0
    with (
        atomic_path(audio_path) as partial,
        partial.open("wb") as audio,
        ThreadPoolExecutor(cpu_count()) as pool,
        tqdm(total=len(paths), desc="decoding", unit="file") as progress,
    ):
        for start in range(0, len(paths), FILES_IN_FLIGHT):
            batch = paths[start : start + FILES_IN_FLIGHT]
            for path, decoded in zip(batch, pool.map(_decode, batch), strict=True):
                progress.update()
                if isinstance(decoded, str):
                    progress.write(f"skipping {path}: {decoded}")
                    continue
                samples, rate, bandwidth_hz = decoded
                audio.write(samples.tobytes())
                clips.append(Clip(files[path], offset, len(samples), rate, bandwidth_hz))
                offset += len(samples)
    with atomic_path(index_path) as partial:
        partial.write_text(json.dumps([astuple(clip) for clip in clips]))


def _decode(path: Path) -> tuple[NDArray[np.int16], int, float] | str:
    """The loudest channel, normalised and trimmed, with its rate and bandwidth; or why the file is unusable."""
    try:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        return str(error.error_string)
    channels = np.nan_to_num(channels, copy=False, posinf=0, neginf=0)
    samples, hop = channels[:, np.einsum("tc,tc->c", channels, channels).argmax()].copy(), max(rate // 100, 1)
    if len(samples) < MIN_SECONDS * rate or np.ptp(samples) == 0:
        return "silent or too short"
    samples -= samples.mean()
    samples /= np.abs(samples).max()
    power = np.abs(Stft(hop, 2)(samples[: len(samples) // hop * hop])) ** 2
    loudness = power.sum(axis=1)
    sounding = np.flatnonzero(loudness > loudness.max() * 1e-3)
    samples = samples[max(sounding[0] - 15, 0) * hop : (sounding[-1] + 20) * hop]
    spectrum = power.mean(axis=0)
    bandwidth_hz = np.flatnonzero(spectrum >= spectrum.max() * 1e-7)[-1] * rate / (2 * hop)
    return np.round(samples * 32767).astype(np.int16), rate, float(bandwidth_hz)
