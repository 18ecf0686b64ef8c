"""Times dfm-stream and its peers hop by hop on one thread, taking turns, and prints a Markdown table."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soxr

from dfm_stream.demo import RECORDING
from dfm_stream.enhancer import Enhancer
from dfm_stream.files.decoding import read_mono
from hops import Blocks, Timed, run_hops
from peers import PEERS

ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, nargs="?", default=RECORDING)
    audio, audio_rate = read_mono(parser.parse_args().audio, 60)
    subjects: dict[str, tuple[int, int, Callable[[Blocks], Timed]]] = {}
    for name, enhancer in {
        "dfm-stream": Enhancer(48000),
        "dfm-stream, 1 step": Enhancer(48000, steps=1),
        "dfm-stream, 2 steps": Enhancer(48000, steps=2),
        "dfm-stream, 5 steps": Enhancer(48000, steps=5),
        "dfm-stream, 1 step, 16 kHz": Enhancer(16000, steps=1),
    }.items():
        enhancer.warm_up()
        subjects[name] = (enhancer.sample_rate, enhancer.block_samples, partial(run_hops, enhancer.process))
    subjects |= {name: (peer.rate, peer.hop, peer().run) for name, peer in PEERS.items()}

    seconds: dict[str, list[float]] = {name: [] for name in subjects}
    for _ in range(ROUNDS):
        for name, (rate, hop, run) in subjects.items():
            samples = soxr.resample(audio, audio_rate, rate)
            seconds[name].extend(run(samples[: len(samples) // hop * hop].reshape(-1, hop))[1])
    print("| | kHz | hop ms | p50 ms | p99 ms | real-time factor |\n|---|---|---|---|---|---|")
    for name, (rate, hop, _) in subjects.items():
        p50, p99 = np.percentile(seconds[name], [50, 99]) * 1000
        factor = np.mean(seconds[name]) * rate / hop
        print(f"| {name} | {rate / 1000:g} | {1000 * hop / rate:g} | {p50:.3f} | {p99:.3f} | {factor:.4f} |")


if __name__ == "__main__":
    main()
