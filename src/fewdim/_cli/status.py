"""A study's status: its progress as it runs, and its best run or its front."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fewdim._cli import terminal
from fewdim._data.results import as_text
from fewdim._design.campaign import COVERAGE, Best
from fewdim._design.robust.campaign import FIGURES, Answer, RobustCampaign, percent
from fewdim._design.table.rows import Outcome
from fewdim._design.table.run_file import RunFile
from fewdim._runner.execution import Ending
from fewdim._text.wording import counted

# How much of the end of each stream is shown for the first failure.
SHOWN_LINES, SHOWN_WIDTH = 10, 300
# A longer front is thinned to this many runs, and a wider one is shown without its inputs.
FRONT_RUNS, FRONT_WIDTH = 20, 100


def status_lines(table: RunFile) -> list[str]:
    history, campaign = table.history, table.campaign
    lines = [
        f"{table.path} has {counted(len(history.U), 'run')}: {history.done.sum():,} done, "
        f"{history.failed.sum():,} failed and {history.pending.sum():,} pending."
    ]
    if isinstance(campaign, RobustCampaign):
        answer = campaign.answer(history)
        return lines + (_robust_lines(answer, campaign.goal.outputs[0]) if answer else [])
    if not (front := campaign.front(history)):
        if history.done.any() and not campaign.goal.learns:
            lines.append("No run is within the space and the limits yet.")
        return lines
    is_front = campaign.goal.trades_off
    lines += _front_lines(table, front) if is_front else _best_lines(table, front[0][0])
    lines += _bound_lines(_on_bounds(table, front), " all along the front" * is_front)
    if campaign.has_converged(history):
        lines.append("The search has converged: more runs are unlikely to find a better design.")
    return lines


def _bound_lines(bounds: Mapping[str, str], where: str = "") -> list[str]:
    sides = ", ".join(f"{name} ({side})" for name, side in bounds.items())
    return [f"On a bound{where}: {sides}. A wider range may hold a better design."] * bool(bounds)


def _robust_lines(answer: Answer, goal: str) -> list[str]:
    estimate, lower, upper = (percent(answer.figures[name]) for name in FIGURES)
    which = f"{answer.doubt} The closest" if answer.doubt else "The best design"
    return [
        f"{which}: {_pairs(answer.design)}",
        f"Its mean {goal} is about {answer.figures[goal]:.4g}, and about {estimate} of its parts "
        f"are good ({COVERAGE:.0%} range: {lower} to {upper}).",
        *_bound_lines(answer.on_bounds),
    ]


def _best_lines(table: RunFile, best: Best) -> list[str]:
    run, goal = table.runs[best.at], table.campaign.goal.outputs[0]
    lines = [
        f"The best is on {table.place(best.at)}: {_pairs(run.outputs)}",
        f"Its inputs: {_pairs(run.inputs)}",
    ]
    if best.estimate is not None:
        lines.append(
            f"The results seem noisy. The mean {goal} of this design is about "
            f"{best.estimate:.6g} ({COVERAGE:.0%} range: {best.lower:.6g} to {best.upper:.6g})."
        )
    return lines


def _front_lines(table: RunFile, front: list[list[Best]]) -> list[str]:
    spaced = np.linspace(0, len(front) - 1, min(len(front), FRONT_RUNS)).round().astype(int)
    outputs, whole = [], []
    for goals in (front[at] for at in spaced):
        run, names = table.runs[at := goals[0].at], table.campaign.goal.outputs
        means = {
            n: g.estimate for n, g in zip(names, goals, strict=False) if g.estimate is not None
        }
        outputs.append({"": table.place(at)} | run.outputs | means)
        whole.append(outputs[-1] | run.inputs)
    fits = len(_aligned(whole)[0]) <= FRONT_WIDTH
    lines = [f"The front has {counted(len(front), 'run')} that no other beats:"]
    lines += _aligned(whole if fits else outputs)
    if front[0][0].estimate is not None:
        lines.append("The results seem noisy, so these are the goals' estimated means.")
    if len(spaced) < len(front) or not fits:
        lines.append("fewdim status --json lists every run of the front, with its inputs.")
    return lines


def _aligned(rows: list[dict[str, Any]]) -> list[str]:
    cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(" " * (2 + w - cell_len(cell)) + cell for cell, w in zip(row, widths, strict=True))
        for row in cells
    ]


def _on_bounds(table: RunFile, front: list[list[Best]]) -> dict[str, str]:
    """The bounds on which every one of these runs sits."""
    each = [table.campaign.on_bounds(table.history, goals[0].at).items() for goals in front]
    return dict(bound for first in each[:1] for bound in first if all(bound in b for b in each))


def status_json(table: RunFile) -> str:
    history, campaign = table.history, table.campaign
    kinds = {"done": history.done, "failed": history.failed, "pending": history.pending}
    counts = {name: int(runs.sum()) for name, runs in kinds.items()}
    if isinstance(campaign, RobustCampaign):
        answer = campaign.answer(history)
        best, bounds = (answer.design | answer.figures, answer.on_bounds) if answer else (None, {})
        return json.dumps(counts | {"best": best, "on_bounds": bounds, "converged": False})
    front, rows = campaign.front(history), []
    for goals in front:
        run = table.runs[goals[0].at]
        rows.append(run.inputs | run.outputs | table.estimates(*goals))
    has_converged = bool(front and campaign.has_converged(history))
    return json.dumps(
        counts
        | ({"front": rows} if campaign.goal.trades_off else {"best": rows[0] if rows else None})
        | {"on_bounds": _on_bounds(table, front), "converged": has_converged}
    )


@contextmanager
def progress(
    table: RunFile, budget: int, then: Callable[[RunFile], None]
) -> Iterator[Callable[[int, Outcome], None]]:
    """A function to call as runs end. It moves a bar in a terminal, or else writes lines.

    `then` is given the table each time.
    """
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
        then(table)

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
    if campaign.goal.trades_off and (unbeaten := len(campaign.unbeaten(history))):
        parts.append(f"{unbeaten:,} on the front")
    if failed := history.failed.sum():
        parts.append(f"{failed:,} failed")
    return ", ".join(parts)


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_cell(value)}" for name, value in values.items())


def _cell(value: Any) -> str:
    return format(value, ".6g" if isinstance(value, float) else "")
