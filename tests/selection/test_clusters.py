"""Which tables have clusters, judged over seeds and without a fit."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize, rosen

from fewdim._fit.clusters import find_clusters
from fewdim._fit.dataset import canonical_order, distinct_rows

SEEDS = range(10)


def clusters_of(X, y, weights=None, classes=None):
    Y, weights = y[:, None], np.ones(len(X)) if weights is None else weights
    columns = canonical_order(X, Y, weights, 0)
    distinct = distinct_rows(X[:, columns], [Y], weights)
    classes = None if classes is None else classes[distinct.rows]
    return find_clusters(X, Y, columns, distinct, classes)


def same_partition(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def repeated(rng, designs, times, inputs):
    return rng.normal(size=(designs, inputs)).repeat(times, axis=0)


def near_copies(rng):
    return repeated(rng, 25, 4, 5) + 0.02 * rng.normal(size=(100, 5))


def steps(rng):
    return repeated(rng, 25, 4, 3) + 1e-5 * np.tile(np.eye(4, 3), (25, 1))


def counted(rng):
    return np.c_[repeated(rng, 25, 4, 2), np.arange(100) % 4]


def counted_near_copies(rng):
    return np.c_[near_copies(rng), np.arange(100) % 4]


def two_swept(rng):
    return np.c_[repeated(rng, 25, 4, 4), rng.random((100, 2))]


def grid(*levels):
    return np.array(list(product(*levels)), dtype=float)


def saltelli(rng, d):
    A, B = rng.random((2, 24, d))
    return np.vstack([A, B, *(np.where(np.arange(d) == j, B, A) for j in range(d))])


def history(rng):
    visited = []
    minimize(
        lambda x: visited.append(x.copy()) or rosen(x), rng.normal(size=3), method="Nelder-Mead"
    )
    return np.array(visited)


LEGITIMATE = {
    "line": lambda rng: rng.random((40, 1)),
    "plane": lambda rng: rng.random((40, 2)),
    "heavy tails": lambda rng: rng.standard_cauchy((100, 2)),
    "uneven grid": lambda rng: grid(rng.random(40), range(6)),
    "decades": lambda rng: grid(np.logspace(-6, 0, 7), np.logspace(-4, 0, 5), rng.random(6)),
    "part of a grid": lambda rng: rng.permutation(grid(*[range(5)] * 4))[:200],
    "part of decades": lambda rng: rng.permutation(grid(np.logspace(-4, 0, 5), *[range(6)] * 2))[
        :100
    ],
    "ratings": lambda rng: (rng.normal(size=(300, 1)) + 0.6 * rng.normal(size=(300, 6))).round(),
    "category": lambda rng: np.c_[np.eye(8)[rng.integers(8, size=120)], rng.random(120)],
    "saltelli 3": lambda rng: saltelli(rng, 3),
    "saltelli 6": lambda rng: saltelli(rng, 6),
    "optimiser": history,
    "populations": lambda rng: 4 * repeated(rng, 5, 40, 4) + rng.normal(size=(200, 4)),
}


@pytest.mark.parametrize(
    ("table", "swept"),
    [
        (near_copies, set()),
        (steps, set()),
        (counted, {2}),
        (counted_near_copies, {5}),
        (two_swept, {4, 5}),
    ],
)
def test_repeated_designs_are_found(table, swept):
    right = 0
    for rng in map(np.random.default_rng, SEEDS):
        found = clusters_of(table(rng), rng.normal(size=25).repeat(4))
        right += set(found.swept) == swept and same_partition(found.labels, np.arange(100) // 4)
    assert right >= 9


@pytest.mark.parametrize("name", LEGITIMATE)
def test_legitimate_designs_have_none(name):
    tables = ((LEGITIMATE[name](rng), rng) for rng in map(np.random.default_rng, SEEDS))
    assert sum(clusters_of(X, rng.normal(size=len(X))) is not None for X, rng in tables) <= 1


def test_a_sweep_counts_only_if_its_designs_move_the_output():
    rng = np.random.default_rng(0)
    X = np.c_[repeated(rng, 6, 15, 3), np.tile(np.linspace(0, 1, 15), 6)]
    offsets = rng.normal(size=6).repeat(15)
    assert same_partition(clusters_of(X, X[:, 3] + 0.3 * offsets).labels, offsets)
    assert clusters_of(X, X[:, 3] + 0.01 * offsets) is None


def test_a_class_is_not_held_out_whole():
    rng = np.random.default_rng(0)
    X, design = near_copies(rng), np.arange(100) // 4
    assert clusters_of(X, design * 1.0, classes=design) is None
    assert clusters_of(X, design % 2.0, classes=design % 2) is not None


def test_order_units_and_repeats_change_nothing():
    rng = np.random.default_rng(0)
    X = np.c_[repeated(rng, 500, 3, 4) + 0.01 * rng.normal(size=(1500, 4)), np.arange(1500) % 3]
    y, weights = rng.normal(size=1500), rng.integers(4, size=1500)
    weighted = clusters_of(X, y, weights * 1.0)
    rows = rng.permutation(np.arange(1500).repeat(weights))
    other = clusters_of((X * [1e-9, 1, 1e200, 3, 50] + [0, 1e4, 0, 0, 7])[rows, ::-1], y[rows])
    np.testing.assert_array_equal(other.labels, weighted.labels[rows])
    assert (weighted.swept, other.swept) == ((4,), (0,))
    assert (weighted.labels[weights == 0] == -1).all()


@pytest.mark.parametrize(
    ("designs", "times", "inputs"), [(4000, 10, 5), (8, 5000, 5), (20, 3, 5000)]
)
def test_long_and_wide_tables_are_clustered_in_every_row(designs, times, inputs):
    rng = np.random.default_rng(0)
    X = repeated(rng, designs, times, inputs) + 1e-3 * rng.normal(size=(designs * times, inputs))
    found = clusters_of(X, rng.normal(size=len(X)))
    assert same_partition(found.labels, np.arange(len(X)) // times)
