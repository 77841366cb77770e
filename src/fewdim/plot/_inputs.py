"""Which inputs matter: loadings, activity scores and Sobol indices, by name."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.ticker import FuncFormatter, PercentFormatter

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array, checked_integer
from fewdim._questions.sensitivity import sensitivity
from fewdim._space.space import Space
from fewdim._text.wording import counted
from fewdim.plot._drawing import ACCENT, AS_TYPED, MAIN, MUTED, Display, label_axes, legend, short

if TYPE_CHECKING:
    from fewdim._questions.bootstrap import Bootstrap

# Bars whose names can still be read on a small figure.
MAX_INPUTS = 12

# With fewer bars than this the axis keeps its length, so that one bar does not fill it.
LEAST_SLOTS = 4

LIGHT = "#a9c9e6"
# The thickness of a bar, of which an input's slot of 1 holds two.
BAR = 0.38


class LoadingsDisplay(Display):
    """One direction's largest loadings: its weights on the standardised inputs.

    Parameters
    ----------
    loadings : array of shape (d,)
    names : sequence of d strings
    direction : int, default=0
        Its row in ``loadings_``.
    ranges : (lower, upper), optional
        Each of shape (d,).

    Attributes
    ----------
    ax_, figure_
    bars_ : BarContainer
    """

    def __init__(
        self,
        *,
        loadings: Array,
        names: Sequence[str],
        direction: int = 0,
        ranges: tuple[Array, Array] | None = None,
    ) -> None:
        self.loadings, self.names, self.direction, self.ranges = loadings, names, direction, ranges

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        direction: int = 0,
        bootstrap: "Bootstrap | None" = None,
        max_inputs: int = MAX_INPUTS,
        ax: Axes | None = None,
    ) -> Self:
        """Draw ``loadings_[direction]``, with the ranges of a `fewdim.bootstrap` if given."""
        if not isinstance(direction, Integral) or not 0 <= direction < estimator.rank_:
            raise ValueError(
                f"The model has {counted(estimator.rank_, 'direction')}, numbered from 0, but "
                f"direction is {direction!r}."
            )
        ends = None if bootstrap is None else bootstrap.loadings
        if ends is not None and ends[0].shape != estimator.loadings_.shape:
            raise ValueError("bootstrap is that of another model: its loadings differ in shape.")
        return cls(
            loadings=estimator.loadings_[direction],
            names=fitted_model(estimator).encoder.encoded_names,
            direction=direction,
            ranges=None if ends is None else (ends[0][direction], ends[1][direction]),
        ).plot(ax, max_inputs=max_inputs)

    def plot(self, ax: Axes | None = None, *, max_inputs: int = MAX_INPUTS) -> Self:
        """Draw the largest `max_inputs` on `ax`, or on a new figure."""
        loadings = np.asarray(self.loadings)
        shown, ax = _largest(loadings, max_inputs), self._axes(ax)
        colours = [MAIN if loading >= 0 else ACCENT for loading in loadings[shown]]
        self.bars_ = _bars(ax, loadings[shown], [self.names[j] for j in shown], colours)
        if self.ranges is not None:
            lower, upper = self.ranges
            ax.hlines(range(len(shown)), lower[shown], upper[shown], color="black")
        ax.axvline(0, color=MUTED, linewidth=0.8)
        label_axes(ax, f"loading on index {self.direction + 1}", _which(len(shown), len(loadings)))
        return self


class ImportancesDisplay(Display):
    """The inputs' activity scores: each one's share of the mean squared slope.

    Parameters
    ----------
    importances : array of shape (d,)
    names : sequence of d strings

    Attributes
    ----------
    ax_, figure_
    bars_ : BarContainer
        The last bar sums the inputs that have none of their own.
    """

    def __init__(self, *, importances: Array, names: Sequence[str]) -> None:
        self.importances, self.names = importances, names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        output: int | str | None = None,
        max_inputs: int = MAX_INPUTS,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the scores over all outputs, or for one. A category is one input."""
        shares = estimator.feature_importances_
        if output is not None:
            if hasattr(estimator, "classes_"):
                raise ValueError("A classifier has one output, so leave output out.")
            shares = estimator.output_importances_[output_position(estimator, output)]
        by_input = fitted_model(estimator).encoder.by_input(shares)
        display = cls(importances=np.array([*by_input.values()]), names=[*by_input])
        return display.plot(ax, max_inputs=max_inputs)

    def plot(self, ax: Axes | None = None, *, max_inputs: int = MAX_INPUTS) -> Self:
        """Draw the largest `max_inputs` on `ax`, or on a new figure."""
        shares = np.asarray(self.importances)
        shown, ax = _largest(shares, max_inputs), self._axes(ax)
        values, names = [*shares[shown]], [self.names[j] for j in shown]
        colours = [MAIN] * len(shown)
        if others := len(shares) - len(shown):
            values.append(np.delete(shares, shown).sum())
            names.append(f"({counted(others, 'other')})")
            colours.append(MUTED)
        self.bars_ = _bars(ax, np.array(values), names, colours)
        ax.bar_label(self.bars_, [f"{v:.1%}" for v in values], padding=3, size="small", **AS_TYPED)
        ax.set_xlim(0, 1.25 * max(values) or 1)  # with room for the labels
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
        label_axes(ax, "activity score", "")
        return self


class SensitivityDisplay(Display):
    """Each input's total and first-order Sobol index, with their 90% ranges.

    Parameters
    ----------
    first, total : DataFrame
        As `fewdim.sensitivity` gives them.

    Attributes
    ----------
    ax_, figure_
    first_bars_, total_bars_ : BarContainer
    """

    def __init__(self, *, first: pd.DataFrame, total: pd.DataFrame) -> None:
        self.first, self.total = first, total

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        space: Space,
        *,
        output: int | str | None = None,
        random_state: Any = None,
        max_inputs: int = MAX_INPUTS,
        ax: Axes | None = None,
    ) -> Self:
        """Draw what `fewdim.sensitivity` finds."""
        found = sensitivity(estimator, space, output=output, random_state=random_state)
        return cls(first=found.first, total=found.total).plot(ax, max_inputs=max_inputs)

    def plot(self, ax: Axes | None = None, *, max_inputs: int = MAX_INPUTS) -> Self:
        """Draw the `max_inputs` with the largest total indices on `ax`, or on a new figure."""
        names = self.total["estimate"].nlargest(checked_integer(max_inputs, "max_inputs", 1)).index
        ax, slots, bars = self._axes(ax), np.arange(len(names)), []
        for frame, colour, places in (
            (self.total.loc[names], MAIN, slots - BAR / 2),
            (self.first.loc[names], LIGHT, slots + BAR / 2),
        ):
            bars.append(ax.barh(places, frame["estimate"], height=BAR, color=colour))
            ax.hlines(places, frame["lower"], frame["upper"], color="black", linewidth=1.2)
        self.total_bars_, self.first_bars_ = bars
        _name_slots(ax, list(map(str, names)))
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        legend(ax, [group[0] for group in bars], ["total", "alone"], loc="lower right")
        label_axes(ax, "share of the variance", _which(len(names), len(self.total)))
        return self


def _largest(values: Array, count: int) -> Array:
    return np.argsort(-np.abs(values), kind="stable")[: checked_integer(count, "max_inputs", 1)]


def _which(shown: int, total: int) -> str:
    return f"the largest {shown} of {total:,}" * (shown < total)


def _bars(ax: Axes, values: Array, names: list[str], colours: list[str]) -> BarContainer:
    _name_slots(ax, names)
    return ax.barh(range(len(values)), values, height=0.7, color=colours)


def _name_slots(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [short(name) for name in names], **AS_TYPED)
    ax.set_ylim(max(len(names), LEAST_SLOTS) - 0.4, -0.6)
    ax.tick_params("y", length=0)
