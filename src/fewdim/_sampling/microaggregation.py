"""Points that are spread as some rows are, and from which no row can be recovered."""

import numpy as np

from fewdim._math.arrays import Array, squared_distances

# The rows behind each point. From a mean of two, whoever knew one row would learn the other.
GROUP = 3
# Each mean is then moved at random by this share of the rows' own spread, in every direction. The
# mean of three near copies, or of three points of a grid, would otherwise be a row.
JITTER = 0.05


def microaggregated(rows: Array, whitener: Array | None = None) -> Array:
    """The means of small groups of near rows (n, k), about n / `GROUP` of them.

    Distances are those of the rows times `whitener`. The outermost rows are grouped first, as in
    Domingo-Ferrer and Torra's (2005) method, so that none is left to join a far group. Their
    order seeds the jitter, so that it is the same each time, and yet cannot be undone.
    """
    rows = np.unique(rows, axis=0)
    n, centred = len(rows), rows - rows.mean(axis=0)
    white = centred if whitener is None else centred @ whitener
    distances, is_free = squared_distances(white, white), np.ones(n, dtype=bool)
    means: list[Array] = []
    for row in (order := np.argsort(-np.vecdot(white, white))):
        if is_free[row] and n - GROUP * len(means) >= 2 * GROUP:
            group = np.argpartition(np.where(is_free, distances[row], np.inf), GROUP)[:GROUP]
            is_free[group] = False
            means.append(rows[group].sum(axis=0) / GROUP)
    means.append(rows[is_free].mean(axis=0))
    rng = np.random.default_rng(order)
    return np.asarray(means + JITTER * rng.normal(size=(len(means), n)) @ centred / n**0.5)
