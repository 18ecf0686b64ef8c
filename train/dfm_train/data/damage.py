"""What happens to a mixture on its way from the microphone: clipping and lossy codecs."""

import io

import numpy as np
import soundfile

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
    container, codec = CODECS[rng.integers(len(CODECS))]
    # About 10 to 30 kbit/s for Opus.
    squeeze = None if container == "WAV" else rng.uniform(0.9, 0.985)
    scale, file = 2 * np.abs(samples).max() + np.float32(1e-12), io.BytesIO()
    soundfile.write(file, samples / scale, rate, codec, format=container, compression_level=squeeze)
    file.seek(0)
    decoded: Samples = soundfile.read(file, len(samples), dtype="float32", fill_value=0)[0] * scale
    return decoded
