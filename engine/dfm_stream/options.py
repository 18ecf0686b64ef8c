"""The options that every interface shares, checked and turned into what the engine works with."""

import math
from numbers import Integral, Real
from os import PathLike
from typing import Literal, TypedDict

from dfm_stream.errors import DfmError
from dfm_stream.flow import MAX_STEPS

MIN_RATE, MAX_RATE = 8000, 192000
MAX_BLOCK_MS = 1000


class Options(TypedDict, total=False):
    device: str
    backend: str
    model: str | PathLike[str]
    steps: int | Literal["auto"]
    block_ms: float | None
    max_attenuation_db: float | None


def whole_rate(rate: float) -> int:
    if not (_is_number(rate, MIN_RATE, MAX_RATE) and rate == int(rate)):
        raise DfmError(f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}")
    return int(rate)


def fixed_steps(steps: int | Literal["auto"]) -> int | None:
    """None lets each block choose."""
    if steps == "auto":
        return None
    if not is_count(steps, MAX_STEPS):
        raise DfmError(f'steps must be "auto" or a whole number from 1 to {MAX_STEPS}, not {steps!r}')
    return int(steps)


def block_frames(block_ms: float | None, hop_ms: float) -> int:
    if block_ms is None:
        return 1
    if not _is_number(block_ms, hop_ms, MAX_BLOCK_MS) or block_ms % hop_ms:
        raise DfmError(f"the block must be a multiple of {hop_ms:g} ms up to {MAX_BLOCK_MS}, not {block_ms!r}")
    return round(block_ms / hop_ms)


def dry_share(max_attenuation_db: float | None) -> float:
    """The share of the input that is left as it came."""
    if max_attenuation_db is None:
        return 0.0
    if not _is_number(max_attenuation_db, 0, math.inf):
        raise DfmError(f"the maximum attenuation must be 0 dB or more, not {max_attenuation_db!r}")
    return math.pow(10, -float(max_attenuation_db) / 20)


def is_count(value: object, most: int) -> bool:
    return isinstance(value, Integral) and _is_number(value, 1, most)


def _is_number(value: object, least: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most
