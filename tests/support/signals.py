"""Test signals, and measures of them."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import correlate

CLIPS = Path(__file__).parent.parent / "clips"


def clip(name, rate=16000, seconds=None):
    samples, clip_rate = soundfile.read(CLIPS / f"{name}.flac", dtype="float32")
    samples = soxr.resample(samples - samples.mean(), clip_rate, rate)
    return samples if seconds is None else np.resize(samples, round(seconds * rate))


def noisy_speech(rate=16000, seconds=4.0, snr_db=5, voice="woman", noise="printer"):
    """(noisy, clean), with the speech at -26 dBFS."""
    clean, background = clip(voice, rate, seconds), clip(noise, rate, seconds)
    clean *= 0.05 / clean.std()
    return clean + background * np.float32(0.05 / background.std() * 10 ** (-snr_db / 20)), clean


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)) + 1e-30)


def lag(reference, delayed):
    return int(np.argmax(correlate(delayed, reference))) - (len(reference) - 1)


def in_chunks(enhancer, audio, sizes):
    """The aligned result of feeding `audio` in chunks of these sizes, over and over."""
    pieces, start = [], 0
    while start < len(audio):
        for size in sizes:
            chunk = audio[start : start + size]
            pieces.append(enhancer.process(chunk))
            assert pieces[-1].shape == chunk.shape
            start += size
    return np.concatenate([*pieces, enhancer.flush()])[enhancer.latency_samples :]
