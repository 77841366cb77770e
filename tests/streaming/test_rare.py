"""Categories that are too rare for the search to notice."""

import numpy as np
import pytest

from fewdim import Network
from fewdim._fit.config import SearchConfig
from fewdim._fit.rare import with_rare_categories
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Sample

N = 1000


@pytest.mark.parametrize("usual", [0, 1])
def test_only_the_category_with_an_effect_moves_and_the_rank_stays(usual):
    """y = |a - b| + c, and 2 more in the first category. The second is only noisier."""
    random, place = np.random.default_rng(0), np.arange(N)
    strong, noisy = place < 20, place >= N - 20
    X = np.c_[random.normal(size=(N, 3)), strong != usual, noisy]
    truth = np.abs(X[:, 0] - X[:, 1]) + X[:, 2] + 2 * strong
    y = truth + random.normal(size=N) * np.where(noisy, 1, 0.1)
    weights = np.where(strong | noisy, 1.0, 500)
    mean = np.r_[0, 0, 0, np.average(X[:, 3:], axis=0, weights=weights)]
    dataset = Dataset(X, mean, np.array([1.0, 1, 1, 150, 150]), y[:, None], Squared())
    sample = Sample(dataset, place, weights)
    W = np.array([[1, -1, 0, 0, 0], [-1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, -1, 0, 0]])
    before = Network(W, np.zeros(4), [[1], [1], [1], [-1]], [0])

    after = with_rare_categories(before, 2, sample, SearchConfig())
    errors = after.predict(sample.X)[:, 0] - truth
    assert np.abs(errors[strong]).max() < 0.2 and np.abs(errors[~strong]).max() < 1e-9
    assert np.linalg.matrix_rank(after.W) == 2
