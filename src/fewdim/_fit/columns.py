"""An order of the inputs that ignores how they were given, so that a shuffle changes no fit."""

from dataclasses import replace

import numpy as np

from fewdim._fit.scaling import mean_and_spread
from fewdim._math.arrays import Array
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.numeric import NumericModel

# Reordering copies X, so a table with more entries than this (80 MB) keeps its own order.
LARGEST_COPY = 10**7
# Any number serves that keeps the symmetries of a design from cancelling in the keys.
SKEW = 0.37


def canonical_order(X: Array, Y: Array, weights: Array, n_flags: int) -> Array | None:
    """The columns of X (n, d) by a weighted mean of how each goes with Y's first column.

    The key is the same in any units and any order of the rows. Missing indicators stay last.
    """
    if X.size > LARGEST_COPY:
        return None
    rows = np.flatnonzero(weights > 0)

    def bent(A: Array) -> Array:
        mean, spread = mean_and_spread(A, rows, weights[rows])
        return np.asarray(np.tanh((A[rows] - mean) / np.where(spread > 0, spread, np.inf) + SKEW))

    keys = (weights[rows] * bent(Y[:, :1])[:, 0]) @ bent(X)
    return np.lexsort((keys, np.arange(len(keys)) >= len(keys) - n_flags))


def in_given_order(model: NumericModel, order: Array) -> NumericModel:
    """A model that was fitted on ``X[:, order]``, as one on X."""
    back = np.argsort(order)
    return replace(
        model,
        mean=model.mean[back],
        scale=model.scale[back],
        loadings=model.loadings.take(back, axis=1),
        subspace=ActiveSubspace(model.subspace.singular_values, model.subspace.basis[back]),
        input_range=model.input_range.take(back, axis=1),
        activity=model.activity.take(back, axis=1),
    )
