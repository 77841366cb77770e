"""Find equal rows, by index and without copying the table."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array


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
