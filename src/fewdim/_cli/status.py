"""How a study stands: its progress as it runs, and its best run."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fewdim._cli import terminal
from fewdim._data.writing import as_text
from fewdim._design.campaign import Campaign
from fewdim._design.table.run_file import RunFile
from fewdim._runner.command import Outcome
from fewdim._runner.driver import Report
from fewdim._text.wording import counted


def standing(table: RunFile, campaign: Campaign) -> list[str]:
    history = table.history
    lines = [
        f"{table.path} has {counted(len(history.U), 'run')}: {history.done.sum():,} done, "
        f"{history.failed.sum():,} failed and {history.pending.sum():,} pending."
    ]
    if (at := campaign.best(history)) is not None:
        lines.append(f"The best is on {table.place(at)}: {_outputs(table, campaign, at)}")
        lines.append(f"Its inputs: {_pairs(table.inputs[at])}")
    elif history.done.any() and not campaign.goal.learns:
        lines.append("No run is within the space and the limits yet.")
    return lines


@contextmanager
def progress(table: RunFile, campaign: Campaign, budget: int) -> Iterator[Report]:
    """A function to call as runs end. It moves a bar in a terminal, or else writes lines."""
    columns = BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
    text = TextColumn("{task.description}", markup=False)
    is_drawn = sys.stderr.isatty()
    bar = Progress(*columns, text, console=Console(stderr=True), transient=True)
    task = bar.add_task(_so_far(table, campaign), total=budget, completed=_finished(table))

    def report(table: RunFile, ended: dict[int, Outcome]) -> None:
        finished, so_far = _finished(table), _so_far(table, campaign)
        bar.update(task, completed=finished, description=so_far)
        for count, (at, outcome) in enumerate(ended.items(), finished - len(ended) + 1):
            if outcome.fault:
                terminal.status(f"Run {count} of {budget} failed. {outcome.fault}")
            elif not is_drawn:
                aside = f" ({so_far})" if so_far and count == finished else ""
                terminal.status(f"Run {count} of {budget}: {_outputs(table, campaign, at)}{aside}")

    if is_drawn:
        with bar:
            yield report
    else:
        yield report


def _finished(table: RunFile) -> int:
    return int((~table.history.pending).sum())


def _so_far(table: RunFile, campaign: Campaign) -> str:
    history, parts = table.history, []
    if (at := campaign.best(history)) is not None:
        parts.append(f"best {_pairs({as_text(campaign.goal.outputs[0]): history.Y[at, 0]})}")
    if failed := history.failed.sum():
        parts.append(f"{failed:,} failed")
    return ", ".join(parts)


def _outputs(table: RunFile, campaign: Campaign, at: int) -> str:
    return _pairs(dict(zip(campaign.goal.outputs, table.history.Y[at], strict=True)))


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {value:{'.6g' if isinstance(value, float) else ''}}"
        for name, value in values.items()
    )
