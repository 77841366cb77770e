"""The pictures of a study: its progress, its front, and where its runs fail."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fewdim._design.robust.campaign import RobustCampaign
from fewdim._design.summary import progress_of
from fewdim._design.table.run_table import RunTable
from fewdim._math.arrays import Array
from fewdim._report.drawing import Picture, picture
from fewdim._report.study.answer import Design, volumes
from fewdim._report.study.failures import Region, ended
from fewdim.plot import FrontDisplay, ProgressDisplay
from fewdim.plot._drawing import (
    ACCENT,
    AS_TYPED,
    AXIS_LENGTH,
    LABEL_LENGTH,
    MAIN,
    MUTED,
    dots,
    jittered,
    label_axes,
    legend,
    short,
)

# The counts of runs at which a front's hypervolume is drawn.
COUNTS = 100
# The place of a legend that hides no run.
ABOVE: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "ncols": 4,
    "columnspacing": 0.8,
    "handlelength": 1.0,
    "handletextpad": 0.3,
    "borderaxespad": 0,
}


def of_progress(table: RunTable) -> Iterator[Picture]:
    objectives, values, allowed = progress_of(table)
    if np.isnan(values).all():
        return
    if objectives[1:] and allowed.any():
        yield picture(
            partial(_volumes, table),
            "The growth of the front",
            "The hypervolume measures all the results that the front beats. It levels off once the "
            "front stops moving.",
        )
    caption = "Each finished run, in the order of the table."
    if isinstance(table.campaign, RobustCampaign):
        caption += " A run is one part, and the search tries weak parts on purpose."
    for (sense, name), goal in zip(objectives, values.T, strict=True):
        display = ProgressDisplay(values=goal, allowed=allowed, name=name, goal=sense)
        yield picture(partial(_with_key_above, display), f"{name}, run by run", caption)


def _with_key_above(display: ProgressDisplay | FrontDisplay, ax: Axes) -> None:
    if key := display.plot(ax).ax_.get_legend():
        handles = [handle for handle in key.legend_handles if handle]
        legend(ax, handles, [text.get_text() for text in key.get_texts()], **ABOVE)


def _volumes(table: RunTable, ax: Axes) -> None:
    counts = np.unique(np.linspace(1, table.n_finished, COUNTS).round().astype(int))
    ax.step(counts, volumes(table, counts.tolist()), where="post", color=MAIN)
    ax.set_ylim(0, 1.05)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    label_axes(ax, "run", "share of the latest hypervolume")


def of_front(table: RunTable, designs: Sequence[Design]) -> tuple[Picture, Array]:
    """Also (designs, 2) where each is, in percent of the picture from its left and its top."""
    objectives, values, allowed = progress_of(table)
    names = [output for _, output in objectives[:3]]
    front = np.array([[design.outputs[name] for name in names] for design in designs])
    places = np.flatnonzero(~table.history.pending)
    rest = ~np.isin(places, [design.at or 0 for design in designs]) & ~np.isnan(values[:, 0])
    others = values[rest, : len(names)]
    display = FrontDisplay(front=front, others=others, allowed=allowed[rest], names=names)
    caption = "The ring marks the design that is shown."
    caption += "".join(f" The picture leaves out {output}." for _, output in objectives[3:])
    drawn = picture(partial(_with_key_above, display), "The front", caption)
    x, y = (display.ax_.transData - display.ax_.figure.transFigure).transform(front[:, :2]).T
    return drawn, np.round(100 * np.c_[x, 1 - y], 2)


def of_failures(table: RunTable, regions: list[Region]) -> Iterator[Picture]:
    if regions:
        inputs = "two inputs that tell" if regions[1:] else "input that tells"
        caption = f"The {inputs} the failed runs best from the others."
        yield picture(partial(_failures, table, regions[:2]), "Where runs fail", caption)


def _failures(table: RunTable, regions: list[Region], ax: Axes) -> None:
    columns, failed = ended(table)
    places, names = [np.arange(1, len(failed) + 1)] * 2, ["run"] * 2
    for k, (axis, (_, item, *_)) in enumerate(zip((ax.xaxis, ax.yaxis), regions, strict=False)):
        places[k], names[k] = columns[item.name], short(item.name, AXIS_LENGTH)
        if item.kind == "choice":
            places[k] = jittered(places[k][:: 1 - 2 * k])[:: 1 - 2 * k]  # unlike on the two axes
            labels = [short(str(value), LABEL_LENGTH) for value in item.values]
            axis.set_ticks(range(len(labels)), labels, **AS_TYPED)
        elif item.is_log:
            (ax.set_xscale, ax.set_yscale)[k]("log")
    x, y = places
    done = ax.scatter(x[~failed], y[~failed], color=MUTED, **dots(len(x)))
    (crosses,) = ax.plot(x[failed], y[failed], "x", color=ACCENT)
    legend(ax, [done, crosses], ["done", "failed"], **ABOVE)
    label_axes(ax, *names)
