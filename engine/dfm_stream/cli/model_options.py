"""The options of every command that runs a model."""

import argparse
from typing import TYPE_CHECKING, Literal

from dfm_stream.devices import BACKENDS

if TYPE_CHECKING:
    from dfm_stream.options import Options


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--device", default="cpu", help="cpu or cuda[:N] (default: cpu)")
    group.add_argument("--backend", choices=BACKENDS, default=BACKENDS[0], help="(default: %(default)s)")
    group.add_argument("--model", default="default", metavar="NAME|PATH", help="bundled, or made by dfm-export")
    group.add_argument("--steps", type=_steps, default="auto", metavar="auto|N", help="Euler steps (default: auto)")
    group.add_argument("--block-ms", type=float, metavar="MS", help="audio per step decision (default: 10)")
    group.add_argument("--max-attenuation", type=float, metavar="DB", help="remove at most this much (default: all)")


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
