"""The names of compute devices and back ends."""

import re

from dfm_stream.errors import DfmError

BACKENDS = ("onnxruntime", "tensorrt")


def parse_device(name: str) -> int | None:
    """The GPU's index, or None for the CPU."""
    match = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,3}))?", str(name).strip().lower())
    if not match:
        raise DfmError(f"unknown device {name!r}: use cpu, cuda or cuda:N")
    return int(match[2] or 0) if match[1] else None
