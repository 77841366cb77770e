import numpy as np
import pytest

from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Sample
from fewdim._solvers.restarts import fit, hopping
from fewdim._solvers.restarts.evidence import CONSTANT, Evidence


def sample_of(X, y, weights):
    d = X.shape[1]
    dataset = Dataset(X, np.zeros(d), np.ones(d), y[:, None], Squared())
    return Sample(dataset, np.arange(len(X)), weights)


@pytest.fixture
def point():
    rng = np.random.default_rng(0)
    sample = sample_of(rng.normal(size=(12, 4)), rng.normal(size=12), rng.uniform(0.2, 2, 12))
    return Evidence(rng.normal(size=(4, 2)), -1.0, sample)


def test_the_value_is_that_of_many_random_units(point):
    H = np.maximum(point.U @ np.random.default_rng(1).normal(size=(3, 200_000)), 0)
    K, y = 2 * np.pi * H @ H.T / H.shape[1] + CONSTANT + np.diag(point.noise), point.sample.Y[:, 0]
    twice = 12 * np.log(y @ np.linalg.solve(K, y) / 12) + np.linalg.slogdet(K)[1]
    assert point.value == pytest.approx((twice + np.square(point.B).sum()) / 2, abs=0.03)


def test_the_gradient_agrees_with_finite_differences(point):
    h = 1e-5
    slopes = [(point.moved(s).value - point.moved(-s).value) / (2 * h) for s in h * np.eye(9)]
    np.testing.assert_allclose(point.derivatives()[0], slopes, atol=1e-5)


def test_it_finds_two_directions_without_a_trend_from_two_rows_a_coordinate(monkeypatch):
    monkeypatch.setattr(hopping, "HOPS", 2)
    rng = np.random.default_rng(0)
    X, basis = rng.normal(size=(540, 12)), np.linalg.qr(rng.normal(size=(12, 2)))[0]
    y = np.abs(X @ basis) @ [1.2, -1.2]
    sample = sample_of(X[:40], y[:40], np.ones(40))
    layers = fit.fit_by_restarts(sample, 2, rng, refit=False)
    assert np.square(layers.outputs(X[40:])[:, 0] - y[40:]).mean() < 0.25 * y.var()
