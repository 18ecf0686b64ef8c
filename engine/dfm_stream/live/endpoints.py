"""Microphones and outputs as users name them: by index, or by part of a name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dfm_stream.errors import DfmError

Kind = Literal["input", "output"]


class UnavailableError(DfmError):
    """A device or the sound server is not there now, and may come back."""


@dataclass(frozen=True)
class Endpoint:
    index: int
    # Stays the same when the device is plugged in again.
    name: str
    description: str
    is_default: bool = False

    def __str__(self) -> str:
        return self.name if self.description in ("", self.name) else f"{self.description} ({self.name})"

    @property
    def listing(self) -> str:
        return f"{'*' if self.is_default else ' '}{self.index:4}  {self}"


def find_endpoint(endpoints: Sequence[Endpoint], wanted: str, kind: Kind) -> Endpoint:
    text = wanted.strip().casefold()
    for matches in (
        [endpoint for endpoint in endpoints if text == endpoint.name.casefold()],
        [endpoint for endpoint in endpoints if text in (str(endpoint.index), endpoint.description.casefold())],
        [endpoint for endpoint in endpoints if text in str(endpoint).casefold() and not text.isdecimal()],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DfmError(f"{wanted!r} matches more than one {kind}:\n{listing(matches)}")
    raise UnavailableError(f"no {kind} matches {wanted!r}. There are:\n{listing(endpoints)}")


def listing(endpoints: Sequence[Endpoint]) -> str:
    return "\n".join(endpoint.listing for endpoint in endpoints) or "   (none)"
