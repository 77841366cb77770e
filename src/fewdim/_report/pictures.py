"""The report's pictures of the directions, and of the inputs' shares."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fewdim import plot
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._questions.replicates import Bootstrap
from fewdim._report.curves import separate_outputs
from fewdim._report.drawing import Picture, picture
from fewdim._report.rows import ReportRows
from fewdim.plot._rows import SUBSAMPLE, sampled

# Outputs, curves and directions that get pictures of their own.
PICTURED_OUTPUTS, PICTURED_CURVES, PICTURED_DIRECTIONS = 4, 2, 3


def pictured_outputs(rows: ReportRows) -> list[int]:
    count = len(fitted_model(rows.model).encoder.targets)
    return separate_outputs(count, rows.curves)[:PICTURED_OUTPUTS]


def drawn_rows(rows: ReportRows) -> Array:
    """The positions of the rows that a scatter plot shows."""
    return np.asarray(rows.kept[sampled(len(rows.kept), SUBSAMPLE)])


def which_rows(shown: int, rows: ReportRows) -> str:
    """Such as "All 60 training rows"."""
    n = len(rows.X)
    return f"All {n:,} {rows.kind}" if shown == n else f"{shown:,} of the {n:,} {rows.kind}"


def of_shares(rows: ReportRows) -> Picture:
    def draw(ax: Axes) -> None:
        plot.ImportancesDisplay(importances=rows.shares.overall, names=rows.shares.names).plot(ax)
        ax.set_xlabel("share of variance")

    return picture(
        draw,
        "How much each input matters",
        "The mean squared change in the prediction when a row takes that input from another row, "
        "as a share of the sum over all inputs.",
    )


def of_shape(rows: ReportRows) -> Iterator[Picture]:
    """The summary plots."""
    model, taken = rows.model, drawn_rows(rows)
    draw = partial(plot.SummaryDisplay.from_estimator, model, rows.X.iloc[taken], rows.y[taken])
    which, targets = which_rows(len(taken), rows), fitted_model(model).encoder.targets

    def link(shown: int) -> str:
        return "the model's mean over nearby rows" if model.rank_ > shown else "the model"

    if hasattr(model, "classes_"):
        two = model.rank_ > 1
        title = f"The classes on the first {'two indices' if two else 'index'}"
        part = "The shading" if two else "The line"
        yield picture(draw, title, f"{which}. {part} is the likeliest class by {link(2)}.")
        return
    for at in pictured_outputs(rows):
        yield picture(
            partial(draw, output=at),
            f"{targets[at].name} against the first index",
            f"{which}. The line is {link(1)}.",
        )
        if model.rank_ > 1:
            yield picture(
                partial(draw, output=at, n_indices=2),
                f"{targets[at].name} against the first two",
                f"{which}. The contours are {link(2)}.",
            )


def of_directions(model: Any, ranges: Bootstrap | None) -> Iterator[Picture]:
    lines = "" if ranges is None else " Black lines are bootstrap ranges."
    for k in range(min(model.rank_, PICTURED_DIRECTIONS)):
        yield picture(
            partial(plot.LoadingsDisplay.from_estimator, model, direction=k, bootstrap=ranges),
            f"Direction {k + 1}",
            f"Inputs of the same colour push index {k + 1} the same way.{lines}",
        )


def of_rank(model: Any, ranges: Bootstrap | None) -> Iterator[Picture]:
    yield picture(
        partial(plot.RankScoresDisplay.from_estimator, model),
        "Held-out score by number of directions",
        "Each row was predicted by models that had not seen it. Bars are one standard error.",
    )
    if model.rank_:
        bands = "" if ranges is None else " Grey bands are bootstrap ranges."
        yield picture(
            partial(plot.SingularValuesDisplay.from_estimator, model, bootstrap=ranges),
            "Strength of each direction",
            "The root mean square slope along it. Those after a steep drop add little, and none is "
            f"drawn under a millionth of the first.{bands}",
        )
