"""Checkpoints: safetensors files whose metadata holds the format version, the config and the progress.

Tensor names start with their group. `weights` is the model to export. A checkpoint that can be
resumed also has `live`, `average`, `optimiser` and any training `aids`.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dfm_stream.atomic import atomic_path
from dfm_stream.errors import DfmError
from dfm_train.config import Config, parse_config
from dfm_train.networks.model import DfmModel

FORMAT_VERSION = 1
METADATA_KEY = "dfm_checkpoint"
BUNDLED_WEIGHTS = Path(__file__).parent / "weights"
# The files of a run folder.
BEST_FILE, RESUME_FILE = "weights.safetensors", "resume.safetensors"


def scores_file(stage: str) -> str:
    return f"{stage}-scores.json"


@dataclass
class Checkpoint:
    config: Config
    groups: dict[str, dict[str, Tensor]]
    # One entry for each stage that shaped `weights`: its name, steps, hours of audio and validation scores.
    history: list[dict[str, Any]] = field(default_factory=list)
    progress: dict[str, Any] = field(default_factory=dict)

    def model(self) -> DfmModel:
        model = DfmModel(self.config)
        try:
            model.load_state_dict(self.groups.get("weights", {}))
        except RuntimeError:
            raise DfmError("the checkpoint is damaged: its weights do not fit its own config") from None
        return model.eval()

    def save(self, path: Path) -> None:
        header = {
            "version": FORMAT_VERSION,
            "config": self.config.model_dump(mode="json"),
            "history": self.history,
            "progress": self.progress,
        }
        tensors = {
            f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        with atomic_path(path) as partial:
            save_file(tensors, partial, {METADATA_KEY: json.dumps(header)})


def load_checkpoint(name_or_path: str | Path) -> Checkpoint:
    """Takes a file, a run folder, or the name of bundled weights."""
    bundled = {path.stem: path for path in BUNDLED_WEIGHTS.glob("*.safetensors")}
    path = bundled.get(str(name_or_path), Path(name_or_path).expanduser())
    if path.is_dir():
        path /= BEST_FILE
    if not path.is_file():
        raise DfmError(f"no checkpoint at {path}; the bundled weights are {', '.join(sorted(bundled))}")
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[METADATA_KEY])
            if header["version"] != FORMAT_VERSION:
                raise DfmError(f"{path} has checkpoint version {header['version']}; upgrade dfm-stream to read it")
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key)
        return Checkpoint(parse_config(header["config"], str(path)), groups, header["history"], header["progress"])
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise DfmError(f"{path} is not a dfm-train checkpoint, or is damaged ({error})") from None
