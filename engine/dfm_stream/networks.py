"""One stream's passes through the encoder and the velocity net, on any back end.

Each Euler step has recurrent state of its own, which stays on the device. It lives in two sets of
buffers that take turns as input and output, so it is never copied.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dfm_stream.backends.interface import Array, Backend, Buffer
from dfm_stream.frames import Frames
from dfm_stream.model_folder import Graph, Model

# Graphs run at these fixed numbers of frames. Other counts are made up from them.
CALL_FRAMES = (32, 8, 1)


class Prediction(NamedTuple):
    """One row for each frame. Valid until the next pass."""

    # The clean frames x̂1.
    estimate: Frames
    # Hidden features for the next step.
    carry: Array
    # Difficulty and speech probability.
    assessment: Array


class Ports:
    """The buffers around the graphs at one call size, shared by all steps."""

    def __init__(self, model: Model, backend: Backend[Any], frames: int) -> None:
        def allocate(*shape: int) -> Buffer:
            buffer: Buffer = backend.allocate((1, frames, *shape))
            return buffer

        self.x0, self.x, self.estimate = (allocate(2, model.signal.frame_width) for _ in range(3))
        self.z, self.carry, self.next_carry = (allocate(model.latent_width) for _ in range(3))
        self.assessment = allocate(2)


class StepMemory:
    def __init__(self, model: Model, backend: Backend[Any]) -> None:
        self.buffers: dict[str, list[list[Buffer]]] = {
            graph.name: [[backend.allocate((1, *shape)) for shape in graph.state_shapes] for _ in range(2)]
            for graph in (model.encoder, model.velocity)
        }
        # Which of the two sets holds the current state.
        self.turn = 0

    def clear(self) -> None:
        for sets in self.buffers.values():
            for buffer in sets[self.turn]:
                buffer.write(0.0)


class Networks:
    def __init__(self, model: Model, backend: Backend[Any], steps: int) -> None:
        self._model, self._backend = model, backend
        self._memories = [StepMemory(model, backend) for _ in range(steps)]
        self._ports: dict[int, Ports] = {}
        self._calls: dict[tuple[int, int, int], tuple[Callable[[], object], ...]] = {}

    def predict(self, step: int, x0: Frames, *iterate: Array) -> Prediction:
        """Run one step on these frames. After the first step, `iterate` is x and the previous carry."""
        if len(x0) in CALL_FRAMES:
            return self._call(step, x0, *iterate)
        pieces, start = [], 0
        for frames in CALL_FRAMES:
            while len(x0) - start >= frames:
                piece = self._call(step, *(rows[start : start + frames] for rows in (x0, *iterate)))
                pieces.append([rows.copy() for rows in piece])
                start += frames
        return Prediction(*map(np.concatenate, zip(*pieces, strict=True)))

    def warm_up(self, most_frames: int) -> None:
        """Load, bind and run now all that passes of up to `most_frames` frames can need."""
        for frames in (size for size in CALL_FRAMES if size <= most_frames):
            x0 = np.zeros((frames, 2, self._model.signal.frame_width), np.float32)
            for step in [*range(len(self._memories))] * 2:
                self._call(step, x0)
        self.reset()

    def reset(self) -> None:
        for memory in self._memories:
            memory.clear()

    def _call(self, step: int, x0: Frames, *iterate: Array) -> Prediction:
        memory = self._memories[step]
        key = (step, len(x0), memory.turn)
        encode, estimate = self._calls.get(key) or self._bind(*key)
        ports = self._ports[len(x0)]
        ports.x0.write(x0)
        if iterate:
            ports.x.write(iterate[0])
            ports.carry.write(iterate[1])
        encode()
        estimate()
        memory.turn ^= 1
        return Prediction(ports.estimate.read()[0], ports.next_carry.read()[0], ports.assessment.read()[0])

    def _bind(self, step: int, frames: int, turn: int) -> tuple[Callable[[], object], ...]:
        if frames not in self._ports:
            self._ports[frames] = Ports(self._model, self._backend, frames)
        ports = self._ports[frames]

        def bind(graph: Graph, inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> Callable[[], object]:
            sets = self._memories[step].buffers[graph.name]
            inputs |= {f"state_{i}": buffer for i, buffer in enumerate(sets[turn])}
            outputs |= {f"next_state_{i}": buffer for i, buffer in enumerate(sets[1 - turn])}
            return self._backend.bind(graph, frames, inputs, outputs)

        x, carry = (ports.x, ports.carry) if step else (ports.x0, ports.z)
        calls = self._calls[step, frames, turn] = (
            bind(self._model.encoder, {"x": x}, {"z": ports.z, "assessment": ports.assessment}),
            bind(
                self._model.velocity,
                {"x": x, "x0": ports.x0, "z": ports.z, "carry": carry},
                {"estimate": ports.estimate, "next_carry": ports.next_carry},
            ),
        )
        return calls
