"""A study's goal, run by run."""

from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fewdim._design.summary import progress_of, table_of
from fewdim._math.arrays import Array
from fewdim.plot._drawing import (
    ACCENT,
    AXIS_LENGTH,
    MAIN,
    MUTED,
    Display,
    dots,
    label_axes,
    legend,
    short,
)

# Positive values that span more than this factor get a logarithmic axis.
LOG_SPAN = 20
# The height of the marks for failed runs, as a share of the axes.
FAILED_HEIGHT = 0.03


class ProgressDisplay(Display):
    """The goal at each finished run of a study, and the best so far.

    Parameters
    ----------
    values : array of shape (n,)
        The goal, with NaN for a failed run.
    allowed : array of bool, of shape (n,)
        Whether each run is within the space and the limits.
    name : str, default="y"
    goal : {"minimize", "maximize", "learn"}, default="minimize"

    Attributes
    ----------
    ax_, figure_
    scatter_, outside_, failed_
        The allowed runs, the other successful ones, and the marks of the failed ones.
    line_
        The best allowed value so far, or None for a study that only learns.
    """

    def __init__(
        self, *, values: Array, allowed: Array, name: str = "y", goal: str = "minimize"
    ) -> None:
        self.values, self.allowed, self.name, self.goal = values, allowed, name, goal

    @classmethod
    def from_study(cls, study: Any, *, ax: Axes | None = None) -> Self:
        """Draw the runs that a study has finished, in the order of its table."""
        ((sense, name), *others), values, allowed = progress_of(table_of(study))
        if others:
            raise ValueError("A study of several goals has no best so far. Use FrontDisplay.")
        return cls(values=values[:, 0], allowed=allowed, name=name, goal=sense).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, values = self._axes(ax), np.asarray(self.values, dtype=float)
        runs, failed = np.arange(1, len(values) + 1), np.isnan(values)
        allowed = np.asarray(self.allowed, dtype=bool) & ~failed
        outside, style = ~allowed & ~failed, dots(max(len(values), 1))
        self.scatter_ = ax.scatter(runs[allowed], values[allowed], color=MAIN, **style)
        style |= {"facecolors": "none", "edgecolors": MUTED, "linewidths": 1}
        self.outside_ = ax.scatter(runs[outside], values[outside], **style)
        heights, along = np.full(failed.sum(), FAILED_HEIGHT), ax.get_xaxis_transform()
        (self.failed_,) = ax.plot(runs[failed], heights, "x", color=ACCENT, transform=along)
        kinds: list[tuple[Artist | None, str, Array]] = [
            (self.scatter_, "within the limits", allowed),
            (self.outside_, "outside them", outside),
            (self.failed_, "failed", failed),
        ]
        self.line_ = None
        if self.goal != "learn":
            better = np.fmax if self.goal == "maximize" else np.fmin
            best = better.accumulate(np.where(allowed, values, np.nan))
            (self.line_,) = ax.step(runs, best, where="post", color=MAIN)
        kinds.append((self.line_, "best so far", allowed))
        if shown := {name: artist for artist, name, rows in kinds if artist and rows.any()}:
            legend(ax, list(shown.values()), list(shown))
        if not failed.all() and 0 < LOG_SPAN * np.nanmin(values) < np.nanmax(values):
            ax.set_yscale("log")
        ax.margins(y=0.1)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        label_axes(ax, "run", short(self.name, AXIS_LENGTH))
        return self
