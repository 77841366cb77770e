"""After a logarithm of the target, a prediction is a mean in the user's units."""

import numpy as np
import pytest

import fewdim

NOISE = 0.8
RNG = np.random.default_rng(0)
X, NEW = RNG.random((2, 600, 3))


def true_mean(X):
    return np.exp(1 + 2 * X[:, 0] + NOISE**2 / 2)


@pytest.fixture(scope="module")
def model():
    errors = np.random.default_rng(1).normal(0, NOISE, (len(X), 2))
    Y = np.c_[np.exp(1 + 2 * X[:, 0] + errors[:, 0]), 5 * X[:, 1] + errors[:, 1]]
    return fewdim.MultiIndexRegressor(log_target=[0], effort="quick", random_state=0).fit(X, Y)


def test_predictions_and_their_slopes_are_those_of_the_mean(model):
    mean = true_mean(NEW).mean()
    assert model.predict(NEW).mean(axis=0) == pytest.approx([mean, 2.5], rel=0.1)
    assert model.cv_predictions_[:, 0].mean() == pytest.approx(true_mean(X).mean(), rel=0.1)
    assert model.predict_gradient(NEW)[:, 0, 0].mean() == pytest.approx(2 * mean, rel=0.15)
    assert model.summary().estimate.iloc[0] == pytest.approx(2 * mean, rel=0.15)


def test_intervals_stay_about_the_median_and_draws_about_the_mean(model, tmp_path):
    model.save(tmp_path / "m.fewdim")
    again = fewdim.load(tmp_path / "m.fewdim")
    lower, upper = (end[:, 0] for end in again.predict_interval(NEW))
    assert np.log(lower * upper).mean() / 2 == pytest.approx(1 + 2 * NEW[:, 0].mean(), abs=0.1)
    middle = np.median(again.sample_y(NEW, 100)[:, 0], axis=1)
    assert (middle / model.predict(NEW)[:, 0]).mean() == pytest.approx(1, abs=0.05)
