"""Standardise a table without copying it."""

from functools import partial

import numpy as np

from fewdim._fit.rows import DistinctRows
from fewdim._math.arrays import Array, row_blocks
from fewdim._solvers.full_table import Block, FullTable
from fewdim._solvers.losses import Loss
from fewdim._solvers.problem import Dataset

# A column that varies by less than this fraction of its size holds one value and round-off.
CONSTANT = 8 * np.finfo(np.float64).eps


def scale_dataset(
    X: Array,
    Y: Array,
    G: Array | None,
    loss: Loss,
    distinct: DistinctRows,
    standardize: bool,
    n_flags: int,
) -> tuple[Dataset, Array, Array, Array]:
    """The dataset for the solvers, the inputs' scales, and the outputs' means and scales.

    A constant input is hidden from the solvers. Without `standardize`, all inputs share one scale.
    The last `n_flags` columns keep their values of 0 and 1: standardised, a rare flag would be so
    large that the penalty hardly restrained it.
    """
    weights = distinct.merged()
    mean, spread = mean_and_spread(X, distinct.rows, weights)
    varies = spread > 0
    scale = np.where(varies, spread, 1.0)
    own = slice(len(scale) - n_flags)
    if not standardize and varies[own].any():
        scale[own] = np.hypot.reduce(spread[own]) / np.sqrt(varies[own].sum())
    scale[own.stop :] = 1
    y_mean, y_scale = np.zeros(Y.shape[1]), np.ones(Y.shape[1])
    if loss.standardizes_targets:
        y_mean, y_scale = mean_and_spread(Y, distinct.rows, weights)
        divisor = np.where(y_scale > 0, y_scale, np.inf)
        Y = (Y - y_mean) / divisor
        G = None if G is None else G * (scale * varies) / divisor[:, None]
    return Dataset(X, mean, varies / scale, Y, loss, G), scale, y_mean, y_scale


def scaled_whole(
    whole: FullTable, columns: Array | None, y_mean: Array, y_scale: Array
) -> FullTable:
    """A streamed table, with its inputs in the order `columns` and its outputs standardised."""
    return whole.mapped(partial(_scaled, columns, y_mean, np.where(y_scale > 0, y_scale, np.inf)))


def _scaled(columns: Array | None, y_mean: Array, divisor: Array, block: Block) -> Block:
    X, Y, weights = block
    return X if columns is None else X[:, columns], (Y - y_mean) / divisor, weights


def mean_and_spread(A: Array, rows: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation of each column of ``A[rows]``.

    A constant column has a standard deviation of exactly 0.
    """
    normalized_weights, blocks = weights / weights.sum(), list(row_blocks(len(rows), A.shape[1]))
    # Measuring from one of the rows, in units of the range, avoids cancellation and overflow.
    origin = A[rows[0]].astype(np.float64)
    shift, reach = np.zeros_like(origin), np.zeros_like(origin)
    for block in blocks:
        offsets = A[rows[block]] - origin
        shift += normalized_weights[block] @ offsets
        np.maximum(reach, np.abs(offsets).max(axis=0), out=reach)
    varies = reach > CONSTANT * np.abs(origin)
    mean, unit = origin + shift, np.where(varies, reach, 1.0)
    variance = sum(
        normalized_weights[block] @ np.square((A[rows[block]] - mean) / unit) for block in blocks
    )
    return mean, np.sqrt(variance) * unit * varies
