"""Find rows that drift, as a time series does, and cut them into blocks of consecutive rows.

A column drifts if it resembles itself a few rows later. So do the columns of a table that is
sorted, swept or searched, whose new rows are not its later ones. Those causes are ruled out first.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from fewdim._fit.clusters import SEARCHED_COLUMNS, are_classes, evenly, is_grid, standardized
from fewdim._math.arrays import Array

# With fewer steps, no autocorrelation is certain. A longer series is thinned to the second number.
FEWEST_STEPS, MOST_STEPS = 20, 2000
# The weights of the autocorrelations at lags 1, 2, ... Several lags see through noise.
LAG_WEIGHTS = np.array([8, 4, 2, 1]) / 15
# Their mean counts from this many standard errors, and from a size that could move a score.
STANDARD_ERRORS, LEAST_CORRELATION = 3.5, 0.15
# A column that is sorted, or that a loop counts through, turns back in under this share of moves.
# A target that turns back in under the second is what the table, or each group, is sorted by.
TURNS, SORTED_TURNS = 0.2, 0.08
# From a search's first third to its last, its inputs' steps shrink by the first factor, or by the
# second while its target's shrink by the third. Chance adds CHANCE / sqrt(cells) to the first.
CONVERGED, NARROWED, SETTLED, CHANCE = 1.3, 1.15, 3.0, 5.0
# Errors wander if neighbours' are correlated by more than this. The predictions' changes over one
# of these numbers of rows must then follow the target's, by so many standard errors.
WANDERING, SPANS, FOLLOWING = 0.5, (1, 4, 16), 2.5
# The upper end of the usual 90% interval.
USUAL_QUANTILE = 0.95


@dataclass(frozen=True)
class Blocks:
    """Consecutive rows that are to be held out together."""

    #: (n,) each table row's block, from 0. It is -1 for a row without weight.
    labels: Array
    #: The columns of X that drift. If there is none, only the target does.
    drifting: tuple[int, ...]
    #: The name of the dates that order the rows, or None for the table's own order.
    order: str | None
    #: A table row for each step, in that order.
    steps: Array
    #: Whether the fit kept no direction because the inputs only happen to drift with the target.
    is_spurious: bool = False


def find_blocks(
    X: Array,
    Y: Array,
    designs: Array,
    orders: list[tuple[str | None, Array]],
    count: int,
    classes: Array | None,
) -> Blocks | None:
    """Up to `count` blocks, in the first of `orders` in which the rows drift.

    An order is the name of some dates, or None for the table's own, and each row's time. Rows
    with the same number in `designs` (n,) are one step, and share a block, as do rows of one date.
    A row numbered -1 is left out. `classes` gives each row's class.
    """
    used = np.flatnonzero(designs >= 0)
    _, first, design = np.unique(designs[used], return_index=True, return_inverse=True)
    rows, columns = used[first], evenly(X.shape[1], SEARCHED_COLUMNS)
    outputs = evenly(Y.shape[1], SEARCHED_COLUMNS)
    shuffled = np.random.default_rng(0).permutation(len(rows))  # a date's rows have no order
    for name, all_times in orders:
        times = all_times[rows]
        order = shuffled[np.argsort(times[shuffled], kind="stable")]
        steps = order[evenly(len(order), MOST_STEPS)]
        cells = np.c_[X[np.ix_(rows[steps], columns)], Y[np.ix_(rows[steps], outputs)]]
        for series in _series(cells.astype(np.float64), times[steps]):
            inputs, targets = np.hsplit(series, [len(columns)])
            drifts = _drifting(inputs, targets, is_dated=name is not None)
            if drifts is None:
                continue
            earlier = np.searchsorted(times[order], times)
            labels = np.full(len(X), -1)
            labels[used] = np.unique(earlier * count // len(rows), return_inverse=True)[1][design]
            if labels.max() > 0 and (
                classes is None or not are_classes(labels[used], classes[used])
            ):
                return Blocks(labels, tuple(columns[drifts].tolist()), name, rows[order])
    return None


def is_spurious(blocks: Blocks, Y: Array, F: Array) -> bool:
    """Whether held-out predictions F (n, outputs), with NaN for none, only drift along with Y.

    Unrelated walks often share a trend through all their blocks, which then ends. The errors of
    such a regression wander, and its changes ΔF are unrelated to ΔY (Granger and Newbold, 1974):
    ``Σ ΔF ΔY / sqrt(span Σ (ΔF ΔY)²)`` is then about standard normal, or smaller.
    """
    if not blocks.drifting:
        return False
    rows = blocks.steps[~np.isnan(F[blocks.steps]).any(axis=1)]
    Y, F, block = Y[rows], F[rows], blocks.labels[rows]
    errors = Y - F - (Y - F).mean(axis=0)
    if ((errors[1:] * errors[:-1]).sum(axis=0) <= WANDERING * np.square(errors).sum(axis=0)).any():
        return False
    for span in SPANS:
        products = ((F[span:] - F[:-span]) * (Y[span:] - Y[:-span]))[block[span:] == block[:-span]]
        error = np.sqrt(span * np.square(products).sum(axis=0))
        if (products.sum(axis=0) > FOLLOWING * error).any():
            return False
    return True


def widening(blocks: Blocks, Y: Array, F: Array) -> Array:
    """(outputs,) how much larger than the held-out errors Y - F later ones must be taken to be.

    The share ρ of their square that a block's rows have in common was seen only once in each
    block. The factor is ``sqrt(1 + ρ (K² - 1))``, where K is Student's allowance for that.
    """
    rows = blocks.steps[~np.isnan(F[blocks.steps]).any(axis=1)]
    errors, count = pd.DataFrame(Y[rows] - F[rows]), blocks.labels.max() + 1
    common = errors.groupby(blocks.labels[rows]).transform("mean")
    share = np.square(common).sum() / (np.square(errors).sum() + np.finfo(float).tiny)
    # Blocks that train on each other's rows err together, so they count for less. With a third,
    # 90% intervals hold 75% to 90% of the later rows of simulated walks.
    allowance = stdtrit(max(count / 3, 1), USUAL_QUANTILE) / ndtri(USUAL_QUANTILE)
    return np.asarray(np.sqrt(1 + share * (allowance**2 - 1)))


def _series(cells: Array, times: Array) -> Iterator[Array]:
    """The rows, and then each date's mean, in which several interleaved series show their drift."""
    yield cells
    if (np.diff(times) == 0).any():
        yield pd.DataFrame(cells).groupby(times).mean().to_numpy()


def _drifting(X: Array, Y: Array, is_dated: bool) -> Array | None:
    """(d,) which inputs drift, or None if blocks of these consecutive rows are not called for.

    They are if a target is serial and an input drifts, or a target drifts and no input says why.
    """
    n, d = X.shape
    if n < FEWEST_STEPS or is_grid(X, n):
        return None
    ranks = rankdata(np.c_[X, Y], axis=0) / n - (n + 1) / (2 * n)
    is_serial = _is_serial(ranks)
    if not is_serial[d:].any():
        return None
    if not is_dated and any(_is_sorted(y, SORTED_TURNS) for y in Y.T[is_serial[d:]]):
        return None
    is_set = np.array([_is_set(column) for column in ranks.T])
    is_key = is_set & is_serial
    is_key[d:] &= [_is_sorted(column) for column in ranks.T[d:]]
    # A plain trend may come from sorting by something that is not in the table, or from a search.
    is_history = is_dated and np.ptp(X, axis=0).any() and _shrinkage(X) <= NARROWED
    trend = np.vander(np.linspace(-1, 1, n), 1 if is_history else 3)
    causes = np.c_[trend, ranks[:, is_key]]
    left = ranks - causes @ np.linalg.lstsq(causes, ranks, rcond=None)[0]
    drifts = ~is_set & is_serial & _is_serial(left)
    is_unexplained = drifts[d:].any() and not is_serial[:d].any()
    if not (drifts[:d].any() or is_unexplained) or converges(X, Y):
        return None
    return np.asarray(drifts[:d])


def _is_serial(A: Array) -> Array:
    """(d,) whether each centred column's mean autocorrelation over the first lags counts."""
    products = sum(w * (A[k:] * A[:-k]).sum(axis=0) for k, w in enumerate(LAG_WEIGHTS, 1))
    error = np.linalg.norm(LAG_WEIGHTS) / np.sqrt(len(A))
    squares = np.square(A).sum(axis=0) + np.finfo(float).eps  # round-off is no series
    return np.asarray(products > max(STANDARD_ERRORS * error, LEAST_CORRELATION) * squares)


def _is_set(column: Array) -> bool:
    """Whether a column is sorted, or keeps to a few levels, as the factor of a design does."""
    shares = np.unique(column, return_counts=True)[1] / len(column)
    levels = min(len(shares), 2 / (shares @ shares))  # rare values count for little
    return _is_sorted(column) or bool(levels <= np.sqrt(len(column)))


def _is_sorted(column: Array, turns: float = TURNS) -> bool:
    """Whether a column mostly moves one way, or holds each of its values for one run of rows."""
    steps = np.diff(column)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    moves = rises + falls
    return min(rises, falls) <= turns * moves or moves <= min(
        len(np.unique(column)), len(steps) / 2
    )


def converges(X: Array, Y: Array) -> bool:
    """Whether the steps shrink, as they do while a search closes in on its best design."""
    # The steps of a price shrink as it falls, but not those of its logarithm.
    logs = np.log(X, out=X.copy(), where=(X > 0).all(axis=0))
    inputs = min(_shrinkage(X), _shrinkage(logs))
    return bool(
        inputs > CONVERGED + CHANCE / np.sqrt(X.size)
        or (inputs > NARROWED and _shrinkage(Y) > SETTLED)
    )


def _shrinkage(A: Array) -> float:
    """The median length of a step in the first third of the rows, over that in the last."""
    Z = standardized(A[:, A.max(axis=0) > A.min(axis=0)])[0]
    early, _, late = map(np.median, np.array_split(np.abs(np.diff(Z, axis=0)).sum(axis=1), 3))
    return float(early / (late + np.finfo(float).eps))
