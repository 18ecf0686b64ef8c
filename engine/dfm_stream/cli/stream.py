"""`dfm-stream`"""

import argparse
import signal
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from dfm_stream.cli.command import Command
from dfm_stream.cli.model_options import add_model_options, model_options

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def _stream(arguments: argparse.Namespace) -> None:
    if arguments.demo is not None:
        from dfm_stream.demo.run import run_demo

        run_demo(arguments.demo, model_options(arguments))
    elif arguments.list_devices:
        _list_devices()
    else:
        _run_live(arguments)


def _list_devices() -> None:
    from dfm_stream.live.endpoints import listing
    from dfm_stream.live.session import open_route

    with closing(open_route(None, None)) as route:
        print(f"Inputs (* is the default):\n{listing(route.endpoints('input'))}")
        print(f"Outputs:\n{listing(route.endpoints('output'))}")


def _run_live(arguments: argparse.Namespace) -> None:
    from dfm_stream.enhancer import Enhancer

    options = model_options(arguments)
    if options["device"] != "cpu":
        # A missing GPU is what this user must hear about, even if the audio libraries are missing too.
        Enhancer(48000, **options)
    from dfm_stream.live.display import Display
    from dfm_stream.live.keys import Keys
    from dfm_stream.live.session import Listener, Session, open_route

    stop = threading.Event()
    session = Session(options, stop)
    for name in STOP_SIGNALS:
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda *_: stop.set())
    with ExitStack() as stack:
        listeners: list[Listener] = [
            stack.enter_context(closing(Keys(arguments.max_attenuation, stop))),
            stack.enter_context(closing(Display())),
        ]
        if arguments.record:
            from dfm_stream.live.recorder import Recorder

            listeners.append(stack.enter_context(closing(Recorder(arguments.record))))
        session.run(stack.enter_context(closing(open_route(arguments.input, arguments.output))), listeners)


main = Command("dfm-stream", 'Denoise a live microphone. Other programs then see it as "DFM Stream".', _stream)
main.add_argument("-i", "--input", metavar="NAME|INDEX", help="the microphone (default: the system's)")
_mode = main.add_mutually_exclusive_group()
_mode.add_argument("--virtual-mic", action="store_true", help="feed a virtual microphone (the default)")
_mode.add_argument("-o", "--output", metavar="NAME|INDEX", help="play to this output instead; use headphones")
_mode.add_argument("--list-devices", action="store_true")
_mode.add_argument(
    "--demo",
    nargs="?",
    type=Path,
    const=Path("dfm-demo"),
    metavar="FOLDER",
    help="denoise a bundled recording into FOLDER (default: dfm-demo); needs no microphone",
)
main.add_argument("--record", type=Path, metavar="FOLDER", help="also save the raw and the cleaned audio")
add_model_options(main)
