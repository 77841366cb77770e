"""Pictures of outputs that are the points of a curve."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fewdim._data.encoding.column import level_label
from fewdim._fit.clusters import evenly
from fewdim._math.arrays import Array
from fewdim._model.numeric import shares
from fewdim._questions.partial_dependence import grid_of
from fewdim._report.curves import Curve
from fewdim._report.dependence import Dependence
from fewdim._report.drawing import Picture, picture
from fewdim._report.residuals import RowErrors
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim._report.shares import IDLE, scored
from fewdim._report.words import figure
from fewdim._text.wording import counted
from fewdim.plot._drawing import (
    ACCENT,
    AXIS_LENGTH,
    BESIDE,
    LABEL_LENGTH,
    MAIN,
    MUTED,
    label_axes,
    legend,
    short,
)

# Points of a curve that are drawn: about one for each pixel of a picture.
DRAWN_POINTS = 400
# Inputs with a colour in the picture of shares, and those with a picture of their own.
COLOURED_INPUTS, PICTURED_INPUTS = 6, 3
# Values of an input at which the mean curve is drawn.
LEVELS = 5
# The heights of a row's curve and of its error.
PANELS = (2, 1)


def of_inputs(curve: Curve, rows: ReportRows) -> Iterator[Picture]:
    encoder = rows.fitted.encoder
    yield picture(
        partial(_shares, curve, rows),
        f"Each input's share along {_called(curve, rows)}",
        "The thickness of a layer is that input's share of the variance at that point.",
    )
    for at in rows.shares.main_inputs(rows.shares.of(curve.outputs), PICTURED_INPUTS):
        grid = grid_of(encoder, rows.sample.X, at)
        if len(grid) > LEVELS and not encoder.inputs[at].levels:
            grid = np.linspace(grid[0], grid[-1], LEVELS)
        effect = Dependence(rows, at, grid)
        yield picture(
            partial(_family, curve, effect),
            f"{_called(curve, rows, 'The')} as {effect.column.name} changes",
            effect.how(),
        )


def of_predictions(curve: Curve, errors: RowErrors) -> Iterator[Picture]:
    order = np.argsort(np.square(errors.errors[:, curve.outputs]).sum(axis=1), kind="stable")
    for title, k in {"A typical row": order[len(order) // 2], "The worst row": order[-1]}.items():
        band = error_band(curve, errors, k)
        caption = f"By its {'held-out ' * errors.held_out}error on {_called(curve, errors.rows)}."
        if errors.held_out:
            caption += f" For {COVERAGE:.0%} of the rows, the whole error stays in the band."
        elif band is not None:
            caption += f" The band is meant to hold {COVERAGE:.0%} of new curves whole."
        yield picture(partial(_row, curve, errors, k, band), f"{title}: {errors.name(k)}", caption)
    yield picture(
        partial(_errors, curve, errors),
        f"The error along {_called(curve, errors.rows)}",
        f"Root mean squares over {counted(len(errors.at), 'row')}, {errors.description()}. The "
        "further the error lies under the spread, the more the model explains.",
    )


def _called(curve: Curve, rows: ReportRows, article: str = "the") -> str:
    return curve.title if len(rows.curves) > 1 else f"{article} curve"


def error_band(curve: Curve, errors: RowErrors, k: int) -> Array | None:
    """(2, outputs) limits for row k's errors at all points at once, if there are any.

    The model's own band is narrow at a row that it was fitted on. So held-out errors get the least
    multiple of their root mean square that holds `COVERAGE` of them whole.
    """
    rows, fitted = errors.rows, errors.rows.fitted
    if errors.held_out:
        size = np.sqrt(np.square(errors.errors).mean(axis=0))
        ratios = np.abs(errors.errors) / np.where(size > 0, size, np.inf)
        half = size * np.quantile(ratios[:, curve.outputs].max(axis=1), COVERAGE)
        return np.array([-half, half])
    if fitted.uncertainty is None:
        return None
    ends = fitted.interval(rows.encoded[errors.at[[k]]], COVERAGE, simultaneous=True)
    band = np.concatenate(ends)
    if not np.isfinite(band).all():
        return None
    return np.asarray(scored(fitted, band) - scored(fitted, errors.predicted[[k]]))


def _drawn(curve: Curve, ax: Axes, y: str = "value") -> tuple[Array, Array]:
    """Label the axes, and return the places and the positions of the outputs to draw."""
    label_axes(ax, short(curve.along, AXIS_LENGTH), y)
    if curve.is_geometric:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(x=0)
    points = evenly(len(curve.outputs), DRAWN_POINTS)
    return curve.places[points], curve.outputs[points]


def _shares(curve: Curve, rows: ReportRows, ax: Axes) -> None:
    _drawn(curve, ax, "share of variance")
    measured = np.isin(curve.outputs, rows.shares.outputs)
    moved = np.isin(curve.outputs, rows.shares.outputs[rows.shares.effects.values.any(axis=0)])
    measured = moved if moved.any() else measured  # a constant point has no shares
    columns = np.searchsorted(rows.shares.outputs, curve.outputs[measured])
    along = shares(rows.shares.effects.values[:, columns].T).T
    order = np.argsort(-along.mean(axis=1), kind="stable")[:COLOURED_INPUTS]
    shown = order[along[order].max(axis=1) >= IDLE]
    names = [short(rows.shares.names[at], LABEL_LENGTH) for at in shown]
    layers, colours = [*along[shown]], [f"C{k}" for k in range(len(shown))]
    if others := len(along) - len(shown):
        layers.append(np.delete(along, shown, axis=0).sum(axis=0))
        names.append(f"({counted(others, 'other')})")
        colours.append(MUTED)
    areas = ax.stackplot(curve.places[measured], layers, colors=colours, alpha=0.85)
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, areas[::-1], names[::-1], **BESIDE)


def _family(curve: Curve, effect: Dependence, ax: Axes) -> None:
    places, outputs = _drawn(curve, ax)
    values = effect.column.decode(effect.grid)
    if effect.column.levels:
        names = [short(level_label(value), LABEL_LENGTH) for value in values]
        colours = colormaps["tab10"](np.arange(len(values)) % 10)
    else:
        names = [figure(value, np.ptp(values), digits=3) for value in values]
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(values)))
    pairs = zip(effect.means[:, outputs], colours, strict=True)
    lines = [ax.plot(places, mean, color=colour)[0] for mean, colour in pairs]
    ax.set_yscale("log" if curve.log else "linear")
    legend(ax, lines, names, **BESIDE)


def _row(curve: Curve, errors: RowErrors, k: int, band: Array | None, ax: Axes) -> None:
    """The curve, and under it its error, which is often too small to see there."""
    cells = ax.figure.add_gridspec(2, 1, height_ratios=PANELS)
    ax.set_subplotspec(cells[0])
    under = ax.figure.add_subplot(cells[1], sharex=ax)
    places, outputs = _drawn(curve, under, "log error" if curve.log else "error")
    lines = ax.plot(places, errors.observed[k, outputs], color="black", linewidth=1)
    lines += ax.plot(places, errors.predicted[k, outputs], color=ACCENT, zorder=1.5, linewidth=2)
    ax.set(yscale="log" if curve.log else "linear", ylabel="value", xlim=places[[0, -1]])
    ax.tick_params(labelbottom=False)
    legend(ax, lines, ["observed", "held out" if errors.held_out else "predicted"])
    under.axhline(0, color=ACCENT, linewidth=1)
    under.plot(places, errors.errors[k, outputs], color="black", linewidth=1)
    if band is not None:
        under.fill_between(places, *band[:, outputs], color=ACCENT, alpha=0.25, linewidth=0)


def _errors(curve: Curve, errors: RowErrors, ax: Axes) -> None:
    places, outputs = _drawn(curve, ax, "in logarithms" if curve.log else "value")
    spread = scored(errors.rows.fitted, errors.observed)[:, outputs].std(axis=0)
    error = np.sqrt(np.square(errors.errors[:, outputs]).mean(axis=0))
    lines = ax.plot(places, spread, color=MUTED) + ax.plot(places, error, color=MAIN)
    ax.set_ylim(bottom=0)
    legend(ax, lines, ["spread about the mean", "error"])
