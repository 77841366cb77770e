"""The command's process: signals that ask it to stop, closed streams, and garbage collection."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

# Windows has no SIGHUP.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# New objects between two searches for cycles. Importing scikit-learn makes a few times as many.
COLLECT_EVERY = 100_000


def collect_rarely() -> None:
    """Spare a short process the searches for cycles while it imports, and the last as it ends."""
    gc.set_threshold(COLLECT_EVERY)
    atexit.register(gc.freeze)


@contextmanager
def signals_as_interrupts() -> Iterator[list[int]]:
    """Within the block, SIGTERM and SIGHUP act as Ctrl-C. The list holds those that came."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the cleaning up short
            raise KeyboardInterrupt

    # One that is ignored, as under nohup, stays so. Only the main thread may handle any.
    handled = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    handled *= threading.current_thread() is threading.main_thread()
    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield received
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def usable_streams() -> Iterator[None]:
    """Stand in for closed standard streams, so that no output file is given their descriptors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # the write has failed once already
            discard(sys.stdout)


def discard(stream: TextIO) -> None:
    """Drop all that a broken stream holds or is given, so that it does not fail again at exit."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
