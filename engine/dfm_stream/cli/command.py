"""What all commands share: `--version`, and errors without tracebacks."""

import argparse
import atexit
import gc
import sys
from collections.abc import Callable, Sequence

from dfm_stream import __version__
from dfm_stream.errors import DfmError

INTERRUPTED = 130


class Command(argparse.ArgumentParser):
    """A parser that, when called, runs its action and returns the exit status."""

    def __init__(
        self, name: str, description: str, action: Callable[[argparse.Namespace], int | None], extra: str | None = None
    ) -> None:
        super().__init__(prog=name, description=description)
        self.add_argument("--version", action="version", version=f"dfm-stream {__version__}")
        self._action, self._extra = action, extra

    def __call__(self, argv: Sequence[str] | None = None) -> int:
        # Collecting Numba's objects at exit would take a fifth of a short run. But Triton reports what is left.
        if argv is None and self._extra is None:
            atexit.register(gc.freeze)
        try:
            return self._action(self.parse_args(argv)) or 0
        except (DfmError, OSError) as error:
            self.complain(error)
        except ModuleNotFoundError as error:
            if self._extra is None:
                raise
            self.complain(f'{error.name} is missing. In a dfm-stream checkout, run: pip install ".[{self._extra}]"')
        except KeyboardInterrupt:
            return INTERRUPTED
        return 1

    def complain(self, problem: object) -> None:
        print(f"{self.prog}: {problem}", file=sys.stderr)


def count(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse
