import numpy as np
import pytest

from fewdim._solvers.layers import balanced
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Sample


@pytest.fixture
def problem():
    """Makes random layers and a random weighted sample for a setting."""

    def make(hyper, n=12, d=4, K=5, outputs=1, loss=Squared(), seed=0):  # noqa: B008
        rng = np.random.default_rng(seed)
        X, Y = rng.normal(size=(n, d)), rng.normal(size=(n, outputs))
        if not isinstance(loss, Squared):
            Y = 1.0 * (Y.max(axis=1, keepdims=True) == Y if outputs > 1 else Y > 0)
        G = rng.normal(size=(n, outputs, d))
        G[::3] = np.nan
        dataset = Dataset(X, np.zeros(d), np.ones(d), Y, loss, G)
        V, g = rng.normal(size=(K, d)) / 2, rng.uniform(0.5, 1.5, d)
        b, a, c = rng.normal(size=K), rng.normal(size=(K, outputs)), rng.normal(size=outputs)
        return balanced(hyper, V, g, b, a, c), Sample(dataset, np.arange(n), rng.uniform(1, 2, n))

    return make
