"""Lines a stream's output up with its input."""

from typing import Any

from numpy.typing import NDArray


class DelayRemover:
    """Drops the first `delay` samples of a stream of chunks."""

    def __init__(self, delay: int) -> None:
        self._left = delay

    def __call__(self, chunk: NDArray[Any]) -> NDArray[Any]:
        dropped = min(self._left, len(chunk))
        self._left -= dropped
        return chunk[dropped:]
