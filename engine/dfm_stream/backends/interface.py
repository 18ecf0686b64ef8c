"""A back end owns memory and runs graphs on it. State, steps and chunking are the engine's business."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dfm_stream.model_folder import Graph

Array = NDArray[np.float32]


class CallSize(NamedTuple):
    """The first two axes of a graph's inputs."""

    streams: int
    frames: int


ONE_FRAME = CallSize(1, 1)
CPU_BATCH_SIZES = (32, 8, 3, 1)
GPU_BATCH_SIZES = (512, 128, *CPU_BATCH_SIZES)


class Memory(Protocol):
    """Float32 values at a fixed address on the device, with a twin on the host. Both start at zero."""

    address: int
    host: Array

    def upload(self, count: int) -> None:
        """Send the first `count` values, ahead of any later call."""
        ...

    def download(self) -> None:
        """Wait for the earlier calls, and fetch every value."""
        ...


class Tensor(NamedTuple):
    """A part of some `Memory`, which must outlive it."""

    address: int
    host: Array


Call = Callable[[], object]


class Backend(Protocol):
    # A pool runs the graphs at these fixed numbers of streams, which fall to 1.
    batch_sizes: tuple[int, ...]

    def allocate(self, count: int) -> Memory: ...

    def bind(self, graph: Graph, size: CallSize, tensors: Mapping[str, Tensor]) -> Call:
        """A call that runs the graph on tensors of this size, named as its ports. Binding may overwrite the outputs."""
        ...
