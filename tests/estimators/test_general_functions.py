"""Functions that are not of low rank, plain lines, and the order of the columns."""

import numpy as np
import pytest

from fewdim import MultiIndexRegressor


def test_a_sum_of_many_terms_is_fitted_closely():
    X = np.random.default_rng(0).uniform(-1, 1, (1100, 10))
    y = np.sin(2 * X[:, :5]).sum(axis=1) + X[:, 5:] ** 2 @ np.linspace(1, 2, 5)
    assert MultiIndexRegressor(random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.999


@pytest.mark.parametrize(("noise", "least"), [(0, 10), (0.3, 7)])
def test_a_linear_target_stays_linear_outside_the_data(noise, least):
    slopes, straight = np.array([3, 1, 0.5, 0.1]), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (100, 4))
        model = MultiIndexRegressor(effort="quick", random_state=seed)
        model.fit(X, X @ slopes + noise * rng.normal(size=100))
        far, near = model.predict(np.outer([5, 0.5, 0], np.ones(4)))[:2] - model.predict([[0] * 4])
        straight += far == pytest.approx(10 * near) and far == pytest.approx(23, abs=1.5)
    assert straight >= least


def test_shuffling_the_columns_changes_nothing():
    rng = np.random.default_rng(0)
    X, order = rng.uniform(-1, 1, (60, 5)), [3, 0, 4, 2, 1]
    y = np.sin(2 * X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3]
    plain, shuffled = (MultiIndexRegressor(random_state=0).fit(A, y) for A in (X, X[:, order]))
    np.testing.assert_array_equal(shuffled.components_, plain.components_[:, order])
    np.testing.assert_array_equal(shuffled.feature_importances_.argmax(), order.index(0))
    np.testing.assert_allclose(shuffled.predict(X[:, order]), plain.predict(X), atol=1e-9)
