"""Noises that are easier to make than to collect: hiss, hum, motors, sirens, beeps, clatter and rumble."""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import oaconvolve

from dfm_stream.stft import Samples

Rng = np.random.Generator
TABLE = 4096


def white_noise(rng: Rng, rate: int, length: int) -> Samples:
    return rng.standard_normal(length, np.float32)


def hum(rng: Rng, rate: int, length: int) -> Samples:
    return _oscillate(rng, np.full(length, rng.choice([50, 60, 100, 120, rng.uniform(25, 400)])), rate)


def motor(rng: Rng, rate: int, length: int) -> Samples:
    """Harmonic like a voice, but with a fixed timbre, and a pitch that holds, steps or ramps."""
    moments = np.sort(rng.integers(length, size=rng.integers(2, 24)))
    pitches = np.exp(rng.uniform(np.log(40), np.log(1200)) + rng.normal(0, rng.uniform(0.03, 0.4), len(moments) + 1))
    if rng.random() < 0.5:
        pitch = np.repeat(pitches, np.diff(moments, prepend=0, append=length))
    else:
        pitch = np.interp(np.arange(length), moments, pitches[1:])
    return _oscillate(rng, pitch, rate) + white_noise(rng, rate, length) * np.float32(10 ** -rng.uniform(0.7, 2.5))


def steppers(rng: Rng, rate: int, length: int) -> Samples:
    """Motors that change speed many times a second, in a frame that rings: a printer, a plotter, a robot."""
    track = np.zeros(length, np.float32)
    for _ in range(rng.integers(2, 5)):
        moments = np.sort(rng.integers(length, size=int(rng.uniform(3, 25) * length / rate) + 1))
        moves = np.diff(moments, prepend=0, append=length)
        pitches = np.exp(rng.uniform(np.log(70), np.log(600)) + rng.normal(0, rng.uniform(0.2, 0.7), len(moves)))
        levels = rng.lognormal(0, 0.7, len(moves)).astype(np.float32)
        track += _oscillate(rng, np.repeat(pitches.clip(max=1500), moves), rate) * np.repeat(levels, moves)
    ring = white_noise(rng, rate, rate // 8) * np.exp(-rng.uniform(25, 200) / rate * np.arange(rate // 8))
    return np.asarray(oaconvolve(track, ring.astype(np.float32))[:length])


def siren(rng: Rng, rate: int, length: int) -> Samples:
    """A wail, a two-tone horn, or beeps."""
    swing = np.sin(2 * np.pi * np.exp(rng.uniform(-2, 1.8)) / rate * np.arange(length) + rng.uniform(0, 7))
    style = rng.integers(3)
    # A narrower wail would be a singer's vibrato.
    bend = (swing * rng.uniform(0.22, 0.45), np.sign(swing) * rng.uniform(0.08, 0.4), 0 * swing)[style]
    tone = _oscillate(rng, np.exp(rng.uniform(np.log(400), np.log(1000 if style < 2 else 3500)) + bend), rate)
    return tone if style < 2 else tone * (swing * 30).clip(0, 1).astype(np.float32)


def clatter(rng: Rng, rate: int, length: int) -> Samples:
    """A few objects, each with ringing modes of its own, struck at random."""
    track, seconds = np.zeros(length, np.float32), np.arange(rate // 3, dtype=np.float32) / rate
    for _ in range(rng.integers(1, 4)):
        modes = np.exp(rng.uniform(np.log(rng.choice([120, 1200])), np.log(0.45 * rate), (6, 1))).astype(np.float32)
        decays = np.exp(rng.uniform(2.5, 5.5) + rng.normal(0, 0.5, (6, 1))).astype(np.float32)
        ring = (np.sin(2 * np.pi * modes * seconds) * np.exp(-decays * seconds)).sum(0)
        click = white_noise(rng, rate, len(seconds)) * np.exp(-rng.uniform(100, 800) * seconds) * rng.uniform(0.5, 5)
        strikes, count = np.zeros(length, np.float32), rng.integers(2, 20)
        strikes[rng.integers(length, size=count)] = rng.lognormal(0, 0.7, count)
        track += oaconvolve(strikes, ring + click)[:length]
    return track


def rumble(rng: Rng, rate: int, length: int) -> Samples:
    """Gusts below the voice: wind, a draught, or a knock on the stand."""
    knots = int(2 * np.exp(rng.uniform(np.log(8), np.log(120))) * length / rate) + 2
    gusts = np.interp(np.arange(knots), np.linspace(0, knots, 12), rng.lognormal(0, rng.uniform(0.2, 2), 12))
    pressure = rng.standard_normal(knots) * gusts
    return np.interp(np.linspace(0, knots - 1, length), np.arange(knots), pressure).astype(np.float32)


def _oscillate(rng: Rng, pitch_hz: NDArray[np.floating], rate: int) -> Samples:
    """A random timbre at unit power."""
    harmonics = np.arange(min(int(rate / 2 / pitch_hz.max()), TABLE // 8) + 2)
    amplitudes = rng.lognormal(0, 1, len(harmonics)) * (harmonics + 1.0) ** -rng.uniform(0.3, 2.5) * (harmonics > 0)
    cycle = np.fft.irfft(amplitudes * np.exp(2j * np.pi * rng.random(len(harmonics))), TABLE)
    phase = np.cumsum(pitch_hz * (TABLE / rate)).astype(np.int64) % TABLE
    return np.asarray(cycle / cycle.std(), np.float32)[phase]


# Each generator, its share, and the range of spectral tilt to give it, in dB per octave.
GENERATORS = (
    (white_noise, 0.43, (-9.0, 0.5)),
    (hum, 0.08, (-4.0, 0.5)),
    (motor, 0.15, (-2.0, 2.0)),
    (steppers, 0.12, (-4.0, 1.0)),
    (siren, 0.08, (-2.0, 2.0)),
    (clatter, 0.14, (-2.0, 2.0)),
)
