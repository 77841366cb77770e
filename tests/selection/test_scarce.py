"""Subspaces that the rows barely determine, and formulas that few rows can give exactly."""

import numpy as np
import pytest

from fewdim import MultiIndexRegressor
from fewdim._solvers import train


def planted(link, rank, d, n, seed=0, noise=0.01):
    rng = np.random.default_rng(seed)
    X, V = rng.uniform(-0.5, 0.5, (n + 500, d)), np.linalg.qr(rng.normal(size=(d, rank)))[0]
    y = link(X @ V)
    return X[:n], y[:n] + noise * y.std() * rng.normal(size=n), X[n:], y[n:]


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2) / y.var()


@pytest.mark.parametrize(
    ("link", "rank", "d"), [(lambda z: np.sin(9 * z[:, 0]), 1, 15), (lambda z: z.prod(1), 3, 10)]
)
def test_a_wave_and_a_parity_are_found_in_90_rows(link, rank, d):
    X, y, *test = planted(link, rank, d, 90)
    model = MultiIndexRegressor(random_state=0).fit(X, y)
    assert model.rank_ == rank and error(model, *test) < 1e-3


@pytest.mark.parametrize(("d", "count", "n"), [(16, 12, 150), (20, 20, 200)])
def test_a_sum_of_products_is_exact(d, count, n):
    rng = np.random.default_rng(0)
    first, second = rng.permutation(np.transpose(np.triu_indices(d, 1)))[:count].T
    X = rng.uniform(-1, 1, (n + 500, d))
    y = (X[:, first] * X[:, second]).sum(axis=1)
    assert error(MultiIndexRegressor(random_state=0).fit(X[:n], y[:n]), X[n:], y[n:]) < 1e-8


def test_two_inputs_that_act_together_are_found_among_30():
    X = np.random.default_rng(0).uniform(-1, 1, (560, 30))
    y = X[:, 4] * np.cos(3 * X[:, 17])
    assert error(MultiIndexRegressor(random_state=0).fit(X[:60], y[:60]), X[60:], y[60:]) < 0.05


@pytest.fixture
def folds_that_miss(monkeypatch):
    """Only all 60 rows may find a link. Gives the rows that each search left out, and its start."""
    searches, fit_link = [], train.fit_link

    def search(sample, start, plan, rng):
        searches.append((set(range(60)) - set(sample.rows.tolist()), start))
        return fit_link(sample, start, plan, rng) if len(sample) == 60 else train.fit_ridge(sample)

    monkeypatch.setattr(train, "fit_link", search)
    return searches


def test_evidence_chooses_what_the_folds_miss_but_gives_no_score(folds_that_miss):
    X, y, *test = planted(lambda z: np.cos(12 * z[:, 0]), 1, 6, 60)
    model = MultiIndexRegressor(random_state=0).fit(X, y, groups=np.arange(60) // 2)
    assert error(model, *test) < 1e-3 and model.cv_score_ < 0.1
    divided = [rows for rows, start in folds_that_miss if start is None]
    assert [len(rows) for rows in divided] == [4] * 15
    assert set().union(*divided) == set(range(60))
    assert all(row ^ 1 in rows for rows in divided for row in rows)
    assert not any(isinstance(start, train.LinkLayers) for rows, start in folds_that_miss if rows)


def test_the_callers_splits_are_not_divided(folds_that_miss):
    X, y, *_ = planted(lambda z: np.cos(12 * z[:, 0]), 1, 6, 60)
    splits = [(np.arange(end), np.arange(end, end + 6)) for end in (48, 54)]
    MultiIndexRegressor(cv=splits, random_state=0).fit(X, y)
    held = [rows for rows, start in folds_that_miss if start is None]
    assert held == [set(range(48, 60)), set(range(54, 60))]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_a_link_through_the_outliers_of_pure_noise_is_no_discovery(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 8)), rng.standard_cauchy(40)
    assert MultiIndexRegressor(random_state=seed).fit(X, y).rank_ == 0


def test_a_fixed_rank_of_0_is_not_overruled_by_the_evidence(folds_that_miss):
    X, y, *_ = planted(lambda z: np.cos(12 * z[:, 0]), 1, 6, 60)
    assert MultiIndexRegressor(rank=0, random_state=0).fit(X, y).rank_ == 0
