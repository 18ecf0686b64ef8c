"""Lets Ctrl-C stop a command whose work runs in another thread or process."""

import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

SIGNAL_CHECK_SECONDS = 0.1


def treat_kill_as_ctrl_c() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def interruptible_result[T](work: Future[T]) -> T:
    # An endless wait sleeps through a signal that another thread was handed, or that came just before it.
    while not work.done():
        wait([work], SIGNAL_CHECK_SECONDS)
    return work.result()


@contextmanager
def deaf_children() -> Iterator[None]:
    """Processes started in here never get Ctrl-C, which would print a traceback if it came while they load."""
    if sys.platform == "win32":
        yield
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
