"""The summary plot: the output against the first one or two indices."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy.interpolate import RBFInterpolator

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_numbers
from fewdim._math.arrays import Array
from fewdim._text.wording import counted
from fewdim.plot._drawing import (
    ACCENT,
    AS_TYPED,
    AXIS_LENGTH,
    BESIDE,
    LABEL_LENGTH,
    MAIN,
    SUBSAMPLE,
    Display,
    dots,
    jittered,
    label_axes,
    legend,
    observed,
    sampled,
    short,
)

# The rows that a mean rests on. The time grows with their cube.
SMOOTHED_ROWS = 1200
# The spline's penalty for each row. It averages over about a third of a standard deviation where
# the rows are dense, and over more where they are sparse.
PENALTY = 6e-3

# Points along each index at which the link is drawn: smooth to the eye.
GRID_POINTS = 100

# How far a surface is drawn past the points, as a share of their range. A line ends with them.
MARGIN = 0.04

CONTOURS = 8

# Classes with a colour of their own. More take the colours again, with the next marker.
COLOURS = colormaps["tab10"](np.arange(10))
MARKERS = "os^DvP"

# Classes that a legend beside a small figure can hold.
LEGEND_CLASSES = 16


def _smoother(Z: Array, F: Array) -> Callable[[Array], Array]:
    """A smoothing spline of F (n, m) on Z (n, 1 or 2), which stays within F's range."""
    rows, unit = sampled(len(Z), SMOOTHED_ROWS), np.where(Z.std(axis=0) > 0, Z.std(axis=0), 1)
    spline = RBFInterpolator(
        Z[rows] / unit, F[rows], smoothing=PENALTY * len(rows), kernel="multiquadric", epsilon=2
    )
    return lambda points: spline(points / unit).clip(F.min(axis=0), F.max(axis=0))


class SummaryDisplay(Display):
    """The output against one or two indices, with the fitted link.

    If the points lie on one curve or surface, those indices are enough. On one index the link is a
    line, and on two it is contours, or for classes the region of each. If the model has more
    indices, the link is its mean prediction among the rows near each place.

    Parameters
    ----------
    indices : array of shape (n, 1) or (n, 2)
    y : array of shape (n,)
        Values, or places in `classes`.
    link : callable
        From rows like those of `indices` to predictions like `y`.
    name : str, default="y"
    log : bool, default=False
        Whether y's scale is logarithmic.
    classes : sequence of str, optional

    Attributes
    ----------
    ax_, figure_
    scatter_ : PathCollection, or a list with one for each class
    link_ : Line2D, contour set or mesh
    """

    def __init__(
        self,
        *,
        indices: Array,
        y: Array,
        link: Callable[[Array], Array],
        name: str = "y",
        log: bool = False,
        classes: Sequence[str] | None = None,
    ) -> None:
        self.indices, self.y, self.link = indices, y, link
        self.name, self.log, self.classes = name, log, classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        n_indices: int | None = None,
        output: int | str = 0,
        subsample: int | None = SUBSAMPLE,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model with some rows.

        Parameters
        ----------
        estimator : fitted MultiIndexRegressor or MultiIndexClassifier
        X, y
            As `fit` takes them, or for a model from the command line in its table's own columns.
        n_indices : {1, 2}, optional
            The default is 1 for a regressor and, if it has them, 2 for a classifier.
        output : int or str, default=0
            Which of several outputs, by number or name.
        subsample : int or None, default=2000
            The most rows to draw.
        ax : Axes, optional
        """
        rank, is_classifier = estimator.rank_, hasattr(estimator, "classes_")
        shown = (2 if is_classifier and rank > 1 else 1) if n_indices is None else n_indices
        if shown not in (1, 2):
            raise ValueError(f"n_indices must be 1 or 2, but is {n_indices!r}.")
        if shown > rank:
            raise ValueError(
                f"The model has {counted(rank, 'direction')}, too few to draw {shown}."
            )
        Z = np.asarray(estimator.transform(X))
        rows = sampled(len(Z), subsample)

        first, fitted = Z[rows, :shown], fitted_model(estimator)
        # Holding the other indices at 0 would leave the rows, since indices depend on each other.
        if is_classifier:
            exact = fitted.probabilities
            chances = exact if shown == rank else _smoother(first, exact(Z[rows]))
            return cls(
                indices=first,
                y=class_numbers(estimator, y, len(Z))[rows],
                link=lambda points: chances(points).argmax(axis=1),
                classes=class_names(estimator),
            ).plot(ax)
        values, at, column = observed(estimator, y, len(Z), output)

        def predicted(points: Array) -> Array:
            return fitted.link(points).reshape(len(points), -1)[:, [at]]

        there, back = (np.log, np.exp) if column.log else (np.positive, np.positive)
        mean = None if shown == rank else _smoother(first, there(predicted(Z[rows])))
        return cls(
            indices=first,
            y=values[rows],
            link=lambda points: (back(mean(points)) if mean else predicted(points))[:, 0],
            name=column.name,
            log=column.log and bool(values[rows].min() > 0),
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, Z = self._axes(ax), np.asarray(self.indices)
        margins = MARGIN * np.where(np.ptp(Z, axis=0) > 0, np.ptp(Z, axis=0) * (Z.shape[1] > 1), 1)
        ticks = np.linspace(Z.min(axis=0) - margins, Z.max(axis=0) + margins, GRID_POINTS).T
        grid = np.stack(np.meshgrid(*ticks), axis=-1)
        fitted = self.link(grid.reshape(-1, len(ticks))).reshape(grid.shape[:-1])
        self.scatter_: Any
        self.link_: Any
        if self.classes is not None:
            draw = self._draw_bands if len(ticks) == 1 else self._draw_regions
            draw(ax, Z, ticks, fitted, [short(name, LABEL_LENGTH) for name in self.classes])
        elif len(ticks) == 1:
            self._draw_curve(ax, Z, ticks, fitted)
        else:
            self._draw_surface(ax, Z, ticks, fitted)
        return self

    def _draw_curve(self, ax: Axes, Z: Array, ticks: Array, fitted: Array) -> None:
        self.scatter_ = ax.scatter(Z[:, 0], self.y, color=MAIN, **dots(len(Z)))
        (self.link_,) = ax.plot(ticks[0], fitted, color=ACCENT)
        ax.set_yscale("log" if self.log else "linear")
        label_axes(ax, "index 1", short(self.name, AXIS_LENGTH))
        legend(ax, [self.scatter_, self.link_], ["observed", "model"])

    def _draw_surface(self, ax: Axes, Z: Array, ticks: Array, fitted: Array) -> None:
        low, high = np.min(self.y), np.max(self.y)
        scale = LogNorm(low, high) if self.log else Normalize(low, high)
        levels = np.unique((np.geomspace if self.log else np.linspace)(low, high, CONTOURS + 2))
        self.link_ = ax.contour(*ticks, fitted, levels=levels, norm=scale, linewidths=1, zorder=0)
        self.scatter_ = ax.scatter(Z[:, 0], Z[:, 1], c=self.y, norm=scale, **dots(len(Z)))
        bar = ax.figure.colorbar(self.scatter_, ax=ax)
        bar.set_label(short(self.name, AXIS_LENGTH), **AS_TYPED)
        label_axes(ax, "index 1", "index 2")

    def _draw_bands(
        self, ax: Axes, Z: Array, ticks: Array, fitted: Array, names: list[str]
    ) -> None:
        self._draw_classes(ax, np.c_[Z, jittered(self.y)], len(names))
        (self.link_,) = ax.step(ticks[0], fitted, where="mid", color="black", linewidth=1)
        ax.set_yticks(range(len(names)), names, **AS_TYPED)
        label_axes(ax, "index 1", "")
        legend(ax, [self.link_], ["predicted class"])

    def _draw_regions(
        self, ax: Axes, Z: Array, ticks: Array, fitted: Array, names: list[str]
    ) -> None:
        tints = 1 - 0.15 * (1 - COLOURS[fitted % len(COLOURS)])
        self.link_ = ax.pcolormesh(*ticks, tints, shading="nearest", rasterized=True)
        self._draw_classes(ax, Z, len(names))
        label_axes(ax, "index 1", "index 2")
        names = names[:LEGEND_CLASSES]
        keys = [Line2D([], [], linestyle="", **_style(k)) for k in range(len(names))]
        legend(ax, keys, names, handletextpad=0, **BESIDE)

    def _draw_classes(self, ax: Axes, points: Array, classes: int) -> None:
        self.scatter_ = []
        for k in range(classes):
            across, up = points[np.equal(self.y, k)].T
            self.scatter_.append(ax.scatter(across, up, **_style(k), **dots(len(points))))


def _style(k: int) -> dict[str, Any]:
    turn, colour = divmod(k, len(COLOURS))
    return {"color": COLOURS[colour], "marker": MARKERS[turn % len(MARKERS)]}
