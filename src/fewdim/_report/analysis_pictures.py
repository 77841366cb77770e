"""The pictures of an analysis: the output's distribution, its tails, and the inputs' shares."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fewdim._model.finding import DataWarning
from fewdim._questions.analysis import Analysis, chance_of
from fewdim._report.drawing import Picture, picture
from fewdim._report.estimates import LEAST_CHANCE
from fewdim.plot import SensitivityDisplay
from fewdim.plot._drawing import ACCENT, AS_TYPED, AXIS_LENGTH, MAIN, label_axes, short
from fewdim.plot._inputs import LEAST_SLOTS, MAX_INPUTS

BINS, LEVELS = 40, 41
# The share of the cases at each end that the histogram leaves out, so that no outlier flattens it.
TRIMMED = 0.002
# A tail is drawn past its limit by this share of the way from the median.
BEYOND = 0.25
# Most tails end within this many times the way from the median to the 1% quantile.
REACH = 3


def of_analysis(found: Analysis) -> Iterator[Picture]:
    yield picture(
        partial(_histogram, found),
        f"The distribution of {found.output}",
        f"Values for {len(found.spread.samples):,} cases, without the most "
        f"extreme {2 * TRIMMED:.1%}." + " A dashed line is a limit." * bool(len(found.chances)),
    )
    if found.indices is not None:
        yield picture(
            SensitivityDisplay(first=found.indices.first, total=found.indices.total).plot,
            "Where the variance comes from",
            "Sobol indices. A total includes the input's interactions with the others. Black lines "
            "are 90% ranges.",
        )
    if found.shapley is not None:
        yield picture(
            partial(_shapley, found.shapley),
            "Where the variance comes from",
            "Shapley effects, which add up to 100%. Inputs that move together share what they "
            "cause. Black lines are 90% ranges.",
        )
    for side, limit in found.chances.index:
        yield picture(
            partial(_tail, found, side, limit),
            f"The chance of being {side} each value",
            f"The band is the 90% range, and the dashed line is the limit of {limit:.12g}.",
        )


def _histogram(found: Analysis, ax: Axes) -> None:
    y = found.spread.samples.iloc[:, -1].to_numpy()
    low, high = np.quantile(y[np.isfinite(y)], [TRIMMED, 1 - TRIMMED])
    ax.hist(y, BINS, range=(low, high), color=MAIN)
    for _, limit in found.chances.index:
        if 2 * low - high <= limit <= 2 * high - low:
            ax.axvline(limit, color=ACCENT, linestyle="--")
    label_axes(ax, short(found.output, AXIS_LENGTH), "cases")


def _shapley(effects: pd.DataFrame, ax: Axes) -> None:
    shown = effects.nlargest(MAX_INPUTS, "estimate")
    slots = range(len(shown))
    ax.barh(slots, shown["estimate"], height=0.7, color=MAIN)
    ax.hlines(slots, shown["lower"], shown["upper"], color="black", linewidth=1.2)
    ax.set_yticks(slots, [short(name) for name in shown.index], **AS_TYPED)
    ax.set_ylim(max(len(shown), LEAST_SLOTS) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label_axes(ax, "share of the variance", "")


def _tail(found: Analysis, side: str, limit: float, ax: Axes) -> None:
    start, end = found.quantiles["estimate"][[0.5, 0.99 if side == "over" else 0.01]]
    ends = start, end, limit, limit + BEYOND * (limit - start)
    # The curve falls near the 1% quantile, however far off the limit is.
    near = np.linspace(start, start + REACH * (end - start), LEVELS).clip(min(ends), max(ends))
    levels = np.union1d(np.linspace(min(ends), max(ends), LEVELS), near)
    # The page has the warning about the limit itself.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        chances = chance_of(found.spread, side, levels).clip(lower=LEAST_CHANCE / 10)
    ax.fill_between(levels, chances["lower"], chances["upper"], color=MAIN, alpha=0.2, linewidth=0)
    ax.semilogy(levels, chances["estimate"], color=MAIN)
    ax.axvline(limit, color=ACCENT, linestyle="--")
    ax.set_ylim(max(chances["estimate"].min() / 2, LEAST_CHANCE), 1)
    label_axes(ax, short(found.output, AXIS_LENGTH), "chance")
