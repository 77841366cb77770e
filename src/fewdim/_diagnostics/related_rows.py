"""Rows that are not independent, so that a random split would flatter the score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fewdim._diagnostics.observed import Observed
from fewdim._fit.clusters import (
    GRID_CELLS,
    SEARCHED_COLUMNS,
    Clusters,
    evenly,
    is_grid,
    n_levels,
    standardized,
)
from fewdim._fit.logarithms.search import JUDGED_ROWS
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._text.wording import counted, named

# A column drifts if its mean squared bend over LAG rows is some times that over one row. The
# ratio is 8 for a random walk, and 1 for independent rows, sorted or not. Noise lowers it.
LAG, INPUT_DRIFT, TARGET_DRIFT = 8, 2.5, 1.5
# With fewer rows, those ratios are too uncertain.
FEWEST_ROWS = 40
# A series rises in at least this share of its steps, and falls in as many. A column that the table
# is sorted by, or that a loop counts through, does not.
EACH_WAY = 0.25
# From an optimiser's first third to its last, the steps of its inputs or its target shrink by more.
CONVERGED = 3.0


def clustered_rows(observed: Observed, clusters: Clusters) -> Finding:
    """The finding that says which rows the folds kept together."""
    used = np.flatnonzero(clusters.labels >= 0)
    sizes = np.bincount(clusters.labels[used])
    rows = used[sizes[clusters.labels[used]] > 1]
    encoder = observed.encoder
    names = tuple(encoder.input_names[at] for at in np.unique(encoder.owners[list(clusters.swept)]))
    kind = f"that differ only in {named(names)}, or nearly so" if names else "of near copies"
    message = (
        f"{counted(len(rows), 'row')} form {counted(int((sizes > 1).sum()), 'cluster')} {kind}. "
        "Each cluster was held out whole, so the score is that of a new design. To choose the "
        "folds yourself, pass groups (--groups) or cv."
    )
    return Finding("clustered_rows", message, tuple(rows.tolist()), names)


def repeated_designs(observed: Observed, clusters: Clusters | None, n_settings: int) -> int | None:
    """The number of designs, given that of the inputs' distinct settings.

    It is None if no row repeats another, or if the settings are about all that the inputs' values
    allow, as in a full factorial, where more rows could only be replicates.
    """
    if clusters:
        return len(np.unique(clusters.labels[clusters.labels >= 0]))
    if n_settings >= np.count_nonzero(observed.weights):
        return None
    cells, inputs = 0.0, list(observed.encoder.spans())
    for column, span in (inputs[at] for at in evenly(len(inputs), SEARCHED_COLUMNS)):
        cells += np.log(len(column.levels) or n_levels(observed.values[observed.judged, span])[0])
    return None if cells <= np.log(GRID_CELLS * n_settings) else n_settings


def serial_rows(observed: Observed) -> Iterator[Finding]:
    """A finding if a target and some inputs drift from row to row, as in a time series."""
    rows = np.flatnonzero(observed.weights > 0)[:JUDGED_ROWS]
    columns = evenly(observed.values.shape[1], SEARCHED_COLUMNS)
    cells = pd.DataFrame(observed.values[np.ix_(rows, columns)], dtype=np.float64)
    X = cells.ffill().bfill().fillna(0).to_numpy()
    moved = np.r_[True, (X[1:] != X[:-1]).any(axis=1)]  # a repeated row is no step
    X, Y = X[moved], observed.Y[np.ix_(rows[moved], evenly(observed.Y.shape[1], SEARCHED_COLUMNS))]
    if len(X) < FEWEST_ROWS or is_grid(X, len(X)):
        return
    drifts = (_drift(_without_sorted(X)) >= INPUT_DRIFT) & (_share_each_way(X) >= EACH_WAY)
    follows = (_drift(Y) >= TARGET_DRIFT) & (_share_each_way(Y) > 0)
    if not drifts.any() or not follows.any():
        return
    if not _converges(X[:, drifts]) and not _converges(Y[:, follows]):
        encoder = observed.encoder
        names = tuple(encoder.input_names[at] for at in np.unique(encoder.owners[columns[drifts]]))
        message = (
            f"The rows look like a time series: the target and {named(names)} drift from each row "
            "to the next. A held-out row has its neighbours in training, so the score may be far "
            "too good for later rows. Hold out blocks of consecutive rows: number them in groups "
            "(--groups), or pass cv=KFold(5) or TimeSeriesSplit()."
        )
        yield Finding("serial_rows", message, columns=names)


def _drift(A: Array) -> Array:
    """(d,) ``v(LAG) / v(1)``, with ``v(k) = mean (a[t + k] - 2 a[t] + a[t - k])²``, or else 0.

    Second differences ignore a steady trend.
    """
    A = A / np.maximum(np.abs(A).max(axis=0), np.finfo(float).tiny, dtype=np.float64)
    far, near = (np.square(A[2 * k :] - 2 * A[k:-k] + A[: -2 * k]).mean(axis=0) for k in (LAG, 1))
    return np.asarray(far / np.where(near > 0, near, np.inf))


def _without_sorted(X: Array) -> Array:
    """The residuals of X's columns on those that are in order, whose drift they would inherit."""
    X = X / np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)
    X -= X.mean(axis=0)
    keys = X[:, _share_each_way(X) == 0]
    return np.asarray(X - keys @ np.linalg.lstsq(keys, X, rcond=None)[0]) if keys.size else X


def _converges(A: Array) -> bool:
    steps = np.linalg.norm(np.diff(standardized(A)[0], axis=0), axis=1)
    early, _, late = map(np.median, np.array_split(steps, 3))
    return bool(early > CONVERGED * late)


def _share_each_way(A: Array) -> Array:
    """(d,) the share of steps that rise, or of those that fall, whichever is less."""
    return np.asarray(np.minimum((A[1:] > A[:-1]).mean(axis=0), (A[1:] < A[:-1]).mean(axis=0)))
