"""`--record`: the raw and the cleaned audio as two aligned FLAC files, which stay readable after a crash."""

import itertools
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile

from dfm_stream.alignment import DelayRemover
from dfm_stream.enhancer import Enhancer
from dfm_stream.live.session import Status


class Recorder:
    """Starts a new pair of files at each reconnection. It never replaces a file."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._failed = folder, False
        self._files: list[soundfile.SoundFile] = []

    def update(self, status: Status) -> None:
        if status.enhancer is None:
            self.close()
        elif status.blocks and not self._failed:
            try:
                self._write(status, status.enhancer)
            except (OSError, AssertionError, soundfile.SoundFileError) as error:  # A short write is an assertion.
                # A full disk must not take the microphone out of a call.
                self._failed = True
                print(f"recording in {self._folder} stopped: {error or 'the disk is full'}", file=sys.stderr)

    def close(self) -> None:
        while self._files:
            self._files.pop().close()

    def _write(self, status: Status, enhancer: Enhancer) -> None:
        if not self._files:
            stamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
            stems = (stamp + (f"_{take}" if take else "") for take in itertools.count())
            stem = next(stem for stem in stems if not any(self._folder.glob(f"{stem}-*")))
            for kind, rate in (("raw", enhancer.sample_rate), ("clean", enhancer.output_rate)):
                path = self._folder / f"{stem}-{kind}.flac"
                self._files.append(soundfile.SoundFile(path, "x", rate, 1, "PCM_24"))
            self._align = DelayRemover(enhancer.latency_samples)
        raw, clean = self._files
        raw.write(np.concatenate([block.raw for block in status.blocks]))
        clean.write(self._align(np.concatenate([block.clean for block in status.blocks])))
