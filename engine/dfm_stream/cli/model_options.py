"""The options of every command that runs a model."""

import argparse
import itertools
from typing import TYPE_CHECKING, Any, Literal

from dfm_stream.devices import BACKENDS

if TYPE_CHECKING:
    from dfm_stream.options import Options

SWEPT = ("backend", "steps", "block_ms")


def add_model_options(parser: argparse.ArgumentParser, *, sweep: bool = False) -> None:
    """With `sweep`, the `SWEPT` options take several values: see `each_combination`."""
    group = parser.add_argument_group("model")

    def add_swept(name: str, default: object, **settings: Any) -> None:
        group.add_argument(name, nargs="+" if sweep else None, default=[default] if sweep else default, **settings)

    group.add_argument("--device", default="cpu", help="cpu or cuda[:N] (default: cpu)")
    add_swept("--backend", BACKENDS[0], choices=BACKENDS, help=f"(default: {BACKENDS[0]})")
    group.add_argument("--model", default="default", metavar="NAME|PATH", help="bundled, or made by dfm-export")
    add_swept("--steps", "auto", type=_steps, metavar="auto|N", help="solver steps (default: auto)")
    add_swept("--block-ms", None, type=float, metavar="MS", help="audio per step decision (default: 10)")
    group.add_argument("--max-attenuation", type=float, metavar="DB", help="remove at most this much (default: all)")


def each_combination(arguments: argparse.Namespace) -> list[argparse.Namespace]:
    combinations = itertools.product(*(getattr(arguments, name) for name in SWEPT))
    return [argparse.Namespace(**vars(arguments) | dict(zip(SWEPT, values, strict=True))) for values in combinations]


def model_options(arguments: argparse.Namespace) -> "Options":
    return {
        "device": arguments.device,
        "backend": arguments.backend,
        "model": arguments.model,
        "steps": arguments.steps,
        "block_ms": arguments.block_ms,
        "max_attenuation_db": arguments.max_attenuation,
    }


def model_arguments(arguments: argparse.Namespace) -> list[str]:
    """The same options, for another command's line."""
    options = {name.removesuffix("_db").replace("_", "-"): value for name, value in model_options(arguments).items()}
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def _steps(text: str) -> int | Literal["auto"]:
    if text.strip().lower() == "auto":
        return "auto"
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a whole number")
    return int(text)
