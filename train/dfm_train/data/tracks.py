"""Waveforms of a given length: one talker, a crowd, or recorded noise."""

import numpy as np
import soxr

from dfm_stream.stft import Samples
from dfm_train.data.corpus import Clip, Corpus

Rng = np.random.Generator
# Noise clips at least this long are looped as a background; shorter ones are separate events.
BACKGROUND_SECONDS = 3.0
FADE_SAMPLES = 64


def excerpt(rng: Rng, corpus: Corpus, clip: Clip, rate: int, speed: float, length: int) -> Samples:
    """Up to `length` samples from a random place in the clip, faded so that the cuts do not click."""
    needed = int(length * clip.rate * speed / rate) + 8
    samples: Samples = corpus.read(clip, int(rng.integers(max(clip.length - needed, 0) + 1)), needed)
    samples = soxr.resample(samples, clip.rate * speed, rate, "MQ")[:length]
    fade = np.linspace(0, 1, min(FADE_SAMPLES, len(samples) // 2), dtype=np.float32)
    samples[: len(fade)] *= fade
    samples[len(samples) - len(fade) :] *= fade[::-1]
    return np.asarray(samples)


def talker(rng: Rng, speech: Corpus, group: int, first: Clip, rate: int, speed: float, length: int) -> Samples:
    track = np.zeros(length, np.float32)
    lead = rng.choice([0, 0.15, 0.6], p=[0.45, 0.45, 0.1])
    position, clip = int(rng.uniform(0, lead) * length), first
    while position < length - rate // 5:
        words = excerpt(rng, speech, clip, rate, speed, length - position)
        track[position : position + len(words)] = words
        position += len(words) + int(rng.exponential(0.15) * rate)
        clip = speech.draw_clip(rng, group)
    return track


def babble(rng: Rng, speech: Corpus, rate: int, length: int) -> Samples:
    """A crowd: each voice is used at several offsets, so that none stands out as the talker."""
    track = np.zeros(length, np.float32)
    for _ in range(rng.integers(3, 6)):
        group = speech.draw_group(rng)
        voice = talker(rng, speech, group, speech.draw_clip(rng, group), rate, rng.uniform(0.85, 1.15), length)
        voice /= voice.std() + 1e-6
        for _ in range(rng.integers(2, 5)):
            track += np.roll(voice, rng.integers(length)) * np.float32(rng.uniform(0.5, 1))
    return track


def recorded_noise(rng: Rng, noise: Corpus, rate: int, length: int) -> Samples:
    group, speed = noise.draw_group(rng), float(np.exp(rng.uniform(-0.35, 0.25)))
    clip = noise.draw_clip(rng, group)
    if clip.seconds >= BACKGROUND_SECONDS:
        return np.resize(excerpt(rng, noise, clip, rate, speed, length), length)
    track = np.zeros(length, np.float32)
    position, gap_seconds = int(rng.uniform(0, 0.2) * length), rng.uniform(0.02, 0.5)
    while position < length - rate // 20:
        event = excerpt(rng, noise, clip, rate, speed, length - position)
        track[position : position + len(event)] = event * np.float32(rng.uniform(0.4, 1))
        position += len(event) + 1 + int(rng.exponential(gap_seconds) * rate)
        if rng.random() < 0.5:
            clip = noise.draw_clip(rng, group)
    return track
