"""`dfm-enhance`"""

import argparse
import os
import sys
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from dfm_stream.cli.command import Command, count
from dfm_stream.cli.model_options import add_model_options, model_options
from dfm_stream.errors import DfmError
from dfm_stream.interrupts import treat_kill_as_ctrl_c

STANDARD_STREAM = "-"


def _enhance(arguments: argparse.Namespace) -> int:
    if STANDARD_STREAM in (*arguments.inputs, arguments.output):
        return _enhance_pipe(arguments)
    if arguments.rate or arguments.channels or arguments.format:
        raise DfmError("--rate, --channels and --format describe a pipe; a file keeps its own")
    from dfm_stream.enhancer import Enhancer
    from dfm_stream.files.batch import enhance_all, plan

    inputs = [Path(name).expanduser() for name in arguments.inputs]
    jobs = plan(inputs, Path(arguments.output).expanduser(), arguments.output.endswith(("/", os.sep)))
    if plot := arguments.plot:
        if len(jobs) > 1 or plot.suffix.lower() != ".png":
            raise DfmError("--plot takes a .png name and a single input file")
        if plot.exists() and not arguments.overwrite:
            raise DfmError(f"{plot} exists; pass --overwrite to replace it")
    options = model_options(arguments)
    # A wrong option is reported once, not for every file.
    Enhancer(48000, **options)
    treat_kill_as_ctrl_c()
    threads = arguments.jobs or ((os.cpu_count() or 1) if arguments.device == "cpu" else 1)
    failed = enhance_all(jobs, options, main.complain, overwrite=arguments.overwrite, threads=threads, plot=plot)
    if failed and len(jobs) > 1:
        main.complain(f"{failed} of {len(jobs)} files were skipped")
    return 1 if failed else 0


def _enhance_pipe(arguments: argparse.Namespace) -> int:
    if arguments.inputs != [STANDARD_STREAM] or arguments.output != STANDARD_STREAM or arguments.plot:
        raise DfmError("a pipe takes - as both its input and its output, and no --plot")
    if not (arguments.rate and arguments.format):
        raise DfmError("a pipe of raw samples needs --rate and --format")
    from dfm_stream.enhancer import Enhancer
    from dfm_stream.files.pipe import enhance_pipe
    from dfm_stream.sample_types import MAX_CHANNELS

    channels = arguments.channels or 1
    if channels > MAX_CHANNELS:
        raise DfmError(f"at most {MAX_CHANNELS} channels are supported")
    enhancer = Enhancer(arguments.rate, **model_options(arguments))
    enhancer.warm_up(channels=channels)
    source, target = (cast(BufferedIOBase, stream.buffer) for stream in (sys.stdin, sys.stdout))
    try:
        left_over = enhance_pipe(source, target, enhancer, channels, arguments.format)
    except BrokenPipeError:
        # The reader has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    if left_over:
        main.complain(f"the input ended {left_over} bytes into a sample; check --channels and --format")
    return 0


main = Command("dfm-enhance", "Denoise recordings, videos, folders of them, or a pipe.", _enhance)
main.add_argument("inputs", nargs="+", metavar="IN", help="files, folders, or - for standard input")
main.add_argument("-o", "--output", required=True, metavar="OUT", help="a file, a folder, or - for standard output")
main.add_argument("--overwrite", action="store_true", help="replace files that exist, inputs included")
main.add_argument("--plot", type=Path, metavar="PNG", help="draw before and after, with the steps taken")
main.add_argument("--jobs", type=count(1), metavar="N", help="files at a time (default: one for each core)")
_pipe = main.add_argument_group("pipes")
_pipe.add_argument("--rate", type=count(1), metavar="HZ")
_pipe.add_argument("--channels", type=count(1), metavar="N", help="(default: 1)")
_pipe.add_argument("--format", choices=("s16le", "f32le"))
add_model_options(main)
