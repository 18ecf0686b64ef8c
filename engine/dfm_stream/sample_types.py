"""The caller's arrays to the engine's (channel, sample) float32, and back to what the caller uses."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dfm_stream.errors import DfmError
from dfm_stream.stft import Samples

MAX_CHANNELS = 32


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    # Empty for one-dimensional mono, and otherwise (channels,).
    channel_shape: tuple[int, ...]

    def restore(self, channels: Samples) -> NDArray[Any]:
        audio = channels.T if self.channel_shape else channels[0]
        if self.dtype.kind == "i":
            audio = np.rint(audio).clip(-32768, 32767)
        return np.ascontiguousarray(audio, self.dtype)


def to_channels(audio: ArrayLike) -> tuple[Samples, Layout]:
    """Samples keep their scale: the engine follows the level, so ±1 and ±32768 give the same result."""
    if isinstance(audio, bytes | bytearray | str):
        raise DfmError(f"audio must be an array, not {type(audio).__name__}; for PCM use np.frombuffer(data, np.int16)")
    array = np.asarray(audio)
    if array.dtype.char not in "fdh":
        raise DfmError(f"audio must be float32, float64 or int16, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise DfmError(f"audio must have the shape (samples,) or (samples, channels), not {array.shape}")
    if array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS:
        raise DfmError(
            f"audio of shape {array.shape} has {array.shape[1]} channels, and 1 to {MAX_CHANNELS} are supported. "
            "The shape must be (samples, channels): if yours is (channels, samples), transpose it"
        )
    channels = np.ascontiguousarray(array.T if array.ndim == 2 else array[None], np.float32)
    return channels, Layout(array.dtype, array.shape[1:])
