"""Pairs inputs with outputs, and enhances them on several threads. One bad file does not stop the rest."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from dfm_stream.audio_files import find_audio
from dfm_stream.errors import DfmError
from dfm_stream.files.encoding import CONTAINERS, container_for
from dfm_stream.files.recording import enhance_recording
from dfm_stream.interrupts import interruptible_result
from dfm_stream.options import Options

PROGRESS_STEP = 0.002


class StoppedError(Exception):
    """Unwinds a worker after Ctrl-C, which removes its unfinished file."""


def plan(inputs: Sequence[Path], output: Path, output_is_folder: bool) -> list[tuple[Path, Path]]:
    for path in inputs:
        if not path.exists():
            raise DfmError(f"{path} does not exist")
    if len(inputs) == 1 and not inputs[0].is_dir() and not (output_is_folder or output.is_dir()):
        container_for(output)
        return [(inputs[0], output)]
    if output.is_file() or (output.suffix.lower() in CONTAINERS and not (output_is_folder or output.is_dir())):
        raise DfmError(f"the output must be a folder when the input is a folder or several files, not {output}")
    jobs = []
    for path in inputs:
        if not path.is_dir():
            jobs.append((path, output / path.name))
            continue
        found = find_audio(path, frozenset(CONTAINERS))
        # An output folder inside the input holds earlier results, not more work.
        if path.resolve() in output.resolve().parents:
            found = [file for file in found if not file.resolve().is_relative_to(output.resolve())]
        if not found:
            raise DfmError(f"{path} holds no audio or video files")
        jobs += [(file, output / file.relative_to(path)) for file in found]
    sources_by_target: dict[Path, Path] = {}
    sources = {source.resolve() for source, _ in jobs}
    for source, target in jobs:
        if target.resolve() in sources and target.resolve() != source.resolve():
            raise DfmError(f"{source} would be written to {target}, which is also an input")
        if (other := sources_by_target.setdefault(target, source)) != source:
            raise DfmError(f"both {other} and {source} would be written to {target}")
    return [(source, target) for target, source in sources_by_target.items()]


def enhance_all(
    jobs: Sequence[tuple[Path, Path]],
    options: Options,
    report: Callable[[str], None],
    *,
    overwrite: bool,
    threads: int,
    plot: Path | None,
) -> int:
    """Returns how many files failed."""
    console, stop = Console(stderr=True), threading.Event()
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    bar = progress.add_task("enhancing", total=len(jobs))

    def enhance_one(source: Path, target: Path) -> bool:
        shown = 0.0

        def on_progress(share: float) -> None:
            nonlocal shown
            if stop.is_set():
                raise StoppedError
            if share - shown > PROGRESS_STEP:
                progress.advance(bar, share - shown)
                shown = share

        try:
            if target.exists() and not overwrite:
                raise DfmError(f"{target} exists; pass --overwrite to replace it")
            # An original that holds more than the output would is never replaced.
            in_place = target.exists() and target.samefile(source)
            for note in enhance_recording(source, target, options, on_progress, plot, must_be_whole=in_place):
                report(f"{source}: {note}")
        except (DfmError, OSError) as error:
            report(f"{source}: {error}")
            return False
        finally:
            progress.advance(bar, 1 - shown)
        return True

    with progress, ThreadPoolExecutor(threads) as pool:
        try:
            started = [pool.submit(enhance_one, *job) for job in jobs]
            return [interruptible_result(work) for work in started].count(False)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
