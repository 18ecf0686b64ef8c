"""What happens to a mixture on its way from the microphone: clipping, lossy codecs and telephone lines."""

import io

import numpy as np
import soundfile
from scipy.signal import cheby1, sosfiltfilt

from dfm_stream.stft import Samples

# Each comes back with no delay. The last three are the telephone's.
CODECS = (
    ("OGG", "OPUS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
    ("WAV", "ULAW"),
    ("WAV", "IMA_ADPCM"),
    ("WAV", "GSM610"),
)


def clip(rng: np.random.Generator, samples: Samples, rate: int) -> Samples:
    limit = np.abs(samples).max() * np.float32(rng.uniform(0.25, 0.8))
    return samples.clip(-limit, limit)


def transcode(rng: np.random.Generator, samples: Samples, rate: int) -> Samples:
    return _through_codec(rng, samples, rate, *CODECS[rng.integers(len(CODECS))])


def telephone_line(rng: np.random.Generator, samples: Samples, rate: int, factor: int) -> Samples:
    """At `rate` over `factor`, through a random Chebyshev filter and, half the time, µ-law."""
    narrow = decimate(samples, factor, int(rng.integers(4, 13)), 10 ** rng.uniform(-2, 0), rng.uniform(0.82, 1))
    return _through_codec(rng, narrow, rate // factor, "WAV", "ULAW") if rng.random() < 0.5 else narrow


def decimate(samples: Samples, factor: int, order: int = 8, ripple_db: float = 0.05, edge: float = 0.9) -> Samples:
    """With no delay. The Chebyshev filter's `edge` is a share of the new bandwidth."""
    return np.asarray(sosfiltfilt(cheby1(order, ripple_db, edge / factor, output="sos"), samples)[::factor], np.float32)


def _through_codec(rng: np.random.Generator, samples: Samples, rate: int, container: str, codec: str) -> Samples:
    # About 10 to 30 kbit/s for Opus.
    squeeze = None if container == "WAV" else rng.uniform(0.9, 0.985)
    scale, file = 2 * np.abs(samples).max() + np.float32(1e-12), io.BytesIO()
    soundfile.write(file, samples / scale, rate, codec, format=container, compression_level=squeeze)
    file.seek(0)
    decoded: Samples = soundfile.read(file, len(samples), dtype="float32", fill_value=0)[0] * scale
    return decoded
