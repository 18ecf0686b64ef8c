"""Scores dfm-stream and its peers on one test set, and prints a Markdown table."""

import argparse
from pathlib import Path

from dfm_train.evaluation.scoring import Denoiser, engine, evaluate, find_pairs, unprocessed
from peers import PEERS, FilledDeepFilterNet3, Peer


def afresh(peer: type[Peer]) -> Denoiser:
    return lambda noisy, rate: (peer().process_whole(noisy, rate), {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clean", type=Path)
    parser.add_argument("noisy", type=Path)
    parser.add_argument("--no-dnsmos", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="rows whose names start with these")
    arguments = parser.parse_args()
    denoisers = {
        "dfm-stream": engine({}),
        "dfm-stream, 1 step": engine({"steps": 1}),
        "dfm-stream, 2 steps": engine({"steps": 2}),
        "dfm-stream, 5 steps": engine({"steps": 5}),
        "noisy input": unprocessed,
        **{name: afresh(peer) for name, peer in PEERS.items()},
        "DeepFilterNet3, filled": afresh(FilledDeepFilterNet3),
    }
    pairs, measures = find_pairs(arguments.noisy, arguments.clean), list[str]()
    for name, denoise in denoisers.items():
        if not name.startswith(tuple(arguments.only)):
            continue
        figures = evaluate(denoise, pairs, with_dnsmos=not arguments.no_dnsmos)
        if not measures:
            measures = list(figures)
            print("| |", " | ".join(measures), "|\n|" + "---|" * (len(measures) + 1))
        cells = (f"{figures[m].mean:.3f} ± {figures[m].interval or 0:.2f}" if m in figures else "" for m in measures)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
