"""A study's status: its progress as it runs, and its best run."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fewdim._cli import terminal
from fewdim._data.results import as_text
from fewdim._design.campaign import COVERAGE
from fewdim._design.table.rows import Outcome
from fewdim._design.table.run_file import RunFile
from fewdim._runner.execution import Ending
from fewdim._text.wording import counted

# How much of the end of each stream is shown for the first failure.
SHOWN_LINES, SHOWN_WIDTH = 10, 300


def status_lines(table: RunFile) -> list[str]:
    history, campaign = table.history, table.campaign
    lines = [
        f"{table.path} has {counted(len(history.U), 'run')}: {history.done.sum():,} done, "
        f"{history.failed.sum():,} failed and {history.pending.sum():,} pending."
    ]
    if (best := campaign.best(history)) is None:
        if history.done.any() and not campaign.goal.learns:
            lines.append("No run is within the space and the limits yet.")
        return lines
    run = table.runs[best.at]
    lines.append(f"The best is on {table.place(best.at)}: {_pairs(run.outputs)}")
    lines.append(f"Its inputs: {_pairs(run.inputs)}")
    if best.estimate is not None:
        lines.append(
            f"The results seem noisy. The mean {campaign.goal.outputs[0]} of this design is about "
            f"{best.estimate:.6g} ({COVERAGE:.0%} range: {best.lower:.6g} to {best.upper:.6g})."
        )
    if bounds := campaign.on_bounds(history, best.at):
        sides = ", ".join(f"{name} ({side})" for name, side in bounds.items())
        lines.append(f"On a bound: {sides}. A wider range may hold a better design.")
    if campaign.has_converged(history):
        lines.append("The search has converged: more runs are unlikely to find a better design.")
    return lines


def status_json(table: RunFile) -> str:
    history, campaign, row, bounds = table.history, table.campaign, None, {}
    if (best := campaign.best(history)) is not None:
        run, bounds = table.runs[best.at], campaign.on_bounds(history, best.at)
        row = run.inputs | run.outputs | table.estimates(best)
    counts = {"done": history.done, "failed": history.failed, "pending": history.pending}
    has_converged = best is not None and bool(campaign.has_converged(history))
    return json.dumps(
        {name: int(runs.sum()) for name, runs in counts.items()}
        | {"best": row, "on_bounds": bounds, "converged": has_converged}
    )


@contextmanager
def progress(table: RunFile, budget: int) -> Iterator[Callable[[int, Outcome], None]]:
    """A function to call as runs end. It moves a bar in a terminal, or else writes lines."""
    columns = BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
    text = TextColumn("{task.description}", markup=False)
    is_drawn = sys.stderr.isatty()
    bar = Progress(*columns, text, console=Console(stderr=True), transient=True)
    task = bar.add_task(_so_far(table), total=budget, completed=table.n_finished)

    def report(at: int, outcome: Outcome) -> None:
        finished, so_far = table.n_finished, _so_far(table)
        bar.update(task, completed=finished, description=so_far)
        if outcome.fault:
            terminal.status(f"Run {finished} of {budget} failed. {outcome.fault}")
        elif not is_drawn:
            aside = f" ({so_far})" if so_far else ""
            terminal.status(f"Run {finished} of {budget}: {_pairs(table.runs[at].outputs)}{aside}")

    with bar if is_drawn else nullcontext():
        yield report


def show_failure(ending: Ending, folder: Path) -> None:
    """What it takes to repeat a failed run by hand, and the last that it printed."""
    terminal.status(f"  Command: {shlex.join(ending.words)}")
    terminal.status(f"  Folder: {folder}")
    for title, text in ("output", ending.out), ("error", ending.err):
        if lines := [line for line in text.splitlines() if line.strip()]:
            terminal.status(f"  The end of its standard {title}:")
            for line in lines[-SHOWN_LINES:]:
                terminal.status(f"    {line.expandtabs()[:SHOWN_WIDTH]}")


def _so_far(table: RunFile) -> str:
    history, campaign, parts = table.history, table.campaign, []
    if (at := campaign.lowest(history)) is not None:
        parts.append(f"best {_pairs({as_text(campaign.goal.outputs[0]): history.Y[at, 0]})}")
    if failed := history.failed.sum():
        parts.append(f"{failed:,} failed")
    return ", ".join(parts)


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {value:{'.6g' if isinstance(value, float) else ''}}"
        for name, value in values.items()
    )
