"""Writing a file so that it is either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dfm_stream.errors import DfmError


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces `target`, with its permissions, only if the block finishes."""
    if target.exists() and not target.is_file():
        raise DfmError(f"cannot write {target}: it is not a regular file")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.urandom(8).hex()}.partial{target.suffix}")
    try:
        partial.touch(0o600 if target.exists() else 0o666)
        mode = partial.stat().st_mode
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        # Some writers make the file anew, with permissions of their own.
        partial.chmod(target.stat().st_mode if target.exists() else mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
