"""`dfm-eval`"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from dfm_stream.atomic import atomic_path
from dfm_stream.cli.command import Command
from dfm_stream.cli.model_options import add_model_options, model_options
from dfm_stream.errors import DfmError


def _evaluate(arguments: argparse.Namespace) -> None:
    if arguments.checkpoint and not arguments.flow_state:
        raise DfmError("--checkpoint needs --flow-state; to score a model, export it and pass --model")
    report = _analyse(arguments) if arguments.flow_state else _score(arguments)
    if arguments.json:
        with atomic_path(arguments.json) as partial:
            partial.write_text(json.dumps(report, indent=2))


def _analyse(arguments: argparse.Namespace) -> dict[str, object]:
    if arguments.clean is None or arguments.flow_state.suffix.lower() != ".png":
        raise DfmError("--flow-state takes a .png name, and needs clean references")
    if arguments.baseline or arguments.whisper or arguments.telephone or arguments.model != "default":
        raise DfmError("--flow-state takes --checkpoint, and no --model, --baseline, --telephone or --whisper")
    from dfm_train.checkpoint import load_checkpoint
    from dfm_train.evaluation import flow_state, flow_state_report
    from dfm_train.evaluation.scoring import find_pairs

    checkpoints = [load_checkpoint(name) for name in arguments.checkpoint or ["default"]]
    recordings = flow_state.read_recordings(find_pairs(arguments.noisy, arguments.clean))
    snrs, steps = flow_state.sweep_snr(checkpoints[0], recordings), flow_state.sweep_steps(checkpoints[0], recordings)
    predictors = [flow_state.predict(checkpoint, recordings) for checkpoint in checkpoints]
    print(flow_state_report.summary(snrs, steps, predictors))
    flow_state_report.plot(snrs, steps, predictors, arguments.flow_state)
    return {"snr": asdict(snrs), "steps": asdict(steps), "predictors": list(map(asdict, predictors))}


def _score(arguments: argparse.Namespace) -> dict[str, object]:
    from dfm_train.evaluation.scoring import engine, evaluate, find_pairs, over_telephone, unprocessed

    if arguments.clean is None and arguments.no_dnsmos:
        raise DfmError("without clean references, DNSMOS is the only measure")
    if arguments.clean is None and arguments.whisper:
        raise DfmError("--whisper needs clean references")
    pairs = find_pairs(arguments.noisy, arguments.clean)
    denoisers = {"enhanced": engine(model_options(arguments))} | ({"noisy": unprocessed} if arguments.baseline else {})
    if arguments.telephone:
        denoisers = {name: over_telephone(denoise) for name, denoise in denoisers.items()}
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
    return {name: {key: figure._asdict() for key, figure in row.items()} for name, row in results.items()}


main = Command("dfm-eval", "Score a model: PESQ, ESTOI, SI-SDR, LSD, DNSMOS and steps.", _evaluate, extra="eval")
main.add_argument("clean", nargs="?", type=Path, metavar="CLEAN", help="references; without them, DNSMOS alone")
main.add_argument("noisy", type=Path, metavar="NOISY", help="a folder of noisy recordings")
main.add_argument("--baseline", action="store_true", help="also score the noisy input")
main.add_argument("--no-dnsmos", action="store_true", help="skip DNSMOS, which takes most of the time")
main.add_argument("--whisper", metavar="LANGUAGE", help="also compare transcripts, in a language such as en")
main.add_argument("--telephone", action="store_true", help="filter the noisy input down to 8 kHz first")
main.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
_analysis = main.add_argument_group("flow-state analysis, instead of scores")
_analysis.add_argument("--flow-state", type=Path, metavar="PNG", help="draw what the encoder's state knows")
_analysis.add_argument(
    "--checkpoint", action="append", metavar="WEIGHTS", help="(default: the shipped one); further ones add predictors"
)
add_model_options(main)
