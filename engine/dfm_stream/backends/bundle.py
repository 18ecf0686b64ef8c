"""Tensors that share one piece of memory, so that a single copy moves them all to or from a GPU."""

import itertools
import math
from collections.abc import Sequence

from dfm_stream.backends.interface import Backend, Tensor
from dfm_stream.model_folder import Shape

# TensorRT needs addresses that are multiples of 256 bytes.
ALIGNMENT = 64


class Bundle:
    def __init__(self, backend: Backend, shapes: Sequence[Shape]) -> None:
        counts = [math.prod(shape) for shape in shapes]
        self._starts = [0, *itertools.accumulate(math.ceil(count / ALIGNMENT) * ALIGNMENT for count in counts)]
        self.memory = memory = backend.allocate(self._starts[-1])
        self.tensors = [
            Tensor(memory.address + start * memory.host.itemsize, memory.host[start : start + count].reshape(shape))
            for start, count, shape in zip(self._starts, counts, shapes, strict=False)
        ]

    def upload(self, tensors: int = -1) -> None:
        """The first few, or by default all."""
        self.memory.upload(self._starts[tensors])
