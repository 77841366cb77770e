from dataclasses import replace

import numpy as np
import pytest

from fewdim._fit.config import EFFORTS, Options
from fewdim._fit.fit import TrainingSet, fit_arrays
from fewdim._solvers import train
from fewdim._solvers.layers import linear_layers
from fewdim._solvers.losses import Squared

N, D = 60, 20
X, NOISE = np.split(np.random.default_rng(0).normal(size=(N, D + 1)), [D], axis=1)
CONFIG = replace(EFFORTS["quick"], restart_ranks=(2,))


class Oracle:
    """Stands in for the restarts. It records its rows, and predicts `share` of every row's y."""

    def __init__(self, share):
        self.share, self.seen = share, []

    def __call__(self, sample, rank, rng, *, refit):
        self.seen.append(set(sample.rows.tolist()))
        dataset = sample.dataset
        rows = dataset.inputs(slice(None))
        # Each row has a unit that is on at that row alone.
        b = -0.99 * np.square(rows).sum(axis=1)
        a = self.share * np.linalg.solve(np.maximum(rows @ rows.T + b, 0), dataset.Y)
        return replace(linear_layers(np.zeros((D, 1)), np.zeros(1)), U=rows, b=b, a=a)


def fitted(monkeypatch, share, cv=5, groups=None, y=NOISE[:, 0], config=CONFIG):
    monkeypatch.setattr(train, "fit_by_restarts", oracle := Oracle(share))
    data, options = TrainingSet(X, y, np.ones(N), groups), Options(config=config)
    result = fit_arrays(
        data, Squared(), cv, options, standardize=True, n_jobs=None, device="cpu", seed=0
    )
    return result.model, [set(range(N)) - rows for rows in oracle.seen]


def test_each_row_is_held_out_once_with_its_group_and_the_winner_is_refitted(monkeypatch):
    model, held = fitted(monkeypatch, 1.0, groups=np.arange(N) // 2)
    assert [len(rows) for rows in held] == [4] * 15 + [0]
    assert set().union(*held) == set(range(N))
    assert all(row ^ 1 in rows for rows in held for row in rows)
    assert len(model.loadings) == 2


def test_the_callers_splits_are_not_divided(monkeypatch):
    splits = [(np.arange(end), np.arange(end, end + 6)) for end in (48, 54)]
    _, held = fitted(monkeypatch, 1.0, cv=splits)
    assert held[:2] == [set(range(48, N)), set(range(54, N))]


@pytest.mark.parametrize(("share", "searches"), [(-1.0, 5), (0.05, 15)])
def test_without_a_clear_win_the_fit_is_unchanged(monkeypatch, share, searches):
    model, held = fitted(monkeypatch, share)
    plain, _ = fitted(monkeypatch, share, config=EFFORTS["quick"])
    assert len(held) == searches and len(model.loadings) == 0
    np.testing.assert_array_equal(model.rank_scores, plain.rank_scores)


def test_a_table_that_is_solved_already_is_not_searched(monkeypatch):
    assert fitted(monkeypatch, 1.0, y=X[:, 0])[1] == []
