"""Predicted against observed."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fewdim._estimators.outputs import class_names, class_numbers
from fewdim._math.arrays import Array
from fewdim.plot._drawing import (
    AS_TYPED,
    AXIS_LENGTH,
    LABEL_LENGTH,
    MAIN,
    MUTED,
    SUBSAMPLE,
    Display,
    dots,
    label_axes,
    observed,
    sampled,
    short,
)

# The most classes whose counts fit in the cells of a small figure, and whose names fit beside it.
COUNTED_CLASSES = 10
NAMED_CLASSES = 26


class PredictionDisplay(Display):
    """Predicted against observed values or, for classes, the count of each pair.

    On the rows that a model was fitted on, this flatters it.

    Parameters
    ----------
    y_true, y_pred : arrays of shape (n,)
        Values, or places in `classes`.
    name : str, default="y"
    log : bool, default=False
        Whether the axes are logarithmic.
    classes : sequence of str, optional

    Attributes
    ----------
    ax_, figure_
    scatter_, line_
        For values: the points, and the line on which predictions are right.
    counts_, image_
        For classes: the counts, with a row for each observed class, and their picture.
    """

    def __init__(
        self,
        *,
        y_true: Array,
        y_pred: Array,
        name: str = "y",
        log: bool = False,
        classes: Sequence[str] | None = None,
    ) -> None:
        self.y_true, self.y_pred = y_true, y_pred
        self.name, self.log, self.classes = name, log, classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        output: int | str = 0,
        subsample: int | None = SUBSAMPLE,
        ax: Axes | None = None,
    ) -> Self:
        """Draw one `output`, by number or name, at up to `subsample` rows. Classes count all."""
        Z = np.asarray(estimator.transform(X))
        if hasattr(estimator, "classes_"):
            true, predicted = (class_numbers(estimator, v, len(Z)) for v in (y, estimator.link(Z)))
            return cls(y_true=true, y_pred=predicted, classes=class_names(estimator)).plot(ax)
        values, at, column = observed(estimator, y, len(Z), output)
        rows = sampled(len(Z), subsample)
        predicted = estimator.link(Z[rows]).reshape(len(rows), -1)[:, at]
        return cls(y_true=values[rows], y_pred=predicted, name=column.name, log=column.log).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._axes(ax)
        if self.classes is not None:
            self._draw_counts(ax, self.classes)
            return self
        both = np.r_[self.y_true, self.y_pred]
        ends = [both[np.isfinite(both)].min(), both[np.isfinite(both)].max()]
        (self.line_,) = ax.plot(ends, ends, "--", color=MUTED, linewidth=1, zorder=0)
        self.scatter_ = ax.scatter(self.y_true, self.y_pred, color=MAIN, **dots(len(self.y_true)))
        if self.log and ends[0] > 0:
            ax.set(xscale="log", yscale="log")
        name = short(self.name, AXIS_LENGTH)
        label_axes(ax, f"observed {name}", f"predicted {name}")
        return self

    def _draw_counts(self, ax: Axes, classes: Sequence[str]) -> None:
        k = len(classes)
        pairs = np.asarray(self.y_true) * k + self.y_pred
        self.counts_ = np.bincount(pairs, minlength=k * k).reshape(k, k)
        # Shaded by the share of each observed class, so that a rare one shows too.
        shares = self.counts_ / np.maximum(self.counts_.sum(axis=1, keepdims=True), 1)
        edges = np.arange(k + 1) - 0.5
        self.image_ = ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        ax.set_ylim(k - 0.5, -0.5)
        if k <= COUNTED_CLASSES:
            for i, j in np.argwhere(self.counts_):
                colour = "white" if shares[i, j] > 0.5 else "black"
                count = f"{self.counts_[i, j]:,}"
                ax.text(j, i, count, color=colour, size="small", ha="center", va="center")
        if k <= NAMED_CLASSES:
            names = [short(name, LABEL_LENGTH) for name in classes]
            crowded = k * max(map(len, names)) > AXIS_LENGTH
            ax.set_xticks(range(k), names, rotation=90 * crowded, size="small", **AS_TYPED)
            ax.set_yticks(range(k), names, size="small", **AS_TYPED)
        label_axes(ax, "predicted class", "observed class")
