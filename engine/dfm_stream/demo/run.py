"""`dfm-stream --demo`"""

import itertools
from pathlib import Path

import numpy as np
import soundfile

from dfm_stream.bench.timing import time_blocks
from dfm_stream.demo import RECORDING
from dfm_stream.enhancer import Enhancer
from dfm_stream.files.picture import Picture
from dfm_stream.options import Options
from dfm_stream.stft import Samples

NAMES = ("before.wav", "after.wav", "spectrograms.png")


def run_demo(folder: Path, options: Options) -> None:
    noisy, rate = soundfile.read(RECORDING, dtype="float32")
    enhancer = Enhancer(rate, **options)
    picture = Picture(enhancer)
    blocks: list[Samples] = []
    timing = time_blocks(enhancer, noisy, blocks.append)
    clean = np.concatenate([*blocks, enhancer.flush()])[enhancer.latency_samples :]
    picture.before.add(noisy)
    picture.after.add(clean)

    # Whatever is there may be the user's own, so a second run takes the next free name.
    folders = (folder / f"take-{take}" if take > 1 else folder for take in itertools.count(1))
    folder = next(folder for folder in folders if not any((folder / name).exists() for name in NAMES))
    folder.mkdir(parents=True, exist_ok=True)
    before, after, spectrograms = (folder / name for name in NAMES)
    for path, samples, own_rate in ((before, noisy, rate), (after, clean, enhancer.output_rate)):
        with path.open("xb") as file:
            soundfile.write(file, samples, own_rate, format="WAV")
    picture.save(spectrograms)
    print(
        f"Streamed {len(noisy) / rate:.1f} s of noisy speech at {rate} Hz, in blocks of {timing.block_ms:g} ms, "
        f"on {options.get('device', 'cpu')}.\n"
        f"  latency           {1000 * enhancer.latency_samples / enhancer.output_rate:g} ms\n"
        f"  block time        p50 {timing.p50_ms:.2f} ms, p99 {timing.p99_ms:.2f} ms, max {timing.max_ms:.2f} ms\n"
        f"  real-time factor  {timing.real_time_factor:.3f}\n"
        f"  steps per block   {timing.mean_steps:.2f}\n"
        f"Listen to {before} and {after}, or look at {spectrograms}."
    )
