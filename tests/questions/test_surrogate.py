"""A fitted model as a `Surrogate`, judged by the estimator's own methods."""

import numpy as np
import pytest

from fewdim import MultiIndexRegressor, Space
from fewdim._estimators.base import fitted_model
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._model.surrogate import chance_within
from fewdim._space.space import domain_of


def test_the_posterior_is_the_models_prediction_and_deviation(mixed, mixed_space):
    domain, U = domain_of(mixed_space), np.random.default_rng(0).random((20, 4))
    posterior = FittedSurrogate(fitted_model(mixed), domain, [1]).posterior(U)
    mean, deviation = mixed.predict(domain.from_unit(U), return_std=True)
    np.testing.assert_allclose(posterior.mean, mean[:, [1]])
    np.testing.assert_allclose(np.hypot(posterior.deviation, posterior.noise), deviation[:, [1]])


def test_a_logged_output_gives_the_chance_of_its_lognormal_noise():
    space, rng = Space({"a": (0, 1), "b": (0, 1)}), np.random.default_rng(0)
    X = space.sample(200, random_state=0)
    y = np.exp(2 * X.a + rng.normal(0, 0.2, len(X)))
    model = MultiIndexRegressor(effort="quick", log_target=True, random_state=0).fit(X, y)
    surrogate = FittedSurrogate(fitted_model(model), domain_of(space), [0])
    chance = chance_within(surrogate, np.full((1, 2), 0.5), np.array([-np.inf]), np.exp([1.2]))
    assert chance.item() == pytest.approx(0.84, abs=0.07)
