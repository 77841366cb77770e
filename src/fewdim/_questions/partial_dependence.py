"""Partial dependence: the mean prediction over a table's rows, as one input is set to each value.

Inputs that are tied to that one move with it, along their regression lines on it, so that the rows
stay like real ones.
"""

import numpy as np

from fewdim._data.encoding.encoder import Encoder
from fewdim._math.arrays import Array

# A grid has this many even steps, and as many quantiles for where the rows crowd.
GRID_STEPS = 12
# The commonest values of a category that are kept.
MOST_LEVELS = 12


def grid_of(encoder: Encoder, X: Array, at: int) -> Array:
    """Values of input `at` that span the encoded rows X: shape (values, its encoded columns)."""
    column, span = list(encoder.spans())[at]
    if column.levels:
        counts = (X[:, None, span] == column.indicators).all(axis=2).sum(axis=0)
        return np.asarray(column.indicators[np.sort(np.argsort(-counts)[:MOST_LEVELS])])
    x = X[:, span.start]
    values = np.unique(x)
    if len(values) > GRID_STEPS:
        steps = np.linspace(0, 1, GRID_STEPS)
        values = np.union1d(np.quantile(x, steps), values[0] + steps * np.ptp(values))
    return np.asarray(values[:, None])


def varied_rows(
    encoder: Encoder, X: Array, rows: Array, at: int, grid: Array, tie: Array | None
) -> Array:
    """``X[rows]`` with input `at` at each value of `grid`: shape (values * rows, d)."""
    span = list(encoder.spans())[at][1]
    varied = np.tile(X[rows].astype(np.float64), (len(grid), 1, 1))
    if tie is not None:
        columns = np.flatnonzero(np.isin(encoder.owners, tie))
        centred = X[:, span] - X[:, span].mean(axis=0)
        slopes = np.linalg.lstsq(centred, X[:, columns], rcond=None)[0]
        varied[:, :, columns] += (grid[:, None] - X[rows, span]) @ slopes
    varied[:, :, encoder.owners == at] = 0  # so it is not marked as missing
    varied[:, :, span] = grid[:, None]
    return varied.reshape(-1, X.shape[1])
