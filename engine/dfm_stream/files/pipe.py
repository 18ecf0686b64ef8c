"""Raw PCM from one stream to another, block by block as it arrives, with the same length and no lag."""

from io import BufferedIOBase

import numpy as np

from dfm_stream.alignment import DelayRemover
from dfm_stream.enhancer import Enhancer
from dfm_stream.errors import DfmError

SAMPLE_TYPES = {"s16le": "<i2", "f32le": "<f4"}
READ_BYTES = 1 << 20


def enhance_pipe(
    source: BufferedIOBase, target: BufferedIOBase, enhancer: Enhancer, channels: int, sample_format: str
) -> int:
    """Returns how many bytes at the end were too few to make a sample for every channel."""
    dtype = np.dtype(SAMPLE_TYPES[sample_format])
    align, waiting, started = DelayRemover(enhancer.latency_samples), b"", False
    while data := source.read1(READ_BYTES):
        if not started and data.startswith((b"RIFF", b"fLaC", b"OggS")):
            raise DfmError(f"standard input must be raw {sample_format} samples; have ffmpeg write -f {sample_format}")
        started = True
        waiting += data
        whole = len(waiting) - len(waiting) % (dtype.itemsize * channels)
        target.write(align(enhancer.process(np.frombuffer(waiting[:whole], dtype).reshape(-1, channels))).tobytes())
        target.flush()
        waiting = waiting[whole:]
    target.write(align(enhancer.flush()).tobytes())
    target.flush()
    return len(waiting)
