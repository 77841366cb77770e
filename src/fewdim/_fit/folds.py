"""Split the distinct rows into folds."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fewdim._fit.config import SearchConfig
from fewdim._fit.dataset import DistinctRows
from fewdim._math.arrays import Array
from fewdim._solvers.problem import Dataset, Fold, Sample

# The held-out rows are enough only if they lie in effectively this many independent clusters.
ENOUGH_TEST_CLUSTERS = 100


def group_kfold(
    dataset: Dataset,
    distinct: DistinctRows,
    count: int,
    groups: Array | None,
    classes: Array | None,
    rng: np.random.Generator,
    config: SearchConfig,
) -> list[Fold]:
    """Up to `count` folds, in which a group, and rows with equal inputs, stay together.

    These clusters are shuffled and assigned to the folds in turn, the largest first. If `classes`
    gives each distinct row's class, that is done class by class, which stratifies the folds.
    """
    cluster = _clusters(distinct, groups)
    sizes = np.bincount(cluster)
    if (used := int(np.count_nonzero(distinct.weights))) < count:
        raise ValueError(
            f"Too few rows: {count}-fold cross-validation needs at least {count}, but the data "
            f"hold {used} sample{'s' * (used > 1)}."
        )
    if len(sizes) == 1:
        cause = "have equal inputs" if groups is None else "share one group, or equal inputs"
        raise ValueError(f"No row can be held out, because all the rows {cause}.")
    count = min(count, len(sizes))
    cluster_class = np.zeros(len(sizes), dtype=np.intp)
    if classes is not None:
        cluster_class[cluster] = classes
    turn = np.empty(len(sizes), dtype=np.intp)
    turn[np.lexsort((rng.permutation(len(sizes)), -sizes, cluster_class))] = np.arange(len(sizes))
    fold_of, weights = turn[cluster] % count, distinct.merged()
    # The effective number of clusters is the square of their total size over their sum of squares.
    rows, squares = (np.bincount(turn % count, sizes**power).cumsum() for power in (1.0, 2.0))
    enough = (rows >= config.enough_test_rows) & (rows**2 >= ENOUGH_TEST_CLUSTERS * squares)
    needed = int(enough.argmax()) + 1 if enough.any() else count
    sides = ((weights * (fold_of != k), weights * (fold_of == k)) for k in range(needed))
    folds = (_fold(dataset, distinct, *pair, cluster, rng, config) for pair in sides)
    return [replace(fold, is_random=True) for fold in folds]


def block_folds(
    dataset: Dataset,
    distinct: DistinctRows,
    blocks: Array,
    classes: Array | None,
    rng: np.random.Generator,
    config: SearchConfig,
) -> list[Fold]:
    """A fold for each of the consecutive `blocks` (n,), which trains on its longer side alone.

    Later rows have no training rows beyond them, and a block between two sides would be easier.
    The other side joins in only if a class needs it.
    """
    block, weights, folds = blocks[distinct.rows], distinct.merged(), []
    for k in range(block.max() + 1):
        side = max(block < k, block > k, key=np.count_nonzero)
        if classes is not None and len(np.unique(classes[side])) < len(np.unique(classes)):
            side = block != k
        sides = weights * side, weights * (block == k)
        folds.append(_fold(dataset, distinct, *sides, block, rng, config))
    return folds


def given_folds(
    dataset: Dataset,
    distinct: DistinctRows,
    splits: Iterable[tuple[Array, Array]],
    groups: Array | None,
    rng: np.random.Generator,
    config: SearchConfig,
) -> list[Fold]:
    """The caller's own splits, with equal rows merged within each side."""
    sides = [(distinct.merged(train), distinct.merged(test)) for train, test in splits]
    cluster = _clusters(distinct, groups)
    folds = [
        _fold(dataset, distinct, *pair, cluster, rng, config)
        for pair in sides
        if all(w.any() for w in pair)
    ]
    if not folds:
        raise ValueError("No split in cv has rows of positive weight on both of its sides.")
    return folds


def compact_folds(folds: list[Fold], config: SearchConfig) -> list[Fold]:
    """The folds on a copy of only their own rows, if those are under half of a large dataset."""
    dataset = folds[0].train.dataset
    rows = np.unique(np.concatenate([s.rows for f in folds for s in (f.train, f.test)]))
    if len(dataset.X) <= max(2 * len(rows), config.max_train_rows):
        return folds
    part = dataset.part(rows)

    def moved(sample: Sample) -> Sample:
        return Sample(part, np.searchsorted(rows, sample.rows), sample.weights)

    return [Fold(moved(fold.train), moved(fold.test), fold.clusters) for fold in folds]


def _fold(
    dataset: Dataset,
    distinct: DistinctRows,
    train: Array,
    test: Array,
    cluster: Array,
    rng: np.random.Generator,
    config: SearchConfig,
) -> Fold:
    used = rng.permutation(np.flatnonzero(train))[: config.max_train_rows]
    held = rng.permutation(np.flatnonzero(test))[: config.max_test_rows]
    rows = distinct.rows
    return Fold(
        Sample(dataset, rows[used], train[used]),
        Sample(dataset, rows[held], test[held]),
        cluster[held],
    )


def _clusters(distinct: DistinctRows, groups: Array | None) -> Array:
    """Number the sets of distinct rows that equal inputs or a common group tie together."""
    if groups is None:
        return distinct.same_inputs
    used = distinct.weights > 0
    inputs, first_group = distinct.same_inputs[distinct.number[used]], len(distinct.rows)
    size = first_group + int(groups.max()) + 1
    ties = coo_array((np.ones(len(inputs)), (inputs, first_group + groups[used])), (size, size))
    label = connected_components(ties, directed=False)[1][distinct.same_inputs]
    return np.asarray(np.unique(label, return_inverse=True)[1])
