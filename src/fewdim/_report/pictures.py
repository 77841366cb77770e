"""The report's pictures: the inputs' shares and effects, the errors, and the directions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fewdim import plot
from fewdim._data.encoding.column import level_label
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names
from fewdim._math.arrays import Array
from fewdim._questions.bootstrap import Bootstrap
from fewdim._questions.partial_dependence import grid_of
from fewdim._report.curves import separate_outputs
from fewdim._report.dependence import Dependence, has_bands
from fewdim._report.drawing import Picture, picture
from fewdim._report.residuals import LISTED_ROWS, RowErrors, WrongClasses
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim.plot._drawing import (
    ACCENT,
    AS_TYPED,
    AXIS_LENGTH,
    BESIDE,
    JITTER,
    LABEL_LENGTH,
    MAIN,
    MUTED,
    SUBSAMPLE,
    dots,
    jittered,
    label_axes,
    legend,
    sampled,
    short,
)

# Outputs, curves and directions that get pictures of their own.
PICTURED_OUTPUTS, PICTURED_CURVES, PICTURED_DIRECTIONS = 4, 2, 3

# Inputs that get a picture: of a single output, and of each of several.
PICTURED_INPUTS, PICTURED_PER_OUTPUT = 5, 2
# Classes that get a line, the most affected first.
CLASS_LINES = 6

_LINE: dict[str, Any] = {"color": ACCENT, "linewidth": 2, "markersize": 22, "markeredgewidth": 2}

# Suspect rows that are named in a picture, where more names would cover each other.
NAMED_ROWS = 3


def pictured_outputs(rows: ReportRows) -> list[int]:
    count = len(rows.fitted.encoder.targets)
    return separate_outputs(count, rows.curves)[:PICTURED_OUTPUTS]


def _drawn_rows(rows: ReportRows) -> Array:
    """The positions of the rows that a scatter plot shows."""
    return np.asarray(rows.kept[sampled(len(rows.kept), SUBSAMPLE)])


def _which_rows(shown: int, rows: ReportRows) -> str:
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
    model, taken = rows.model, _drawn_rows(rows)
    draw = partial(plot.SummaryDisplay.from_estimator, model, rows.X.iloc[taken], rows.y[taken])
    which, targets = _which_rows(len(taken), rows), fitted_model(model).encoder.targets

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


def of_effects(rows: ReportRows) -> Iterator[Picture]:
    fitted, shares = rows.fitted, rows.shares
    targets, found = fitted.encoder.targets, dict[int, Dependence]()
    regressor = fitted.classes is None
    for output in pictured_outputs(rows):
        single = len(targets) == 1
        values = shares.overall if single else shares.of(output)
        for at in shares.main_inputs(values, PICTURED_INPUTS if single else PICTURED_PER_OUTPUT):
            grid = grid_of(fitted.encoder, rows.sample.X, at)
            effect = found.setdefault(at, Dependence(rows, at, grid))
            title = f"{targets[output].name} against {effect.column.name}"
            draw = partial(_values, effect, output) if regressor else partial(_chances, effect)
            yield picture(draw, title, effect.how())


def how_to_read(rows: ReportRows) -> Iterator[str]:
    """What the pictures of the inputs have in common."""
    fitted = rows.fitted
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
    rows, column, target = effect.rows, effect.column, effect.rows.fitted.encoder.targets[output]
    places, taken = _input_axis(effect, ax), _drawn_rows(rows)
    cells = column.encode(rows.X.iloc[taken, effect.at])
    x, y = cells[:, 0], rows.y[taken].reshape(len(taken), -1)[:, output]
    if column.levels:
        is_level = (cells[:, None] == effect.grid).all(axis=2)
        x = jittered(np.where(is_level.any(axis=1), is_level.argmax(axis=1), np.nan))
    else:
        x = column.decode(cells)
    ax.scatter(x, y, color=MUTED, **dots(len(x))).set_alpha(0.55)
    ax.set_yscale("log" if target.log and y.min() > 0 else "linear")
    ax.plot(places, effect.means[:, output], "_" if column.levels else "-", **_LINE)
    ax.set_ylim(ax.get_ylim())  # a band that flares must not flatten the rest
    if has_bands(effect.rows.fitted):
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
        legend(ax, lines, labels, **BESIDE)
        what = "probability" + f" ({len(shown)} most affected)" * (len(shown) < len(names))
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    label_axes(ax, short(effect.column.name, AXIS_LENGTH), what)


def _input_axis(effect: Dependence, ax: Axes) -> Array:
    """Set up the input's axis, and return where on it the grid's values lie."""
    column, start = effect.column, effect.rows.fitted.encoder.starts[effect.at]
    values = column.decode(effect.grid)
    if not column.levels:
        if column.log and column.decode(effect.rows.encoded[:, [start]]).min() > 0:
            ax.set_xscale("log")
        else:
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


def of_predictions(errors: RowErrors) -> Iterator[Picture]:
    rows, model, n = errors.rows, errors.rows.model, len(errors.at)
    title = "Held-out predictions" if errors.held_out else "Predictions"
    if hasattr(model, "classes_"):
        true, named = WrongClasses(errors).numbers
        display = plot.PredictionDisplay(y_true=true, y_pred=named, classes=class_names(model))
        yield picture(display.plot, title, f"{_which_rows(n, rows)}, {errors.description()}.")
        return
    taken = np.union1d(sampled(n, SUBSAMPLE), errors.suspects[:LISTED_ROWS])
    kept = taken[np.isin(errors.at[taken], rows.kept)]
    which = f"{_which_rows(len(kept), rows)}, {errors.description()}."
    for at in pictured_outputs(rows):
        target = fitted_model(model).encoder.targets[at]
        observed, predicted = errors.observed[kept, at], errors.predicted[kept, at]
        display = plot.PredictionDisplay(
            y_true=observed, y_pred=predicted, name=target.name, log=target.log
        )
        yield picture(
            display.plot,
            f"{title} of {target.name}",
            f"{which} On the dashed line, a prediction is right.",
        )
        rings = " Suspect rows are ringed." * bool(errors.surprises[taken, at].any())
        yield picture(
            partial(_residuals, errors, taken, at),
            f"Residuals of {target.name}",
            f"A bend here is something that the model has missed.{rings}",
        )


def _residuals(errors: RowErrors, taken: Array, at: int, ax: Axes) -> None:
    target = errors.rows.fitted.encoder.targets[at]
    x, y, surprises = errors.predicted[taken, at], errors.errors[taken, at], errors.surprises
    ax.axhline(int(target.log), linestyle="--", color=MUTED, linewidth=1, zorder=0)
    if target.log:
        y = np.exp(y)
        ax.set(xscale="log", yscale="log" if y.max() > 10 * y.min() > 0 else "linear")
    ax.scatter(x, y, color=MAIN, **dots(len(x)))
    suspect = np.argsort(-surprises[taken, at])[: np.count_nonzero(surprises[taken, at])]
    ax.plot(x[suspect], y[suspect], "o", color=ACCENT, mfc="none", markersize=8)
    for k in suspect[:NAMED_ROWS]:
        side = -1 if x[k] > np.median(x) else 1
        ax.annotate(
            short(errors.name(taken[k])),
            (x[k], y[k]),
            (7 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size="small",
            **AS_TYPED,
        )
    sign = "÷" if target.log else "−"
    label_axes(ax, f"predicted {short(target.name)}", f"observed {sign} predicted")
