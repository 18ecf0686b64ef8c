"""Scores any denoiser on folders of noisy and clean recordings."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from pystoi import stoi
from rich.console import Console
from rich.progress import track
from scipy import stats
from speechmos import dnsmos

from dfm_stream.audio_files import find_audio
from dfm_stream.enhancer import Enhancer
from dfm_stream.errors import DfmError
from dfm_stream.files.decoding import read_mono
from dfm_stream.options import Options
from dfm_stream.stft import Samples
from dfm_train.data.damage import decimate
from dfm_train.evaluation.measures import WIDEBAND_RATE, high_band_si_sdr, log_spectral_distance, si_sdr, wideband_pesq

# PESQ's reference code overruns its buffers on long recordings.
MAX_SECONDS = 60
# Takes audio and its rate. Returns the aligned result, at that rate or a multiple, and any figures of its own.
Denoiser = Callable[[Samples, int], tuple[Samples, dict[str, float]]]
# Takes the clean speech, the result and their rate.
Measure = Callable[[Samples, Samples, int], float]


class Pair(NamedTuple):
    noisy: Path
    clean: Path | None


class Figure(NamedTuple):
    mean: float
    # Half the width of the mean's 95% interval; None for a single file.
    interval: float | None
    files: int


def find_pairs(noisy: Path, clean: Path | None) -> list[Pair]:
    """Files pair up by their path inside each folder, whatever their ending."""
    for folder in (noisy, clean):
        if folder and not (folder.is_dir() and find_audio(folder)):
            raise DfmError(f"{folder} is not a folder of audio files")
    if clean is None:
        return [Pair(path, None) for path in find_audio(noisy)]
    references = {path.relative_to(clean).with_suffix(""): path for path in find_audio(clean)}
    pairs = [Pair(path, references.get(path.relative_to(noisy).with_suffix(""))) for path in find_audio(noisy)]
    for pair in pairs:
        if pair.clean is None:
            raise DfmError(f"{pair.noisy} has no file of the same name in {clean}")
    return pairs


def unprocessed(noisy: Samples, rate: int) -> tuple[Samples, dict[str, float]]:
    return noisy, {}


def engine(options: Options) -> Denoiser:
    def denoise(noisy: Samples, rate: int) -> tuple[Samples, dict[str, float]]:
        enhancer, steps = Enhancer(rate, **options), list[int]()
        enhancer.on_frames = lambda frame_steps, _: steps.extend(frame_steps)
        return enhancer.process_whole(noisy), {"steps": float(np.mean(steps))}

    return denoise


def over_telephone(denoise: Denoiser) -> Denoiser:
    """The denoiser gets the audio at 8 kHz."""

    def run(noisy: Samples, rate: int) -> tuple[Samples, dict[str, float]]:
        narrow = decimate(soxr.resample(noisy, rate, WIDEBAND_RATE), 2)
        result, figures = denoise(narrow, WIDEBAND_RATE // 2)
        return _fitted(result, WIDEBAND_RATE // 2 * len(result) // len(narrow), rate, len(noisy)), figures

    return run


def evaluate(
    denoise: Denoiser, pairs: Sequence[Pair], *, with_dnsmos: bool = True, word_errors: Measure | None = None
) -> dict[str, Figure]:
    values, console = defaultdict(list), Console(stderr=True)
    for pair in track(pairs, "scoring", console=console, transient=True, disable=not console.is_terminal):
        noisy, clean, rate = read_pair(pair)
        result, own_figures = denoise(noisy, rate)
        heard, scores = _fitted(result, rate * len(result) // len(noisy), rate, len(noisy)), {}
        if clean is not None:
            scores["pesq"] = wideband_pesq(clean, heard, rate)
            scores["estoi"] = stoi(clean, heard, rate, extended=True)
            scores["si_sdr"] = si_sdr(clean, heard)
            scores["si_sdr_high"] = high_band_si_sdr(clean, heard, rate)
            scores["lsd"] = log_spectral_distance(clean, heard, rate)
            if word_errors:
                scores["word_errors"] = word_errors(clean, heard, rate)
        if with_dnsmos:
            opinion = dnsmos.run(soxr.resample(heard, rate, WIDEBAND_RATE).clip(-1, 1), WIDEBAND_RATE)
            scores |= {f"dnsmos_{scale}": opinion[f"{scale}_mos"] for scale in ("sig", "bak", "ovrl")}
        for name, score in (scores | own_figures).items():
            if not math.isnan(score):
                values[name].append(float(score))
    return {name: _summarise(scores) for name, scores in values.items()}


def read_pair(pair: Pair) -> tuple[Samples, Samples | None, int]:
    """The noisy and the clean samples, and their rate."""
    noisy, rate = _read(pair.noisy)
    clean, clean_rate = _read(pair.clean) if pair.clean else (None, rate)
    if clean is not None and (len(clean), clean_rate) != (len(noisy), rate):
        raise DfmError(f"{pair.clean} and {pair.noisy} differ in length or rate")
    return noisy, clean, rate


def _fitted(samples: Samples, rate: int, new_rate: int, length: int) -> Samples:
    resampled = samples if rate == new_rate else soxr.resample(samples, rate, new_rate)
    return np.pad(resampled[:length], (0, max(length - len(resampled), 0)))


def _read(path: Path) -> tuple[Samples, int]:
    samples, rate = read_mono(path, MAX_SECONDS)
    if not 0.5 * rate <= len(samples) <= MAX_SECONDS * rate:
        raise DfmError(f"{path} must last from 0.5 to {MAX_SECONDS} seconds")
    return samples, rate


def _summarise(scores: list[float]) -> Figure:
    interval = float(stats.sem(scores) * stats.t.ppf(0.975, len(scores) - 1)) if len(scores) > 1 else None
    return Figure(float(np.mean(scores)), interval, len(scores))
