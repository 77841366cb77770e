"""Standardise a table, and order its rows and columns so that a shuffle changes no fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.numeric import NumericModel
from fewdim._solvers.losses import Loss
from fewdim._solvers.problem import Block, Dataset, FullTable

# A column that varies by less than this fraction of its size holds one value and round-off.
CONSTANT = 8 * np.finfo(np.float64).eps
# Reordering copies X, so a table with more entries than this (80 MB) keeps its own order.
LARGEST_COPY = 10**7
# Any number serves that keeps the symmetries of a design from cancelling in the keys.
SKEW = 0.37


@dataclass(frozen=True)
class DistinctRows:
    """The distinct rows of positive weight, in an order that ignores how they were given.

    As a result, repeating a row gives exactly the same fit as raising its weight.
    """

    #: (N,) a row of the table for each distinct row.
    rows: Array
    #: (N,) a number that distinct rows share when their inputs are equal.
    same_inputs: Array
    #: (n,) each table row's distinct row. It is 0 for a row without weight.
    number: Array
    #: (n,) each table row's weight.
    weights: Array

    def merged(self, rows: Array | slice = slice(None)) -> Array:
        """(N,) the weight that these table rows put on each distinct row."""
        return np.bincount(self.number[rows], self.weights[rows], minlength=len(self.rows))

    def row_means(self, rows: Array, values: Array) -> Array:
        """(n, m) for each table row, the mean of the `values` given for `rows` that equal it.

        It is NaN where there are none, and in a row without weight.
        """
        counts, sums = np.zeros((len(self.rows), 1)), np.zeros((len(self.rows), values.shape[1]))
        np.add.at(counts, self.number[rows], 1)
        np.add.at(sums, self.number[rows], values)
        means = (sums / np.where(counts > 0, counts, np.nan))[self.number]
        means[self.weights == 0] = np.nan
        return np.asarray(means)


def distinct_rows(X: Array, others: list[Array], weights: Array) -> DistinctRows:
    """Sort the rows by X's columns and then by those of `others`, and merge equal ones.

    The order is also the same in any units, so the folds are too.
    """
    order = np.flatnonzero(weights > 0)
    starts = np.arange(len(order)) == 0
    _sort_ties(order, starts, X)
    same_inputs = starts.cumsum() - 1
    for columns in others:
        _sort_ties(order, starts, columns)
    number = np.zeros(len(weights), dtype=np.intp)
    number[order] = starts.cumsum() - 1
    return DistinctRows(order[starts], same_inputs[starts], number, weights)


def _sort_ties(order: Array, starts: Array, columns: Array) -> None:
    """Sort each run of tied rows by one column after another, and mark where new runs start."""
    for column in columns.T:
        tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
        if not len(tied):
            return
        values = column[order[tied]]
        by_value = np.lexsort((values, starts[tied].cumsum()))
        order[tied], values = order[tied[by_value]], values[by_value]
        starts[tied[1:]] |= (values[1:] != values[:-1]) & ~np.isnan(values[:-1])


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


def scaled_full_table(
    full_table: FullTable, columns: Array | None, y_mean: Array, y_scale: Array
) -> FullTable:
    """A streamed table, with its inputs in the order `columns` and its outputs standardised."""
    return full_table.mapped(
        partial(_scaled, columns, y_mean, np.where(y_scale > 0, y_scale, np.inf))
    )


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
