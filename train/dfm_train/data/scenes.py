"""One scene: a talker in noise, as a microphone might pick it up, with the clean target beside it.

Filters, gains and mixing act on spectra, which the model needs anyway.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dfm_stream.signal_format import SignalFormat
from dfm_stream.stft import OverlapAdd, Samples, Spectra, Stft
from dfm_train.config import DataConfig
from dfm_train.data import damage, targets, tracks, voices
from dfm_train.data.corpus import Corpus
from dfm_train.data.rooms import Rooms
from dfm_train.data.synthetic import GENERATORS, rumble
from dfm_train.data.tracks import Rng

WIDE_RATE, FULL_RATE = 16000, 48000


@dataclass
class Scene:
    noisy: Spectra
    clean: Spectra
    # For each frame, the RMS of active speech. Errors are judged against it.
    speech_level: NDArray[np.float32]


@dataclass
class SceneMixer:
    speech: Corpus
    noise: Corpus
    rooms: Rooms
    config: DataConfig
    signal: SignalFormat

    def mix(self, rng: Rng, frames: int) -> Scene:
        group, speed = self.speech.draw_group(rng), float(np.exp(rng.uniform(-0.15, 0.12)))
        clip = self.speech.draw_clip(rng, group)
        # Above a recording's bandwidth the true speech is unknown, so most scenes end where it does.
        bandwidth = max(clip.bandwidth_hz * speed, 7000)
        if bandwidth < 9000:
            bandwidth = WIDE_RATE / 2
        if rng.random() < 0.08:
            bandwidth = FULL_RATE / 2
        if rng.random() < 0.3 or self.signal.heard_bins:
            bandwidth = min(bandwidth, WIDE_RATE / 2)
        if rng.random() < self.config.narrow_band:
            bandwidth = int(rng.choice([3400, 4000, 4000, 5512, 7000, 11025, 12000]))
        rate = WIDE_RATE if bandwidth <= WIDE_RATE / 2 else FULL_RATE
        length = frames * self.signal.hop_samples(rate)

        heard, clean = self._voice(rng, tracks.talker(rng, self.speech, group, clip, rate, speed, length), rate)
        noise = self._noise(rng, rate, length)
        if rng.random() < self.config.clean_speech:
            snr_db = rng.uniform(25, 70)
        else:
            snr_db = rng.uniform(*self.config.snr_db)
            if self.config.floor_removed and rng.random() < self.config.floor_removed:
                clean = targets.without_floor(clean)
        if rng.random() < self.config.noise_alone:
            heard = clean = np.zeros_like(clean)
        scene = Scene(heard + noise * np.float32(10 ** (-snr_db / 20)), clean, np.ones(frames, np.float32))
        for share, harm in ((self.config.clipping, damage.clip), (self.config.codec, damage.transcode)):
            if rng.random() < share:
                self._damage(rng, scene, rate, harm)
        if self.signal.heard_bins:
            factor = max(int(rate / 2 / (self.signal.heard_bins * self.signal.bin_hz)), 1)
            self._damage(rng, scene, rate, partial(damage.telephone_line, factor=factor))
        if rng.random() < self.config.level_jump:
            _jump_level(rng, scene)
        stop_band = np.float32(10 ** -rng.uniform(3, 6))
        for spectra in (scene.noisy, scene.clean):
            spectra[:, int(bandwidth / self.signal.bin_hz) + 1 :] *= stop_band
        return scene

    def _spectra(self, samples: Samples, rate: int) -> Spectra:
        return Stft(self.signal.hop_samples(rate), self.signal.hops_per_window)(samples)

    def _voice(self, rng: Rng, voice: Samples, rate: int) -> tuple[Spectra, Spectra]:
        """The voice at the microphone and the target, scaled so that the active target has unit power."""
        if self.config.rumble:
            voice = targets.without_rumble(voice, rate)
        if rng.random() < self.config.held_vowel:
            voice = voices.hold_vowel(rng, voice, rate)
        if rng.random() < self.config.reverb:
            heard, clean = (self._spectra(part, rate) for part in self.rooms.reverberate(rng, voice, rate))
        else:
            heard = clean = self._spectra(voice, rate)
            if rng.random() < self.config.whisper:
                heard = clean = voices.whisper(rng, clean, self.signal.bin_hz)
        response = self._equaliser(rng, clean.shape[1], ripple_db=2.5, tilt_db=(-1.5, 1.5))
        response /= _active_rms(clean * response)
        return heard * response, clean * response

    def _noise(self, rng: Rng, rate: int, length: int) -> Spectra:
        """One to three layers, with unit power in all."""
        layers = []
        for layer in range(rng.choice([1, 2, 3], p=[0.45, 0.4, 0.15])):
            kind, tilt_db = rng.random(), (-4.0, 2.0)
            if kind < self.config.babble:
                samples = tracks.babble(rng, self.speech, rate, length)
            elif kind < self.config.babble + self.config.synthetic_noise:
                generate, _, tilt_db = GENERATORS[rng.choice(len(GENERATORS), p=[row[1] for row in GENERATORS])]
                samples = generate(rng, rate, length)
            else:
                samples = tracks.recorded_noise(rng, self.noise, rate, length)
            if rng.random() < (0.5 if kind < self.config.babble else 0.2):
                samples = self.rooms.reverberate(rng, samples, rate)[0]
            spectra = self._spectra(samples, rate)
            spectra *= self._equaliser(rng, spectra.shape[1], ripple_db=4, tilt_db=tilt_db)
            if rng.random() < 0.25:
                spectra *= _random_curve(rng, np.linspace(0, 1, len(spectra)), rng.integers(2, 12), 4)[:, None]
            spectra *= np.float32(10 ** (-rng.uniform(0, 20) / 20 if layer else 0) / _rms(spectra))
            layers.append(spectra)
        if self.config.rumble and rng.random() < self.config.rumble:
            spectra = self._spectra(rumble(rng, rate, length), rate)
            layers.append(spectra * np.float32(10 ** (rng.uniform(-10, 15) / 20) / _rms(spectra)))
        noise = sum(layers[1:], layers[0])
        return noise * np.float32(1 / _rms(noise))

    def _equaliser(self, rng: Rng, bins: int, ripple_db: float, tilt_db: tuple[float, float]) -> Samples:
        """A smooth random response; the tilt is per octave."""
        octaves = np.log2(np.maximum(np.arange(bins) * self.signal.bin_hz, 40) / 40)
        tilt = 10 ** (rng.uniform(*tilt_db) * octaves / 20)
        return np.asarray(_random_curve(rng, octaves / 9.3, 10, ripple_db) * tilt, np.float32)

    def _damage(self, rng: Rng, scene: Scene, rate: int, harm: Callable[[Rng, Samples, int], Samples]) -> None:
        """`harm` may lower the rate."""
        delay = self.signal.hops_per_window - 1
        samples = OverlapAdd(self.signal.hop_samples(rate), self.signal.hops_per_window)(scene.noisy)
        harmed = harm(rng, samples, rate)
        scene.noisy = self._spectra(harmed, rate * len(harmed) // len(samples))
        scene.clean = np.pad(scene.clean[:-delay], ((delay, 0), (0, 0)))


def _jump_level(rng: Rng, scene: Scene) -> None:
    """Change the gain at one moment, or mute the start."""
    moment = rng.integers(len(scene.noisy))
    gain = np.float32(10 ** (rng.uniform(-30, 30) / 20))
    muted = rng.random() < 0.15
    for spectra in (scene.noisy, scene.clean):
        spectra[moment:] *= gain
        if muted:
            spectra[: moment // 2] = 0
    scene.speech_level[moment:] = gain


def _random_curve(rng: Rng, positions: NDArray[np.floating], knots: int | np.integer, spread_db: float) -> Samples:
    decibels = np.interp(positions, np.linspace(0, 1, knots), rng.normal(0, spread_db, knots))
    return np.asarray(10 ** (decibels / 20), np.float32)


def _frame_power(spectra: Spectra) -> NDArray[np.float32]:
    parts = spectra.view(np.float32)
    return np.asarray(np.einsum("tk,tk->t", parts, parts))


def _rms(spectra: Spectra) -> float:
    return float(np.sqrt(_frame_power(spectra).mean())) + 1e-12


def _active_rms(spectra: Spectra) -> float:
    power = _frame_power(spectra)
    return float(np.sqrt(power[power >= 0.02 * power.mean()].mean())) + 1e-12
