"""Each likelihood against scipy's distribution of the same name."""

import numpy as np
from scipy import stats

from fewdim._model.likelihood import Counts, Latent, Lognormal

COVERAGE = 0.9
QUANTILE = stats.norm.ppf([(1 + COVERAGE) / 2])


def test_a_logged_output_is_lognormal_beside_a_gaussian_one():
    F = np.array([[-1.0, 3.0], [2.0, -4.0]])
    latent = Latent(F, np.full_like(F, 0.3), np.full_like(F, 0.4), np.full(2, 0.64))
    likelihood = Lognormal((True, False))
    for at, law in enumerate([stats.lognorm(0.5, scale=np.exp(F[:, 0])), stats.norm(F[:, 1], 0.5)]):
        np.testing.assert_allclose(likelihood.inverse_link(F)[:, at], law.median())
        np.testing.assert_allclose(likelihood.mean(latent)[:, at], law.mean())
        np.testing.assert_allclose(likelihood.deviation(latent)[:, at], law.std())
        ends = np.array(likelihood.interval(latent, QUANTILE))
        np.testing.assert_allclose(ends[:, :, at], law.interval(COVERAGE))


def test_counts_without_excess_variance_are_poissons():
    law = stats.poisson(np.array([[2.0], [10.0], [300.0]]))
    F = np.log(law.mean())
    latent = Latent(F, np.zeros_like(F), np.zeros_like(F), np.ones(1))
    likelihood = Counts(dispersion=np.array([[1.0], [0.0], [0.0], [1.0]]))
    np.testing.assert_allclose(likelihood.mean(latent), law.mean())
    np.testing.assert_allclose(likelihood.deviation(latent), law.std())
    ends = likelihood.interval(latent, QUANTILE)
    np.testing.assert_allclose(ends, law.interval(COVERAGE), atol=0.75)  # counts are whole
