"""How many directions there are: the spectrum, and the held-out score at each rank."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim.plot._drawing import ACCENT, MAIN, MUTED, Display, label_axes, legend

if TYPE_CHECKING:
    from fewdim._questions.bootstrap import Bootstrap

# Directions shown beyond those kept: enough to see a gap, however many inputs there are.
LEFT_OUT_SHOWN = 12

# Singular values under this share of the first are drawn at it, as round-off would fill the axis.
LEAST_SHOWN = 1e-6

# Scores nearer to 1 than this cannot be told apart on a linear axis, so it turns logarithmic.
NEARLY_PERFECT = 0.98

# What a perfect score is drawn as on that axis.
LEAST_SHORTFALL = 1e-12


class SingularValuesDisplay(Display):
    """The root mean square slope along each direction, those left out included.

    Parameters
    ----------
    singular_values : array of shape (m,)
    rank : int
        How many of them were kept.
    ranges : (lower, upper), optional
        Each of shape (m,).

    Attributes
    ----------
    ax_, figure_
    kept_, left_out_ : Line2D
        The markers. A value under a millionth of the first is drawn at that.
    """

    def __init__(
        self, *, singular_values: Array, rank: int, ranges: tuple[Array, Array] | None = None
    ) -> None:
        self.singular_values, self.rank, self.ranges = singular_values, rank, ranges

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, bootstrap: "Bootstrap | None" = None, ax: Axes | None = None
    ) -> Self:
        """Draw a fitted model's spectrum, with the ranges of a `fewdim.bootstrap` if given."""
        values = estimator.subspace_.singular_values
        if bootstrap is not None and bootstrap.singular_values[0].shape != values.shape:
            raise ValueError("bootstrap is that of another model: its spectrum differs in length.")
        return cls(
            singular_values=values,
            rank=estimator.rank_,
            ranges=None if bootstrap is None else bootstrap.singular_values,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, rank = self._axes(ax), self.rank
        values = np.asarray(self.singular_values)[: rank + LEFT_OUT_SHOWN]
        floor = LEAST_SHOWN * values.max(initial=0)
        values, numbers = np.maximum(values, floor), np.arange(1, len(values) + 1)
        if self.ranges is not None:
            lower, upper = (np.maximum(end[: len(values)], floor) for end in self.ranges)
            lower = np.maximum(lower, values.min() / 2)  # a range from 0 would stretch the axis
            ax.vlines(numbers, lower, upper, color=MUTED, linewidth=3, alpha=0.5)
        (self.kept_,) = ax.plot(numbers[:rank], values[:rank], "o", color=MAIN)
        (self.left_out_,) = ax.plot(numbers[rank:], values[rank:], "o", color=MUTED, mfc="white")
        ax.set(yscale="log" if floor else "linear", xlim=(0.5, max(len(values), 1) + 0.5))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_axes(ax, "direction", "singular value")
        if rank < len(values):
            legend(ax, [self.kept_, self.left_out_], ["kept", "left out"])
        return self


class RankScoresDisplay(Display):
    """The held-out score at each number of directions, beside that of a linear fit.

    When the best score is above 0.98, what each lacks from 1 is drawn, on a logarithmic axis.

    Parameters
    ----------
    scores, errors : arrays of shape (ranks,)
        The score at each rank from 0, and its standard error.
    rank : int
        The rank that was kept.
    linear_score : float
    measure : str, default="R²"

    Attributes
    ----------
    ax_, figure_
    line_, linear_ : Line2D
    """

    def __init__(
        self, *, scores: Array, errors: Array, rank: int, linear_score: float, measure: str = "R²"
    ) -> None:
        self.scores, self.errors, self.rank = scores, errors, rank
        self.linear_score, self.measure = linear_score, measure

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the scores that a fitted model's rank was chosen by."""
        return cls(
            scores=estimator.rank_scores_,
            errors=estimator.rank_scores_se_,
            rank=estimator.rank_,
            linear_score=fitted_model(estimator).numeric.linear_score,
            measure="accuracy" if hasattr(estimator, "classes_") else "R²",
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._axes(ax)
        heights, linear = np.asarray(self.scores), self.linear_score
        errors, title = np.nan_to_num(self.errors), f"held-out {self.measure}"
        # Accuracy moves in steps of a whole row, and often reaches 1.
        if np.nanmax(heights) > NEARLY_PERFECT and self.measure != "accuracy":
            heights = np.maximum(1 - heights, LEAST_SHORTFALL)
            linear = max(1 - linear, LEAST_SHORTFALL)
            title = f"held-out 1 − {self.measure} (lower is better)"
            ax.set_yscale("log")
        ranks = np.arange(len(heights))
        self.line_ = ax.errorbar(ranks, heights, errors, fmt="o-", color=MAIN, markersize=4)[0]
        self.linear_ = ax.axhline(linear, color=MUTED, linestyle="--")
        (kept,) = ax.plot(
            self.rank, heights[self.rank], "o", color=ACCENT, mfc="none", ms=11, mew=2
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        label_axes(ax, "number of directions", title)
        legend(ax, [kept, self.linear_], ["kept", "linear fit"])
        return self
