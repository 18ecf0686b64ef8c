"""`dfm-eval`"""

import argparse
import json
from pathlib import Path

from dfm_stream.atomic import atomic_path
from dfm_stream.cli.command import Command
from dfm_stream.cli.model_options import add_model_options, model_options
from dfm_stream.errors import DfmError


def _evaluate(arguments: argparse.Namespace) -> None:
    from dfm_train.evaluation.scoring import engine, evaluate, find_pairs, unprocessed

    if arguments.clean is None and arguments.no_dnsmos:
        raise DfmError("without clean references, DNSMOS is the only measure")
    if arguments.clean is None and arguments.whisper:
        raise DfmError("--whisper needs clean references")
    pairs = find_pairs(arguments.noisy, arguments.clean)
    denoisers = {"enhanced": engine(model_options(arguments))} | ({"noisy": unprocessed} if arguments.baseline else {})
    word_errors = None
    if arguments.whisper:
        from dfm_train.evaluation.transcripts import WordErrors

        word_errors = WordErrors(arguments.whisper)
    results = {
        name: evaluate(run, pairs, with_dnsmos=not arguments.no_dnsmos, word_errors=word_errors)
        for name, run in denoisers.items()
    }
    for name, figures in results.items():
        print(f"{name:12}    mean   ± 95%  files")
        for measure, (mean, interval, files) in figures.items():
            print(f"{measure:12} {mean:7.3f} {'' if interval is None else f'{interval:.3f}':>7} {files:6}")
    if arguments.json:
        table = {name: {key: figure._asdict() for key, figure in row.items()} for name, row in results.items()}
        with atomic_path(arguments.json) as partial:
            partial.write_text(json.dumps(table, indent=2))


main = Command("dfm-eval", "Score a model: PESQ, ESTOI, SI-SDR, DNSMOS and mean steps.", _evaluate, extra="eval")
main.add_argument("clean", nargs="?", type=Path, metavar="CLEAN", help="references; without them, DNSMOS alone")
main.add_argument("noisy", type=Path, metavar="NOISY", help="a folder of noisy recordings")
main.add_argument("--baseline", action="store_true", help="also score the noisy input")
main.add_argument("--no-dnsmos", action="store_true", help="skip DNSMOS, which takes most of the time")
main.add_argument("--whisper", metavar="LANGUAGE", help="also compare transcripts, in a language such as en")
main.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
add_model_options(main)
