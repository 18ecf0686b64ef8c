import numpy as np
import pytest

from dfm_stream.frames import FrameCodec
from dfm_stream.signal_format import SignalFormat
from dfm_stream.stft import Stft


def encoded(rate, scale=1.0):
    spectra = Stft(rate // 100, 2)(np.random.default_rng(0).standard_normal(rate // 5, np.float32) * scale)
    codec = FrameCodec(SignalFormat())
    levels = codec.track_level(spectra)
    return codec, spectra, codec.encode(spectra, levels), levels


@pytest.mark.parametrize("rate", [8000, 16000, 22000, 48000, 192000])
@pytest.mark.parametrize("gain", [1.0, 0.1])
def test_a_gain_on_the_frames_reaches_every_bin(rate, gain):
    codec, spectra, frames, levels = encoded(rate)
    decoded = codec.decode(frames * np.float32(gain**0.3), frames, levels, spectra)
    np.testing.assert_allclose(decoded, spectra * gain, rtol=1e-4, atol=1e-7)


def test_frames_do_not_depend_on_the_level():
    np.testing.assert_allclose(encoded(48000, 2.0**-10)[2], encoded(48000, 2.0**15)[2], atol=1e-5)


def test_bands_above_the_signal_are_empty():
    assert not encoded(8000)[2][:, :, 81:].any()
