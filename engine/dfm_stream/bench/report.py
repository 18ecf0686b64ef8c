"""A sweep's results as a table, as JSON rows and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dfm_stream.atomic import atomic_path
from dfm_stream.bench.cases import Result

STAGE_NAMES = {
    "stft": "STFT",
    "encoder": "encoder",
    "velocity": "velocity net",
    "overlap_add": "overlap-add",
    "python": "Python",
}
# Each column's key, heading and format.
CASE = (("backend", "back end", ""), ("rate", "rate", ""), ("streams", "streams", ""), ("steps", "steps", ""))
BLOCK = ("block_ms", "block ms", "g")
TIMES = (
    ("latency_ms", "latency ms", ".1f"),
    *((f"{name.replace('.', '_')}_ms", f"{name} ms", ".3f") for name in ("p50", "p99", "p99.9", "max")),
    ("real_time_factor", "real-time factor", ".4f"),
    ("deadline_misses", "missed", ""),
    ("mean_steps", "steps used", ".2f"),
)
COSTS = (
    *((f"{stage}_ms", f"{name} ms", ".3f") for stage, name in STAGE_NAMES.items()),
    ("start_up_seconds", "start-up s", ".2f"),
    ("peak_memory_mb", "peak MB", ".0f"),
)


def as_row(result: Result) -> dict[str, Any]:
    case, timing = result.case, dict(vars(result.timing))
    del timing["milliseconds"]
    stages = {f"{stage}_ms": spent for stage, spent in timing.pop("stage_ms").items()}
    return {
        "backend": case.options["backend"],
        "rate": case.rate,
        "streams": case.streams,
        "steps": case.options["steps"],
        "latency_ms": result.latency_ms,
        **timing,
        **stages,
        "start_up_seconds": result.start_up_seconds,
        "peak_memory_mb": result.peak_memory_mb,
    }


def tables(results: Sequence[Result]) -> str:
    rows = [as_row(result) for result in results]
    return "\n\n".join(_table(rows, (*CASE, BLOCK, *figures)) for figures in (TIMES, COSTS))


def _table(rows: Sequence[dict[str, Any]], columns: Sequence[tuple[str, str, str]]) -> str:
    cells = [
        [heading, *("" if row[key] is None else format(row[key], form) for row in rows)]
        for key, heading, form in columns
    ]
    padded = ([cell.rjust(max(map(len, column))) for cell in column] for column in cells)
    return "\n".join(map("  ".join, zip(*padded, strict=True)))


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4 + 0.2 * len(results)), layout="constrained")
    tails, stages = figure.subplots(1, 2)
    labels = [
        "{backend}, {rate} Hz, {streams} × {block_ms:g} ms, steps {steps}".format(**as_row(result))
        for result in results
    ]
    for label, result in zip(labels, results, strict=True):
        times = np.sort(result.timing.milliseconds)
        tails.loglog(times, np.arange(len(times), 0, -1) / len(times), label=label, drawstyle="steps-pre")
    tails.set(xlabel="block time, ms", ylabel="share of blocks that take this long or longer")
    tails.legend(fontsize="small")
    rows, left = np.arange(len(results)), np.zeros(len(results))
    for stage, name in STAGE_NAMES.items():
        shares = [100 * r.timing.stage_ms[stage] / r.timing.block_ms / r.case.streams for r in results]
        stages.barh(rows, shares, left=left, label=name)
        left += shares
    stages.set(xlabel="% of real time, for each stream", yticks=rows, yticklabels=labels)
    stages.invert_yaxis()
    stages.legend(fontsize="small")
    figure.suptitle(title, parse_math=False)
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png")
