"""One small model whose true function has closed-form answers."""

import numpy as np
import pytest
from scipy import stats

from fewdim import MultiIndexRegressor, Space


@pytest.fixture(scope="package")
def normal_space():
    return Space({name: stats.norm() for name in "abc"})


@pytest.fixture(scope="package")
def plane(normal_space):
    """A model of y = 3a + 4b, with a little noise, from rows three times as wide as the space."""
    X = 3 * normal_space.sample(60, random_state=0)
    y = 3 * X.a + 4 * X.b + np.random.default_rng(0).normal(0, 0.1, len(X))
    return MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)
