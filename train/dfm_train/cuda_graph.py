"""Records a function's GPU kernels once and replays them: a small net's kernels take less time than launching them."""

from collections.abc import Callable

import torch
from torch.utils import _pytree as trees

# Compiling, tuning and first allocations cannot be recorded.
PLAIN_CALLS = 3


class Replayed[**Inputs, Result]:
    """`function` takes and returns nested tensors of fixed shapes, and never waits for the GPU."""

    def __init__(self, function: Callable[Inputs, Result]) -> None:
        self._function, self._calls, self._graph = function, 0, torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Result:
        self._calls += 1
        if self._calls <= PLAIN_CALLS:
            torch.cuda.synchronize()
            # Autograd remembers the stream, so these run on the one that will record.
            with torch.cuda.stream(self._stream):
                self._result = self._function(*args, **kwargs)
            torch.cuda.synchronize()
            return self._result
        if self._calls == PLAIN_CALLS + 1:
            self._inputs = trees.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
            # The data loader pins memory on another thread meanwhile.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function(*self._inputs[0], **self._inputs[1])
        for recorded, given in zip(trees.tree_leaves(self._inputs), trees.tree_leaves((args, kwargs)), strict=True):
            recorded.copy_(given)
        self._graph.replay()
        result: Result = trees.tree_map_only(torch.Tensor, torch.clone, self._result)
        return result
