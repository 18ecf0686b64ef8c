"""The C ring buffer, as the worker sees it."""

import ctypes
import importlib.util
import weakref
from ctypes import c_int64, c_void_p
from typing import Any, Literal, cast

import numpy as np

from dfm_stream.stft import Samples

_spec = importlib.util.find_spec("dfm_stream.live._ring")
if _spec is None or _spec.origin is None:
    raise ImportError("the C ring buffer is not built; install the package with pip")
# Quick calls keep the GIL, because taking it back can mean waiting for another thread.
_quick, _blocking = ctypes.PyDLL(_spec.origin), ctypes.CDLL(_spec.origin)
for _function, _result, _arguments in (
    (_quick.ring_new, c_void_p, [c_int64, c_int64]),
    (_quick.ring_free, None, [c_void_p]),
    (_quick.ring_close, None, [c_void_p]),
    (_quick.ring_set_patience, None, [c_void_p, c_int64]),
    (_quick.ring_fill, c_int64, [c_void_p]),
    (_quick.ring_shortfalls, c_int64, [c_void_p]),
    (_quick.ring_device_glitches, c_int64, [c_void_p]),
    (_quick.ring_ns_since_played, c_int64, [c_void_p]),
    (_quick.ring_write, c_int64, [c_void_p, c_void_p, c_int64]),
    (_quick.ring_read, c_int64, [c_void_p, c_void_p, c_int64]),
    (_blocking.ring_wait, c_int64, [c_void_p, c_int64]),
    (_blocking.ring_wait_for_sound, c_int64, [c_void_p, c_int64]),
):
    _function.restype, _function.argtypes = _result, cast(Any, _arguments)


def callback_address(kind: Literal["input", "output"]) -> int:
    """Of the PortAudio callback whose user data is a ring's `address`."""
    return ctypes.cast(_quick.capture_callback if kind == "input" else _quick.playback_callback, c_void_p).value or 0


class Ring:
    """Frames of shape (frames, channels), between one producer and one consumer."""

    def __init__(self, capacity: int, channels: int) -> None:
        self.channels = channels
        self.address: int = _quick.ring_new(capacity, channels)
        if not self.address:
            raise MemoryError
        weakref.finalize(self, _quick.ring_free, self.address).atexit = False

    @property
    def fill(self) -> int:
        return int(_quick.ring_fill(self.address))

    @property
    def shortfalls(self) -> int:
        """Callbacks that found the ring full (capture) or empty (playback)."""
        return int(_quick.ring_shortfalls(self.address))

    @property
    def device_glitches(self) -> int:
        return int(_quick.ring_device_glitches(self.address))

    @property
    def seconds_since_played(self) -> float:
        """Negative until playback has started."""
        return int(_quick.ring_ns_since_played(self.address)) / 1e9

    def set_patience(self, seconds: float) -> None:
        """How long the playback callback may wait for a late block. Set it before the stream starts."""
        _quick.ring_set_patience(self.address, round(seconds * 1e9))

    def write(self, frames: Samples) -> int:
        """Returns how many fitted. A single column goes to every channel."""
        block = np.empty((len(frames), self.channels), np.float32)
        block[:] = frames
        return int(_quick.ring_write(self.address, block.ctypes.data, len(block)))

    def read(self, most: int) -> Samples:
        block = np.empty((most, self.channels), np.float32)
        return block[: _quick.ring_read(self.address, block.ctypes.data, most)]

    def wait(self, frames: int) -> int:
        """Sleep until the capture callback has delivered `frames`. Returns the fill, or 0 once closed."""
        return int(_blocking.ring_wait(self.address, frames))

    def wait_for_sound(self, most: int) -> int:
        """Sleep through up to `most` frames of zeros. Returns how many came before a sound or the close."""
        return int(_blocking.ring_wait_for_sound(self.address, most))

    def close(self) -> None:
        _quick.ring_close(self.address)
