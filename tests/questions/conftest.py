"""Small models whose true functions have closed-form answers."""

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


@pytest.fixture(scope="package")
def mixed_space():
    return Space({"u": (-1, 1), "alloy": ["tin", "zinc", "lead"], "v": (-1, 1), "n": range(1, 5)})


@pytest.fixture(scope="package")
def mixed(mixed_space):
    """A model of y = u + u v + (alloy is zinc), and of 2 v + n."""
    X = mixed_space.sample(80, random_state=0)
    Y = np.c_[X.u + X.u * X.v + (X.alloy == "zinc"), 2 * X.v + X.n]
    return MultiIndexRegressor(effort="quick", random_state=0).fit(X, Y)
