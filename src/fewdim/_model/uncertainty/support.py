"""Where the training rows are, and how unlike them a new row is.

A row's novelty is the larger of two ratios, and it extrapolates if that is over 1:

- its distance to the nearest anchor, over that of nearly all held-out rows. An anchor stands for
  a few training rows, and distances are whitened, so a step off a thin design is a long one;
- how far one of its inputs lies outside the training range, over how far held-out rows do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fewdim._math.arrays import Array, row_blocks, squared_distances
from fewdim._model.numeric import NumericModel
from fewdim._sampling.microaggregation import microaggregated
from fewdim._solvers.problem import Fold

# The most rows behind the anchors. A standard deviation costs the anchors' number squared.
ANCHORED_ROWS = 1000
# Rows that come without folds are held out in this many.
FOLDS = 5
# The most held-out rows that calibrate. More would move a coverage by under half a percent.
CALIBRATION_ROWS = 5000
# Ordinary rows lie within this margin of this quantile of the held-out rows. A higher quantile
# would be set by a few odd rows.
ORDINARY, MARGIN = 0.97, 1.15
# An input may always pass its range by this share of it.
LEAST_OVERSHOOT = 0.25
# Correlations are whitened only with this many rows for each coordinate. With fewer, every design
# is thin by chance.
ROWS_PER_COORDINATE = 3
# The least variance along any direction, for standardised inputs. It keeps distances finite.
LEAST_VARIANCE = 1e-8
# Coordinates are cut off here, so that their squares stay finite.
LARGEST = 1e100


def coordinates(numeric: NumericModel, X: Array) -> Array:
    """Standardised rows in the basis of ``numeric.subspace``: shape (n, k).

    If that basis is not complete, the length of the rest is a last coordinate.
    """
    basis, parts = numeric.subspace.basis, []
    for rows in row_blocks(*X.shape):
        with np.errstate(over="ignore"):
            scaled = np.clip((X[rows] - numeric.mean) / numeric.scale, -LARGEST, LARGEST)
        C = scaled @ basis
        if basis.shape[1] < len(basis):
            C = np.c_[C, np.linalg.norm(scaled - C @ basis.T, axis=1)]
        parts.append(C)
    return np.concatenate(parts)


class Split(NamedTuple):
    """One fold: the anchors of the rows that it trained on, and its held-out rows.

    `places` are those rows' places among the held-out rows of all the folds.
    """

    anchors: Array
    places: Array
    X: Array
    C: Array


@dataclass(frozen=True)
class Support:
    #: (anchors, k): coordinates that are spread as the training rows' are, and are no rows.
    anchors: Array
    #: (k, k): coordinates times this are whitened.
    whitener: Array
    #: The greatest ordinary distance to an anchor, and share of an input's range outside it.
    reach: float
    overshoot: float

    @classmethod
    def learn(cls, numeric: NumericModel, X: Array, folds: list[Fold]) -> tuple[Self, list[Split]]:
        """The support of the folds' rows of X, and what each fold holds out from it."""
        # The folds have shuffled their rows, so evenly spaced ones are a fair sample.
        used = np.concatenate([side.rows for fold in folds for side in (fold.train, fold.test)])
        rows = used[np.sort(np.unique(used, return_index=True)[1])]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), ANCHORED_ROWS)).astype(np.intp)]
        C = coordinates(numeric, X[rows])
        rest = C.shape[1] > numeric.subspace.basis.shape[1]
        total, start = sum(len(fold.test) for fold in folds), 0
        splits, distances, overshoots = [], [], []
        for fold in folds:
            held = np.arange(min(len(fold.test), -(-len(fold.test) * CALIBRATION_ROWS // total)))
            trained, X_held = np.isin(rows, fold.train.rows), X[fold.test.rows[held]]
            if not trained.any():  # a fold of very few training rows, in a large table
                trained = ~np.isin(rows, fold.test.rows[held])
            whitener, seen = _whitener(C[trained], rest), X[rows[trained]]
            anchors, C_held = microaggregated(C[trained], whitener), coordinates(numeric, X_held)
            splits.append(Split(anchors, start + held, X_held, C_held))
            start += len(fold.test)
            distances.append(_nearest(C_held @ whitener, anchors @ whitener))
            ends = np.array([seen.min(axis=0), seen.max(axis=0)])
            overshoots.append(_overshoot(X_held, ends, numeric))
        whitener, overshoot = _whitener(C, rest), max(_ordinary(overshoots), LEAST_OVERSHOOT)
        return cls(microaggregated(C, whitener), whitener, _ordinary(distances), overshoot), splits

    def summarised(self) -> Self:
        """From anchors that are training rows."""
        W = self.whitener
        distances = [_nearest(held @ W, anchors @ W) for _, anchors, held in self.folds_of_rows()]
        reach = _ordinary(distances) if distances else self.reach
        return replace(self, anchors=microaggregated(self.anchors, W), reach=reach)

    def folds_of_rows(self) -> Iterator[tuple[Array, Array, Array]]:
        """Of anchors that are training rows: some of them, the anchors of those, and the others."""
        rows = np.unique(self.anchors, axis=0)
        for fold in range(min(FOLDS, len(rows)) if len(rows) > 1 else 0):
            is_held = np.arange(len(rows)) % FOLDS == fold
            yield rows[~is_held], microaggregated(rows[~is_held], self.whitener), rows[is_held]

    def novelty(self, numeric: NumericModel, X: Array, C: Array) -> Array:
        """(n,) for rows X whose coordinates are C."""
        distance = _nearest(C @ self.whitener, self.anchors @ self.whitener)
        overshoot = _overshoot(X, numeric.input_range, numeric)
        return np.asarray(np.maximum(distance / self.reach, overshoot / self.overshoot))


def _ordinary(held_out: list[Array]) -> float:
    """What nearly all of the folds' values are under. It is never 0."""
    quantile = float(np.quantile(np.concatenate(held_out), ORDINARY, method="higher"))
    return max(MARGIN * quantile, float(LEAST_VARIANCE**0.5))


def _whitener(C: Array, has_rest: bool) -> Array:
    """The length of the rest counts by its relative change, as much as all the others together."""
    n, k = len(C), C.shape[1] - has_rest
    centred = C[:, :k] - C[:, :k].mean(axis=0)
    covariance = centred.T @ centred / n
    if n < ROWS_PER_COORDINATE * k:
        covariance = np.eye(k) * max(covariance.trace() / k, 1)
    variances, axes = np.linalg.eigh(covariance)
    whitener = np.eye(C.shape[1]) * np.sqrt(k / (np.square(C[:, -1]).mean() + LEAST_VARIANCE))
    whitener[:k, :k] = axes / np.sqrt(np.abs(variances) + LEAST_VARIANCE)
    return np.asarray(whitener)


def _nearest(points: Array, anchors: Array) -> Array:
    blocks = row_blocks(len(points), len(anchors))
    squares = [squared_distances(points[rows], anchors).min(axis=1) for rows in blocks]
    return np.asarray(np.sqrt(np.concatenate(squares)))


def _overshoot(X: Array, ends: Array, numeric: NumericModel) -> Array:
    """The greatest share of its training range by which an input lies beyond `ends` (2, d)."""
    low, high = numeric.input_range / 2
    span = np.maximum(high - low, LEAST_VARIANCE**0.5 * np.abs(high) + np.finfo(float).tiny)
    parts = []
    for rows in row_blocks(*X.shape):
        half = X[rows] / 2
        with np.errstate(over="ignore"):
            parts.append((np.maximum(half - ends[1] / 2, ends[0] / 2 - half) / span).max(axis=1))
    return np.concatenate(parts).clip(0, LARGEST)
