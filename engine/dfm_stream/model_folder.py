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

FORMAT_VERSION = 2
# What version 1 left out.
VERSION_1 = {"flow": {}, "timed": False}
MANIFEST = "model.json"
BUNDLED_MODELS = Path(__file__).parent / "models"
GRAPH_NAMES = ("encoder", "velocity")
MAX_TENSOR = 2**26

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    name: str
    onnx: bytes
    # The same graph for one frame of one stream, with fewer nodes.
    one_frame_onnx: bytes
    # Per stream, of the inputs `state_0`, `state_1`, … and the outputs `next_state_0`, …
    state_shapes: tuple[Shape, ...]

    @property
    def files(self) -> dict[str, bytes]:
        return dict(zip(_file_names(self.name), (self.onnx, self.one_frame_onnx), strict=True))

    @property
    def checksums(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}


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
        graphs = (self.encoder, self.velocity)
        manifest = {
            "version": FORMAT_VERSION,
            "signal": asdict(self.signal),
            "flow": asdict(self.flow),
            "timed": self.timed,
            "latent_width": self.latent_width,
            "max_steps": self.max_steps,
            "step_decay": self.step_decay,
            **{graph.name: {"sha256": graph.checksums, "state_shapes": graph.state_shapes} for graph in graphs},
            "training": training,
        }
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
        files = self.encoder.files | self.velocity.files | {MANIFEST: f"{{\n{lines}\n}}\n".encode()}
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
        if manifest["version"] in (1, FORMAT_VERSION):
            return _parse(manifest | VERSION_1 if manifest["version"] == 1 else manifest, folder)
    except (KeyError, TypeError, ValueError, OverflowError, FileNotFoundError) as error:
        problem = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else error
        raise DfmError(f"the model at {folder} is damaged ({problem}); export it again") from None
    raise DfmError(
        f"the model at {folder} has format version {manifest['version']!r}, and this release reads up to "
        f"{FORMAT_VERSION}; upgrade dfm-stream"
    )


def _file_names(graph: str) -> tuple[str, str]:
    return f"{graph}.onnx", f"{graph}-one-frame.onnx"


def _parse(manifest: dict[str, Any], folder: Path) -> Model:
    graphs = []
    for name in GRAPH_NAMES:
        shapes = tuple(tuple(map(int, shape)) for shape in manifest[name]["state_shapes"])
        general, one_frame = ((folder / file).read_bytes() for file in _file_names(name))
        graphs.append(Graph(name, general, one_frame, shapes))
        for file, checksum in graphs[-1].checksums.items():
            if checksum != manifest[name]["sha256"][file]:
                raise ValueError(f"{file} does not match its checksum")
    signal = SignalFormat(**{**manifest["signal"], "band_edges": tuple(map(int, manifest["signal"]["band_edges"]))})
    max_steps, step_decay = int(manifest["max_steps"]), float(manifest["step_decay"])
    flow, timed = Flow(**manifest["flow"]), bool(manifest["timed"])
    model = Model(signal, flow, timed, int(manifest["latent_width"]), max_steps, step_decay, *graphs)
    shapes = (*model.state_shapes, (model.latent_width,))
    sizes_fit = all(min(shape) > 0 and math.prod(shape) < MAX_TENSOR for shape in shapes)
    if not (sizes_fit and 1 <= max_steps <= MAX_STEPS and 0 < step_decay < 100):
        raise ValueError("a size, max_steps or step_decay is out of range")
    return model
