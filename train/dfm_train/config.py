"""The TOML config. Every key has a default, and an unknown key is an error."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from dfm_stream.errors import DfmError
from dfm_stream.flow import MAX_STEPS, Flow
from dfm_stream.signal_format import SignalFormat

BUNDLED_CONFIGS = Path(__file__).parent / "configs"

Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
StepCount = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Channels = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
# Sabine's formula reaches no lower in the largest room.
Reverberation = Annotated[float, Field(ge=0.15, le=2)]

# The keys of [network] that leave the encoder as it is.
VELOCITY_NET_KEYS = {"velocity", "velocity_blocks", "ncsnpp_channels", "condition_width", "conditioning", "predicts"}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkConfig(Section):
    encoder: Literal["bands", "dccrn"] = "bands"
    bins_per_patch: PositiveInt = 4
    patch_width: PositiveInt = 48
    bands: PositiveInt = 20
    band_width: Annotated[int, Field(ge=4)] = 64
    encoder_blocks: PositiveInt = 3
    full_band_width: PositiveInt = 128
    patch_convs: PositiveInt = 1
    filter_frames: PositiveInt = 1
    dccrn_channels: Channels = (32, 64, 128, 256, 256, 256)
    velocity: Literal["refiner", "ncsnpp"] = "refiner"
    velocity_blocks: NonNegativeInt = 1
    ncsnpp_channels: Channels = (128, 128, 256, 256, 256, 256, 256)
    condition_width: PositiveInt = 256
    conditioning: Literal["state", "time", "both", "none"] = "state"
    predicts: Literal["data", "velocity"] = "data"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        choices = (self.encoder, self.conditioning, self.predicts)
        if self.velocity == "refiner" and choices != ("bands", "state", "data"):
            raise ValueError('another encoder, conditioning or predicts needs velocity = "ncsnpp"')
        if self.velocity == "ncsnpp" and not self.velocity_blocks:
            raise ValueError('velocity = "ncsnpp" needs velocity_blocks of 1 or more')
        return self


class DataConfig(Section):
    weights: dict[str, Positive] = {}
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.04
    validation_scenes: PositiveInt = 128
    segment_seconds: Annotated[float, Field(ge=0.2)] = 1.5
    segments_per_scene: PositiveInt = 3
    snr_db: tuple[float, float] = (-5, 22)
    rooms: PositiveInt = 96
    t60_seconds: tuple[Reverberation, Reverberation] = (0.18, 0.6)
    distance_metres: tuple[Positive, Positive] = (0.15, 1.0)
    reverb: Probability = 0.12
    babble: Probability = 0.12
    synthetic_noise: Probability = 0.22
    clean_speech: Probability = 0.06
    noise_alone: Probability = 0.02
    level_jump: Probability = 0.14
    clipping: Probability = 0.03
    codec: Probability = 0
    narrow_band: Probability = 0.06
    held_vowel: Probability = 0.03
    whisper: Probability = 0.02
    rumble: Probability = 0
    floor_removed: Probability = 0

    @field_validator("snr_db", "t60_seconds", "distance_metres")
    @classmethod
    def _lowest_first(cls, ends: tuple[float, float]) -> tuple[float, float]:
        return min(ends), max(ends)


class LossConfig(Section):
    magnitude: Weight = 14
    over_suppression: Weight = 1.5
    complex: Weight = 6
    waveform_db: Weight = 0.07
    disturbance: Weight = 0.7
    high_band: Weight = 1
    spectrograms: Weight = 0
    log_spectrum: Weight = 0
    contrast: Annotated[float, Field(ge=0, lt=1)] = 0
    alignment: Weight = 0
    teacher: str = "facebook/wav2vec2-base-960h"


class StageConfig(Section):
    steps: NonNegativeInt = 1000
    batch: PositiveInt = 8
    repeats: PositiveInt = 1
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: Positive = 2.5e-3
    weight_decay: Weight = 0.02
    warmup_steps: NonNegativeInt = 100
    decay_fraction: Probability = 0.4
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.995
    validate_every: PositiveInt = 2000


class VelocityConfig(StageConfig):
    points: Literal["iterates", "path", "paper"] = "iterates"
    # Iterates: each batch takes one of these step counts.
    step_counts: Annotated[tuple[StepCount, ...], Field(min_length=1)] = (2, 2, 3, 5)
    # Iterates: gradients stay in their step, or pass through earlier ones and the encoder, or also train the encoder.
    gradients: Literal["step", "through", "encoder"] = "step"
    # Path: the Gaussian noise at ζ = 0.
    sigma: Weight = 0.5


class DifficultyConfig(StageConfig):
    predicts: Literal["isnr", "gsnr", "zeta"] = "isnr"
    max_steps: StepCount = 5
    step_decay: Positive = 0.3
    # What `steps="auto"` should average on the validation scenes.
    mean_steps: Annotated[float, Field(ge=1)] = 1.2


class Config(Section):
    version: Literal[1] = 1
    seed: NonNegativeInt = 0
    compile: bool = False
    checkpoint_seconds: Weight = 60
    signal: SignalFormat = SignalFormat()
    flow: Flow = Flow()
    network: NetworkConfig = NetworkConfig()
    data: DataConfig = DataConfig()
    loss: LossConfig = LossConfig()
    discriminative: StageConfig = StageConfig()
    velocity: VelocityConfig = VelocityConfig()
    difficulty: DifficultyConfig = DifficultyConfig()

    @property
    def most_steps(self) -> int:
        """That `steps="auto"` can take."""
        return self.flow.steps or self.difficulty.max_steps

    @model_validator(mode="after")
    def _sections_fit(self) -> Self:
        refines = self.network.velocity == "refiner"
        if self.signal.heard_bins and not (refines and self.flow.sigma and self.flow.starts_from == "noisy"):
            raise ValueError("signal.heard_bins needs the refiner, and a flow.sigma added to the noisy frames")
        if self.loss.alignment and not (refines and self.velocity.points != "paper"):
            raise ValueError('loss.alignment needs the refiner, and velocity.points other than "paper"')
        return self


def load_config(name_or_path: str) -> Config:
    bundled = {path.stem: path for path in BUNDLED_CONFIGS.glob("*.toml")}
    path = bundled.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise DfmError(f"no config at {path}; the bundled ones are {', '.join(sorted(bundled))}")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise DfmError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise DfmError(f"{path} is not valid TOML: {error}") from None
    if not table:
        raise DfmError(f"{path} is empty; start from a copy of {bundled['default']}")
    return parse_config(table, str(path))


def parse_config(table: dict[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        problems = [_describe(problem["loc"], problem["type"], problem["msg"]) for problem in error.errors()]
        raise DfmError(f"{source}: {'; '.join(problems)}") from None


def _describe(location: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(map(str, location))
    if key == "version":
        return "version must be the number 1, without quotes; for a higher one, upgrade dfm-stream"
    if kind not in ("extra_forbidden", "unexpected_keyword_argument"):
        return (f"{key}: " if key else "") + message.removeprefix("Value error, ")
    defaults = Config().model_dump()
    known = [*defaults, *(f"{name}.{k}" for name, keys in defaults.items() if isinstance(keys, dict) for k in keys)]
    return f"unknown key {key}" + "".join(f" (did you mean {k}?)" for k in difflib.get_close_matches(key, known, 1))
