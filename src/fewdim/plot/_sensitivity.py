"""Sobol indices with their ranges, by name."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fewdim._math.factors import checked_integer
from fewdim._questions.sensitivity import sensitivity
from fewdim._space.space import Space
from fewdim.plot._drawing import AS_TYPED, MAIN, Display, label_axes, legend, short
from fewdim.plot._inputs import LEAST_SLOTS, MAX_INPUTS

LIGHT = "#a9c9e6"
# The thickness of a bar, of which an input's slot of 1 holds two.
BAR = 0.38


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
        ax.set_yticks(slots, [short(str(name)) for name in names], **AS_TYPED)
        ax.set_ylim(max(len(names), LEAST_SLOTS) - 0.4, -0.6)
        ax.set_xlim(left=0)
        ax.tick_params("y", length=0)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        legend(ax, [group[0] for group in bars], ["total", "alone"], loc="lower right")
        which = f"the largest {len(names)} of {len(self.total):,}" * (len(names) < len(self.total))
        label_axes(ax, "share of the variance", which)
        return self
