"""An exported model: `model.json` beside the ONNX graphs. See docs/model-format.md."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dfm_stream.atomic import atomic_path
from dfm_stream.errors import DfmError
from dfm_stream.flow import MAX_STEPS, Flow
from dfm_stream.signal_format import SignalFormat

FORMAT_VERSION = 3
# What version 1 left out.
VERSION_1 = {"flow": {}, "timed": False}
MANIFEST = "model.json"
BUNDLED_MODELS = Path(__file__).parent / "models"
NETWORKS, WHOLE_STEPS = ("encoder", "velocity"), ("first-step", "later-step")
MAX_TENSOR = 2**26

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    name: str
    onnx: bytes
    # Per stream, of the inputs `state_0`, `state_1`, … and the outputs `next_state_0`, …
    state_shapes: tuple[Shape, ...]

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.onnx).hexdigest()

    def mismatch(self) -> DfmError:
        return DfmError(f"the model is damaged ({self.name}.onnx does not match {MANIFEST}); export it again")


@dataclass(frozen=True)
class Model:
    signal: SignalFormat
    flow: Flow
    # Whether the velocity net takes ζ.
    timed: bool
    latent_width: int
    max_steps: int
    step_decay: float
    encoder: Graph
    velocity: Graph
    # Both networks as one graph, for one frame of one stream: the first call's, and a later call's. Since version 3.
    whole_steps: tuple[Graph, ...] = ()

    @property
    def state_shapes(self) -> tuple[Shape, ...]:
        return (*self.encoder.state_shapes, *self.velocity.state_shapes)

    @property
    def first_call_takes_x(self) -> bool:
        """Otherwise x is x0 and there is no ζ, which saves copies."""
        return bool(self.flow.sigma) or self.timed

    def most_steps(self, fixed_steps: int | None) -> int:
        return fixed_steps or self.flow.steps or self.max_steps

    def most_calls(self, fixed_steps: int | None) -> int:
        return self.most_steps(fixed_steps) * self.flow.calls_per_step

    def save(self, folder: Path, training: list[dict[str, Any]]) -> None:
        graphs = (self.encoder, self.velocity, *self.whole_steps)
        manifest = {
            "version": FORMAT_VERSION,
            "signal": asdict(self.signal),
            "flow": asdict(self.flow),
            "timed": self.timed,
            "latent_width": self.latent_width,
            "max_steps": self.max_steps,
            "step_decay": self.step_decay,
            **{graph.name: _describe(graph) for graph in graphs},
            "training": training,
        }
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
        files = {f"{graph.name}.onnx": graph.onnx for graph in graphs} | {MANIFEST: f"{{\n{lines}\n}}\n".encode()}
        for name, content in files.items():
            with atomic_path(folder / name) as partial:
                partial.write_bytes(content)


def load_model(name_or_path: str | PathLike[str]) -> Model:
    bundled = {manifest.parent.name: manifest.parent for manifest in BUNDLED_MODELS.glob(f"*/{MANIFEST}")}
    is_bundled = isinstance(name_or_path, str) and name_or_path in bundled
    folder = bundled[str(name_or_path)] if is_bundled else Path(name_or_path).expanduser()
    if folder.name == MANIFEST:
        folder = folder.parent
    if not (folder / MANIFEST).is_file():
        raise DfmError(
            f"no model at {folder}: name a bundled one ({', '.join(sorted(bundled))}) or a folder made by dfm-export"
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] in range(1, FORMAT_VERSION + 1):
            return _parse(manifest | VERSION_1 if manifest["version"] == 1 else manifest, folder)
    except (KeyError, TypeError, ValueError, OverflowError, FileNotFoundError) as error:
        problem = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else error
        raise DfmError(f"the model at {folder} is damaged ({problem}); export it again") from None
    raise DfmError(
        f"the model at {folder} has format version {manifest['version']!r}, and this release reads up to "
        f"{FORMAT_VERSION}; upgrade dfm-stream"
    )


def _describe(graph: Graph) -> dict[str, Any]:
    return {"sha256": {f"{graph.name}.onnx": graph.checksum}, "state_shapes": graph.state_shapes}


def _load_graph(name: str, description: dict[str, Any], folder: Path) -> Graph:
    file, shapes = f"{name}.onnx", tuple(tuple(map(int, shape)) for shape in description["state_shapes"])
    graph = Graph(name, (folder / file).read_bytes(), shapes)
    if graph.checksum != description["sha256"][file]:
        raise ValueError(f"{file} does not match its checksum")
    return graph


def _parse(manifest: dict[str, Any], folder: Path) -> Model:
    names = NETWORKS + WHOLE_STEPS if manifest["version"] >= 3 else NETWORKS
    encoder, velocity, *whole_steps = (_load_graph(name, manifest[name], folder) for name in names)
    signal = SignalFormat(**{**manifest["signal"], "band_edges": tuple(map(int, manifest["signal"]["band_edges"]))})
    max_steps, step_decay = int(manifest["max_steps"]), float(manifest["step_decay"])
    flow, timed = Flow(**manifest["flow"]), bool(manifest["timed"])
    latent_width = int(manifest["latent_width"])
    model = Model(signal, flow, timed, latent_width, max_steps, step_decay, encoder, velocity, tuple(whole_steps))
    shapes = (*model.state_shapes, (model.latent_width,))
    sizes_fit = all(min(shape) > 0 and math.prod(shape) < MAX_TENSOR for shape in shapes)
    if not (sizes_fit and 1 <= max_steps <= MAX_STEPS and 0 < step_decay < 100):
        raise ValueError("a size, max_steps or step_decay is out of range")
    return model
