"""What the user sees: meters in a terminal, and plain log lines elsewhere."""

import math
import time
from collections import deque

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from dfm_stream.live.session import Status
from dfm_stream.live.worker import BlockReport
from dfm_stream.stft import Samples

TIMED_BLOCKS = 1000
LOG_SECONDS = 60
FLOOR_DB, METER_CELLS = -90.0, 30


class Display:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False) if self._console.is_terminal else None
        self._recent: deque[BlockReport] = deque(maxlen=TIMED_BLOCKS)
        self._connection, self._logged_at = "", time.monotonic()
        self._dropouts = 0

    def update(self, status: Status) -> None:
        self._recent.extend(status.blocks)
        self._dropouts = status.dropouts
        if status.connection != self._connection:
            self._connection = status.connection
            self._console.print(status.connection, soft_wrap=True)
        if status.enhancer is None or not status.blocks:
            return
        if self._live:
            self._live.start()
            self._live.update(Text("\n".join(self._meters(status)), no_wrap=True), refresh=True)
        elif time.monotonic() - self._logged_at >= LOG_SECONDS:
            self._logged_at = time.monotonic()
            self._console.print(self._timing(), soft_wrap=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        elif self._recent:
            self._console.print(self._timing(), soft_wrap=True)

    def _timing(self) -> str:
        times = sorted(block.work_seconds * 1000 for block in self._recent)
        steps = sum(block.steps for block in self._recent) / len(times)
        return (
            f"block time p50 {times[len(times) // 2]:.2f} ms, p99 {times[len(times) * 99 // 100]:.2f} ms; "
            f"{steps:.2f} steps per block; {self._dropouts} dropouts"
        )

    def _meters(self, status: Status) -> list[str]:
        assert status.enhancer is not None
        raw, clean = _level([block.raw for block in status.blocks]), _level([block.clean for block in status.blocks])
        engine = status.enhancer.latency_samples / status.enhancer.output_rate
        delay = status.device_seconds + engine + status.blocks[-1].queued_seconds
        limit = status.max_attenuation_db
        strength = "full strength" if limit is None else f"at most {limit:g} dB" if limit else "BYPASS"
        return [
            f"in   {_bar(raw)} {raw:5.0f} dB",
            f"out  {_bar(clean)} {clean:5.0f} dB   removed {max(raw - clean, 0):.0f} dB ({strength})",
            self._timing(),
            f"delay about {delay * 1000:.0f} ms    keys: b bypass, - weaker, + stronger, q quit",
        ]


def _level(blocks: list[Samples]) -> float:
    power = float(np.square(np.nan_to_num(np.concatenate(blocks)), dtype=np.float64).mean())
    return max(10 * math.log10(power + 1e-20), FLOOR_DB)


def _bar(decibels: float) -> str:
    return ("█" * round(METER_CELLS * (1 - min(decibels, 0) / FLOOR_DB))).ljust(METER_CELLS, "·")
