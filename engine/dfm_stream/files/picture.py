"""Before and after spectrograms, with the steps taken. Memory stays flat, however long the audio."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dfm_stream.atomic import atomic_path
from dfm_stream.enhancer import Enhancer
from dfm_stream.stft import Samples, Stft

MAX_COLUMNS = 2048
RANGE_DB = 75


class Columns:
    """The means of a growing series of rows, in at most `MAX_COLUMNS` equal spans."""

    def __init__(self, width: int) -> None:
        self._sums, self._span, self.rows = np.zeros((MAX_COLUMNS, width)), 1, 0

    def add(self, rows: NDArray[np.generic]) -> None:
        while self.rows + len(rows) > MAX_COLUMNS * self._span:
            self._sums = np.concatenate([self._sums[::2] + self._sums[1::2], np.zeros_like(self._sums[::2])])
            self._span *= 2
        np.add.at(self._sums, (self.rows + np.arange(len(rows))) // self._span, rows)
        self.rows += len(rows)

    def means(self) -> NDArray[np.float64]:
        return self._sums[: max(self.rows // self._span, 1)] / self._span


class Spectrogram:
    def __init__(self, hop: int) -> None:
        self._hop, self._stft, self._waiting = hop, Stft(hop, 4), np.zeros(0, np.float32)
        self.power = Columns(2 * hop + 1)

    def add(self, samples: Samples) -> None:
        waiting = np.concatenate((self._waiting, np.nan_to_num(samples, posinf=0, neginf=0)))
        whole = len(waiting) // self._hop * self._hop
        self.power.add(np.abs(self._stft(waiting[:whole])).astype(np.float64) ** 2)
        self._waiting = waiting[whole:]


class Picture:
    def __init__(self, enhancer: Enhancer) -> None:
        rates = (enhancer.sample_rate, enhancer.output_rate)
        self._hop_seconds, self._top_khz = enhancer.hop_samples / rates[0], [rate / 2000 for rate in rates]
        self.before, self.after = (Spectrogram(enhancer.hop_samples * rate // rates[0]) for rate in rates)
        self._steps = Columns(1)
        enhancer.on_frames = lambda steps, _: self._steps.add(steps[:, None])

    def save(self, path: Path) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        seconds = max(self.before.power.rows, 1) * self._hop_seconds
        images = [10 * np.log10(side.power.means().T + 1e-20) for side in (self.before, self.after)]
        top = max(images[0].max(), -120)
        figure = Figure((10, 6), layout="constrained")
        *panels, steps_panel = figure.subplots(3, sharex=True, height_ratios=[4, 4, 1])
        for panel, image, khz, title in zip(panels, images, self._top_khz, ("before", "after"), strict=True):
            extent = (0, seconds, 0, khz)
            panel.imshow(image, "magma", origin="lower", aspect="auto", extent=extent, vmin=top - RANGE_DB, vmax=top)
            panel.set(ylabel=f"{title} (kHz)", ylim=(0, min(self._top_khz[1], 24)))
        steps = self._steps.means()[:, 0]
        steps_panel.stairs(steps, np.linspace(0, seconds, len(steps) + 1), fill=True)
        steps_panel.set(xlabel="seconds", ylabel="steps", ylim=(0, max(steps.max(), 2) + 0.5))
        steps_panel.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        with atomic_path(path) as partial:
            figure.savefig(partial, format="png", dpi=100)
