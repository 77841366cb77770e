"""Which tables are held out in blocks or by replicate, judged over seeds and without a fit."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import differential_evolution, minimize, rosen
from scipy.signal import lfilter
from scipy.stats import qmc

from fewdim._data.columns.dates import chronology
from fewdim._fit.fit import TrainingSet, _ordering, related_rows


def related(table, **extras):
    data = TrainingSet(table[:, :-1], table[:, -1], np.ones(len(table)), **extras)
    return related_rows(data, *_ordering(data), None, 5)


def tables(make):
    return (make(np.random.default_rng(seed)) for seed in range(10))


def walks(rng, n=150, d=5):
    return rng.normal(size=(n, d)).cumsum(axis=0)


def simulated(X):
    return np.c_[X, np.sin(3 * X[:, 0]) + X[:, 1] * X[:, -1]]


def sorted_by(table, *keys):
    return table[np.lexsort([key(table) for key in keys])]


def correlated(rng):
    return simulated(rng.normal(size=(150, 1)) + 0.2 * rng.normal(size=(150, 4)))


def grid(*levels):
    return np.array(list(product(*levels)), dtype=float)


def history(search):
    visited = []
    search(lambda x: visited.append([*x, rosen(x)]) or rosen(x))
    return np.array(visited)


DRIFTING = {
    "walks": walks,
    "short": lambda rng: walks(rng, 40),
    "long": lambda rng: walks(rng, 5000),
    "noisy": lambda rng: walks(rng) + 2 * rng.normal(size=(150, 5)),
    "rounded": lambda rng: walks(rng).round(),
    "geometric": lambda rng: np.exp(0.05 * walks(rng)),
    "smooth": lambda rng: walks(rng).cumsum(axis=0) + 3 * rng.normal(size=(150, 5)),
    "autoregressive": lambda rng: lfilter([1], [1, -0.8], rng.normal(size=(150, 5)), axis=0),
    "seasons": lambda rng: np.sin(np.arange(150)[:, None] * rng.uniform(0.05, 0.3, 5)),
    "with a clock": lambda rng: np.c_[np.arange(150), walks(rng)],
    "target alone": lambda rng: np.c_[rng.random((150, 3)), walks(rng, d=1)],
    "with gaps": lambda rng: np.where(rng.random((150, 5)) < 0.05, 0, walks(rng)),
    "measured twice": lambda rng: walks(rng, 80).repeat(2, axis=0),
}

STEADY = {
    "random": lambda rng: simulated(rng.random((100, 30))),
    "by target": lambda rng: sorted_by(correlated(rng), lambda t: t[:, -1]),
    "by input": lambda rng: sorted_by(correlated(rng), lambda t: -t[:, 0]),
    "by a sum": lambda rng: sorted_by(correlated(rng), lambda t: t[:, :-1].sum(axis=1)),
    "by two": lambda rng: sorted_by(
        simulated(np.c_[rng.random((150, 3)), rng.integers(5, size=150)]),
        lambda t: t[:, -1],
        lambda t: t[:, -2],
    ),
    "grid": lambda rng: simulated(grid(*rng.random((3, 6)))),
    "grid and more": lambda rng: simulated(np.c_[grid(*[range(4)] * 3), rng.random(64)]),
    "sweep": lambda rng: simulated(np.c_[np.linspace(0, 6, 150), rng.random((150, 2)) / 9]),
    "one at a time": lambda rng: simulated(np.kron(np.eye(4), np.linspace(-1, 1, 20)[:, None])),
    "sobol": lambda rng: simulated(qmc.Sobol(8, seed=rng).random(256)),
    "simplex": lambda rng: history(lambda f: minimize(f, rng.normal(size=4), method="Nelder-Mead")),
    "evolution": lambda rng: history(
        lambda f: differential_evolution(
            f, [(-2, 2)] * 3, maxiter=15, popsize=4, seed=rng, polish=False
        )
    ),
}


@pytest.mark.parametrize("name", DRIFTING)
def test_drifting_rows_are_cut_into_consecutive_blocks(name):
    found = [blocks for _, blocks in map(related, tables(DRIFTING[name])) if blocks]
    assert len(found) >= 9
    assert all(np.mean(np.diff(blocks.labels) != 0) < 0.15 for blocks in found)


@pytest.mark.parametrize("name", STEADY)
def test_sorted_swept_and_searched_rows_are_not(name):
    assert not any(blocks for _, blocks in map(related, tables(STEADY[name])))


@pytest.mark.parametrize("sites", [1, 4])
def test_dates_order_the_blocks(sites):
    for table in tables(lambda rng: walks(rng, 60, 4 * sites).reshape(-1, 4)):
        order = table[:, -1].argsort()
        days = order // sites
        blocks = related(table[order], dates={"day": days})[1]
        np.testing.assert_array_equal(blocks.labels, days // 12)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%dT%H"],
)
@pytest.mark.parametrize("days", [10, 400])
def test_dates_are_read_in_any_spelling(spelling, days):
    order = np.random.default_rng(0).permutation(days)
    texts = pd.Series(pd.date_range("2023-03-01", periods=days)[order].strftime(spelling))
    np.testing.assert_array_equal(chronology(texts), order)


NUMBERINGS = {
    "counted": lambda rng, take: take[:, None] + 1,
    "seeds": lambda rng, take: np.array([[7], [42], [1234]])[take],
    "run order": lambda rng, take: rng.permutation(len(take))[:, None],
    "both": lambda rng, take: np.c_[take, rng.permutation(len(take))],
    "category": lambda rng, take: np.eye(3)[take],
}


@pytest.mark.parametrize("name", NUMBERINGS)
@pytest.mark.parametrize("levels", [[[-1, 0, 1]] * 3, [[1, 2]] * 4, [[10, 20, 30], [1, 2, 5, 9]]])
def test_replicates_of_a_factorial_share_a_fold(name, levels):
    design, right = grid(*levels), 0
    cell, take = np.divmod(np.arange(3 * len(design)), 3)
    for rng in map(np.random.default_rng, range(10)):
        numbers = NUMBERINGS[name](rng, take)
        y = rng.normal(size=len(design))[cell] + 0.2 * rng.normal(size=len(cell))
        table = np.c_[design[cell], numbers, y]
        owners = np.minimum(np.arange(table.shape[1] - 1), len(levels) + (name == "both"))
        clusters = related(table, owners=owners)[0]
        right += bool(clusters) and len(set(zip(cell, clusters.labels, strict=True))) == len(design)
    assert right >= 9


def test_a_factor_of_a_grid_numbers_no_replicates():
    a, b, c = (X := grid(range(4), range(4), range(4))).T
    for y in a * b, a + b + 0.05 * c, a * b * c, np.sin(a + b) + (a - 1.5) * (c - 1.5):
        assert related(np.c_[X, y]) == (None, None)
