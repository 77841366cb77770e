"""The numeric model: all that a fit on arrays leaves behind."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace


@dataclass(frozen=True)
class NumericModel:
    """The model is ``link((X - mean) @ (loadings / scale).T)``. A model file holds these fields."""

    mean: Array
    scale: Array
    loadings: Array
    link: Network
    subspace: ActiveSubspace
    #: (2, rank): the least and greatest index over the training rows.
    index_range: Array
    #: (2, d): the least and greatest value of each input over the training rows.
    input_range: Array
    #: (outputs, d): the mean squared slope in each scaled input, with y scaled too.
    activity: Array
    rank_scores: Array
    rank_scores_se: Array
    output_scores: Array
    linear_score: float
    #: (held-out rows, outputs) and (held-out rows,): absolute errors, and their rows' weights.
    errors: Array
    error_shares: Array
    n_distinct_rows: int
    best_params: dict[str, Any]
    #: The share of a constant's held-out loss that the model removes, and its standard error.
    loss_gain: float = 0.0
    loss_gain_se: float = 0.0
    #: Which of "weights", "groups" and "gradients" the fit had.
    given: tuple[str, ...] = ()

    @property
    def components(self) -> Array:
        return np.asarray(self.loadings / self.scale)

    @property
    def importances(self) -> Array:
        """(d,): each input's share of the activity, summed over the outputs."""
        return shares(self.activity.sum(axis=0))

    def indices(self, X: Array) -> Array:
        components = self.components.T
        Z = np.empty((len(X), len(self.loadings)))
        for rows in row_blocks(*X.shape):
            Z[rows] = (X[rows] - self.mean) @ components
        return Z

    def error_bound(self, coverage: float) -> Array:
        """(outputs,) the half-width of a cross-conformal interval that is the same for all rows."""
        return conformal_quantile(self.errors, self.error_shares, self.n_distinct_rows, coverage)


@dataclass(frozen=True)
class HeldOut:
    """The held-out rows of one fold after another: their positions in X, and what was predicted."""

    rows: Array
    #: (rows, outputs): values in Y's units, or the indicators of the likeliest class.
    predictions: Array
    #: Weights that sum to 1, and a number shared by rows whose errors are not independent.
    weights: Array
    clusters: Array


def conformal_quantile(scores: Array, weights: Array, n_rows: int, coverage: float) -> Array:
    """The ``ceil((n + 1) coverage)``-th least of each column of `scores`, or its weighted analogue.

    The weights sum to 1. It is infinite when the rows are too few to have one.
    """
    n = min(1 / np.square(weights).sum(), n_rows)
    level = coverage * (1 + 1 / n) - 1e-12
    order = scores.argsort(axis=0)
    place = (weights[order].cumsum(axis=0) < level).sum(axis=0)
    ranked = np.r_[np.take_along_axis(scores, order, 0), np.full_like(scores[:1], np.inf)]
    return np.asarray(ranked[place, np.arange(len(place))])


def shares(activity: Array) -> Array:
    """Each entry over the sum of its row, or 0 if that is 0."""
    total = activity.sum(axis=-1, keepdims=True)
    return np.asarray(np.divide(activity, total, out=np.zeros_like(activity), where=total > 0))
