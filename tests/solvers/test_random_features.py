from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from fewdim._gp.priors import LOG_FEATURE_SCALE
from fewdim._solvers.config import RandomFeaturesConfig
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Sample
from fewdim._solvers.random_features.blocks import Blocks, Features
from fewdim._solvers.random_features.fit import fit_random_features
from fewdim._solvers.random_features.likelihood import Likelihood, WeightedRows


@pytest.fixture
def point():
    rng = np.random.default_rng(0)
    blocks = Blocks(((0, 1, 2), (1,), (0, 2)), *(rng.normal(-0.5, 0.3, size) for size in (6, 3, 4)))
    rows = WeightedRows(rng.normal(size=(15, 3)), rng.normal(size=(15, 2)), rng.random((15, 1)))
    return Likelihood(blocks, Features.draw(blocks, [9, 4, 5], rows.X, rng), rows)


def at(point, flat):
    return Likelihood(point.blocks.with_flat(flat), point.features, point.rows)


def covariance(point):
    return point.P @ point.P.T + point.noise * np.eye(len(point.P))


def test_the_value_is_the_normal_density(point):
    density = multivariate_normal(cov=covariance(point)).logpdf(point.rows.Y.T).sum()
    constant = point.rows.Y.size / 2 * np.log(2 * np.pi)
    assert point.evidence.value == pytest.approx(-density - constant)


def test_the_derivatives_agree_with_finite_differences(point):
    flat, h = point.blocks.flat, 1e-5
    pairs = [(at(point, flat + step), at(point, flat - step)) for step in h * np.eye(len(flat))]
    gradient, information = point.derivatives()
    slopes = [(up.value - down.value) / (2 * h) for up, down in pairs]
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)

    changes = (
        np.array(
            [(covariance(up) - covariance(down)) @ point.evidence.weights for up, down in pairs]
        )
        / 2
        / h
    )
    plain = np.einsum("iao,ab,jbo->ij", changes, np.linalg.inv(covariance(point)), changes) / 2
    prior = LOG_FEATURE_SCALE.precision * np.eye(len(flat))
    np.testing.assert_allclose(information, plain + prior, atol=1e-6)


def sample_of(X, Y):
    d = X.shape[1]
    return Sample(Dataset(X, np.zeros(d), np.ones(d), Y, Squared()), np.arange(len(X)), X[:, 0] + 3)


@pytest.mark.parametrize("n", [120, 1500])  # by the rows' Gram matrix, and by the features'
def test_a_sum_of_small_terms_is_learned_with_its_pair(n):
    X = np.random.default_rng(0).uniform(-1.7, 1.7, (n + 500, 8))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] ** 2 / 2 + X[:, 3:] @ np.full(5, 0.2)
    Y = np.c_[y, X[:, 0] - y]
    layers = fit_random_features(
        sample_of(X[:n], Y[:n]), None, np.random.default_rng(0), RandomFeaturesConfig()
    )
    assert np.mean((layers.network().predict(X[n:]) - Y[n:]) ** 2) < 1e-3
    assert (1, 2) in layers.blocks.inputs


def test_screening_chooses_among_too_many_inputs():
    X = np.random.default_rng(0).uniform(-1.7, 1.7, (600, 30))
    Y, config = np.sin(X[:, [21]]) + X[:, [4]] ** 2, replace(RandomFeaturesConfig(), inputs=6)
    layers = fit_random_features(
        sample_of(X[:100], Y[:100]), None, np.random.default_rng(0), config
    )
    assert len(layers.inputs) == 6
    assert np.mean((layers.outputs(X[100:]) - Y[100:]) ** 2) < 1e-3
