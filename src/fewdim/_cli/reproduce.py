"""`fewdim reproduce`: the poster's table and figures."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fewdim._cli import outputs, terminal

# Where progress goes to a log and not a terminal, a long run writes this many lines.
LOG_LINES = 10


def reproduce(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="Folder for the table and the figures."),
    ],
    exact: Annotated[
        bool,
        typer.Option(
            "--exact",
            help="Follow the published recipe step for step. Needs PyTorch, and tens of minutes. "
            "Run it again with the same folder to resume.",
        ),
    ] = False,
) -> None:
    """Redo the table and figures of the method's poster."""
    if output.is_dir():
        outputs.check_output(output / "table.csv", outputs.POSTER_TABLE)
    from fewdim._report.page import load_matplotlib

    load_matplotlib()
    from fewdim._poster import experiment, table

    with _progress() as progress:
        rows = experiment.reproduce(output, exact=exact, progress=progress)
    terminal.show(*table.as_text(rows).splitlines())
    terminal.note(f"Wrote table.csv and three figures in {output}.")


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each piece of work on a terminal, and plain lines anywhere else."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    if not sys.stderr.isatty():
        yield _log
        return
    with Progress(console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, TaskID] = {}

        def show(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=total, completed=done)
            bars.update(tasks[name], completed=done)

        yield show


def _log(name: str, done: int, total: int) -> None:
    if done == total or (done and done % max(total // LOG_LINES, 1) == 0):
        terminal.note(f"{name}: {done / total:.0%} done.")
