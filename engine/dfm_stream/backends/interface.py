"""A back end owns memory and runs graphs on it. State, steps and chunking are the engine's business."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dfm_stream.model_folder import Graph, Shape

Array = NDArray[np.float32]


class CallSize(NamedTuple):
    """The first two axes of a graph's inputs."""

    streams: int
    frames: int


ONE_FRAME = CallSize(1, 1)
CPU_BATCH_SIZES = (32, 8, 3, 1)
GPU_BATCH_SIZES = (512, 128, *CPU_BATCH_SIZES)


class Buffer(Protocol):
    """A float32 tensor at a fixed address on the device. It starts at zero."""

    def write(self, values: Array | float) -> None: ...

    def read(self) -> Array:
        """The values, valid until the buffer is next written or run into."""
        ...


OwnBuffer = TypeVar("OwnBuffer", bound=Buffer)


class Backend(Protocol[OwnBuffer]):
    # A pool runs the graphs at these fixed numbers of streams, which fall to 1.
    batch_sizes: tuple[int, ...]

    def allocate(self, shape: Shape) -> OwnBuffer: ...

    def bind(
        self, graph: Graph, size: CallSize, inputs: Mapping[str, OwnBuffer], outputs: Mapping[str, OwnBuffer]
    ) -> Callable[[], object]:
        """A call that runs the graph on buffers of this size. Binding may overwrite the outputs."""
        ...
