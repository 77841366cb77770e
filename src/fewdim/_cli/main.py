"""The `fewdim` command: its subcommands, and how a failure or a signal ends it."""

import atexit
import gc
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from fewdim._cli import terminal
from fewdim._cli.analyze import analyze
from fewdim._cli.calibrate import calibrate
from fewdim._cli.config import StudyCommand
from fewdim._cli.export import export
from fewdim._cli.fit import fit
from fewdim._cli.predict import predict
from fewdim._cli.report import report
from fewdim._cli.reproduce import reproduce
from fewdim._cli.study import next_runs, plan, run, show_status
from fewdim._cli.suggest import suggest

USER_ERROR = 2

# Shells report a command that a signal ended as this plus the signal's number.
SIGNALLED = 128
INTERRUPTED = SIGNALLED + signal.SIGINT

# Windows has no SIGHUP.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# New objects between two searches for cycles. Importing scikit-learn makes a few times as many.
COLLECT_EVERY = 100_000

app = typer.Typer(
    help="Find the few directions that an output depends on, and a predictor on them.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(fit)
app.command()(predict)
app.command()(report)
app.command()(suggest)
app.command(cls=StudyCommand)(plan)
app.command("next", cls=StudyCommand)(next_runs)
app.command(cls=StudyCommand)(run)
app.command("status", cls=StudyCommand)(show_status)
app.command()(analyze)
app.command()(calibrate)
app.command()(export)
app.command()(reproduce)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one line."""
    if arguments is None:  # the process is the command's own
        _collect_rarely()
        arguments = sys.argv[1:]
    with terminal.usable_streams(), _signals_as_interrupts() as signals:
        status = _run(arguments or ["--help"])
        if status == INTERRUPTED:
            terminal.error("Interrupted.")
    return SIGNALLED + signals[0] if signals else status


def _run(arguments: Sequence[str]) -> int:
    try:
        status = typer.main.get_command(app).main(arguments, "fewdim", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except OSError as error:
        where = "" if error.filename is None else f"{error.filename}: "
        terminal.error(f"{where}{error.strerror or error}.")
        return USER_ERROR
    except MemoryError as error:
        # numpy and pyarrow raise subclasses, which speak of their own arrays.
        explained = type(error) is MemoryError and str(error)
        terminal.error(explained or "Memory ran out. Use fewer rows, inputs or --jobs.")
        return USER_ERROR
    except (ValueError, ImportError) as error:
        terminal.error(error)
        return USER_ERROR
    except Exception as error:
        # Typer's usage errors have no public base class that all its releases share.
        if not hasattr(error, "format_message"):
            raise
        terminal.error(f"{error.format_message().rstrip('.')}. See --help.")
        return USER_ERROR
    return int(status or 0)


def _collect_rarely() -> None:
    """Spare a short process the searches for cycles while it imports, and the last as it ends."""
    gc.set_threshold(COLLECT_EVERY)
    atexit.register(gc.freeze)


@contextmanager
def _signals_as_interrupts() -> Iterator[list[int]]:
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
