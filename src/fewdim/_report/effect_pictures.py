"""Pictures of the output against each main input, in the table's own units."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fewdim._data.encoding.column import level_label
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names
from fewdim._math.arrays import Array
from fewdim._questions.partial_dependence import grid_of
from fewdim._report.dependence import Dependence, has_bands
from fewdim._report.drawing import Picture, picture
from fewdim._report.pictures import drawn_rows, pictured_outputs
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim.plot._drawing import (
    ACCENT,
    AS_TYPED,
    AXIS_LENGTH,
    MAIN,
    MUTED,
    dots,
    label_axes,
    legend,
    short,
)

# Inputs that get a picture: of a single output, and of each of several.
PICTURED_INPUTS, INPUTS_PER_OUTPUT = 5, 2
# Classes that get a line, the most affected first, and the characters of a level or a class.
CLASS_LINES, LABEL_LENGTH = 6, 14
# The width over which the rows of one level of a category are scattered.
JITTER = 0.5

_LINE: dict[str, Any] = {"color": ACCENT, "linewidth": 2, "markersize": 22, "markeredgewidth": 2}


def of_effects(rows: ReportRows) -> Iterator[Picture]:
    fitted, shares = fitted_model(rows.model), rows.shares
    targets, found = fitted.encoder.targets, dict[int, Dependence]()
    regressor = fitted.classes is None
    for output in pictured_outputs(rows):
        single = len(targets) == 1
        values = shares.overall if single else shares.of(output)
        for at in shares.main_inputs(values, PICTURED_INPUTS if single else INPUTS_PER_OUTPUT):
            grid = grid_of(fitted.encoder, rows.sample.X, at)
            effect = found.setdefault(at, Dependence(rows, at, grid))
            title = f"{targets[output].name} against {effect.column.name}"
            draw = partial(_values, effect, output) if regressor else partial(_chances, effect)
            yield picture(draw, title, effect.how())


def how_to_read(rows: ReportRows) -> Iterator[str]:
    """What the pictures of the inputs have in common."""
    fitted = fitted_model(rows.model)
    what = "prediction" if fitted.classes is None else "probability"
    yield (
        f"Each line is the mean {what} when every row is given that value of the input, and "
        "keeps its other inputs."
    )
    if fitted.classes is None and pictured_outputs(rows):
        if has_bands(fitted):
            yield f"The band is a {COVERAGE:.0%} range for that mean."
        if any(fitted.encoder.targets[at].log for at in pictured_outputs(rows)):
            yield "For a logged output, the mean is geometric and the shares are of its logarithm."
        yield "The dots are the table's rows, whose other inputs may drift along the axis too."
        if rows.set_aside:
            yield "The suspect rows, listed below, are left out."


def _values(effect: Dependence, output: int, ax: Axes) -> None:
    rows, column, target = effect.rows, effect.column, effect.fitted.encoder.targets[output]
    places, taken = _input_axis(effect, ax), drawn_rows(rows)
    cells = column.encode(rows.X.iloc[taken, effect.at])
    x, y = cells[:, 0], rows.y[taken].reshape(len(taken), -1)[:, output]
    if column.levels:
        is_level = (cells[:, None] == effect.grid).all(axis=2)
        x = np.where(is_level.any(axis=1), is_level.argmax(axis=1), np.nan)
        x += JITTER * (np.random.default_rng(0).random(len(x)) - 0.5)
    ax.scatter(np.exp(x) if column.log else x, y, color=MUTED, **dots(len(x))).set_alpha(0.55)
    ax.set_yscale("log" if target.log else "linear")
    ax.plot(places, effect.means[:, output], "_" if column.levels else "-", **_LINE)
    ax.set_ylim(ax.get_ylim())  # a band that flares must not flatten the rest
    if has_bands(effect.fitted):
        lower, upper = effect.band[:, :, output]
        if column.levels:
            ax.bar(places, upper - lower, JITTER, lower, color=ACCENT, alpha=0.25)
        else:
            ax.fill_between(places, lower, upper, color=ACCENT, alpha=0.25, linewidth=0)
    label_axes(ax, short(column.name, AXIS_LENGTH), short(target.name, AXIS_LENGTH))


def _chances(effect: Dependence, ax: Axes) -> None:
    places, names = _input_axis(effect, ax), class_names(effect.rows.model)
    style, means = "o" if effect.column.levels else "-", effect.means
    if len(names) == 2:
        ax.plot(places, means[:, 1], style, color=MAIN)
        what = f"probability of {short(names[1], LABEL_LENGTH)}"
    else:
        shown = np.sort(np.argsort(-np.ptp(means, axis=0))[:CLASS_LINES])
        lines = [ax.plot(places, means[:, k], style, color=f"C{k % 10}")[0] for k in shown]
        labels = [short(names[k], LABEL_LENGTH) for k in shown]
        legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
        what = "probability" + f" ({len(shown)} most affected)" * (len(shown) < len(names))
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    label_axes(ax, short(effect.column.name, AXIS_LENGTH), what)


def _input_axis(effect: Dependence, ax: Axes) -> Array:
    """Set up the input's axis, and return where on it the grid's values lie."""
    column = effect.column
    values = column.decode(effect.grid)
    if not column.levels:
        ax.set_xscale("log" if column.log else "linear")
        if not column.log:
            ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=_whole(values)))
        return values
    names = [short(level_label(value), LABEL_LENGTH) for value in values]
    crowded = len(names) * max(map(len, names)) > AXIS_LENGTH
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    ax.set_xticks(range(len(names)), names, **slant, **AS_TYPED)
    ax.set_xlim(-0.6, len(names) - 0.4)
    return np.arange(len(names))


def _whole(values: Array) -> bool:
    return bool((values == values.round()).all())
