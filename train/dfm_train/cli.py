"""`dfm-train`"""

import argparse
from pathlib import Path

from platformdirs import user_cache_path

from dfm_stream.cli.command import Command, count

CORPUS_CACHE = user_cache_path("dfm-stream") / "corpus"


def _train(arguments: argparse.Namespace) -> None:
    from dfm_train.checkpoint import BEST_FILE
    from dfm_train.comparison import compare
    from dfm_train.config import load_config
    from dfm_train.recipe import Sources, train

    config = load_config(arguments.config)
    sources = Sources(arguments.speech, arguments.noise, arguments.cache, arguments.device, arguments.workers)
    if not arguments.compare:
        train(config, sources, arguments.output, arguments.init)
        print(f"The best weights are in {arguments.output / BEST_FILE}")
    elif table := compare(config, sources, arguments.output, arguments.init):
        print(table)


main = Command("dfm-train", "Train a DFM model. Run the same command again to resume.", _train, extra="train")
main.add_argument("config", nargs="?", default="default", help="a TOML file or a bundled config (default: default)")
main.add_argument("--speech", type=Path, nargs="+", required=True, metavar="FOLDER", help="a subfolder per speaker")
main.add_argument("--noise", type=Path, nargs="+", required=True, metavar="FOLDER", help="a subfolder per source")
main.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for checkpoints and curves")
main.add_argument(
    "--init", nargs="?", const="default", metavar="WEIGHTS", help="start from these weights, or from the shipped ones"
)
main.add_argument("--compare", action="store_true", help="train CFM, ARF, CFM+DL and DFM alike, and print a table")
main.add_argument("--device", default="cpu", help="cpu or cuda[:N] (default: cpu)")
main.add_argument("--workers", type=count(0), default=0, help="extra processes that mix data; a GPU wants 8 or more")
main.add_argument("--cache", type=Path, default=CORPUS_CACHE, metavar="FOLDER", help="for decoded audio")
