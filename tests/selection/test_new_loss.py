"""Losses that the library has never seen are fitted with no change to it."""

import numpy as np

from fewdim._fit.config import EFFORTS, Options
from fewdim._fit.fit import TrainingSet, fit_arrays
from fewdim._solvers.losses import Squared

SEEDS = range(5)


class PseudoHuber:
    """Squared for a residual under `delta`, and linear for a much larger one."""

    is_least_squares, standardizes_targets, is_classification = False, True, False
    delta = 0.1

    def value(self, F, Y):
        return 2 * self.delta**2 * (np.hypot(1, (Y - F) / self.delta) - 1).sum(axis=-1)

    def residual(self, F, Y, xp=np):
        return (Y - F) / xp.sqrt(1 + ((Y - F) / self.delta) ** 2)

    def curvature(self, F, Y):
        return 1 / np.hypot(1, (Y - F) / self.delta)

    def best_constant(self, Y, weights):
        constant = weights @ Y
        for _ in range(50):
            reweighted = weights[:, None] * self.curvature(constant, Y)
            constant = (reweighted * Y).sum(axis=0) / reweighted.sum(axis=0)
        return constant

    def predict(self, F):
        return F


class Poisson:
    """The deviance of counts, where the network gives the logarithm of their mean."""

    is_least_squares, standardizes_targets, is_classification = False, False, False

    def value(self, F, Y):
        return 2 * (self.predict(F) - Y + Y * (np.log(np.maximum(Y, 1)) - F)).sum(axis=-1)

    def residual(self, F, Y, xp=np):
        return Y - xp.exp(F.clip(-20, 20))

    def curvature(self, F, Y):
        return self.predict(F)

    def best_constant(self, Y, weights):
        return np.log(weights @ Y)

    def predict(self, F):
        return np.exp(F.clip(-20, 20))


def fitted(loss, X, y):
    data, options = TrainingSet(X, y, np.ones(len(X))), Options(rank=1, config=EFFORTS["quick"])
    return fit_arrays(
        data, loss, 3, options, standardize=True, n_jobs=None, device="cpu", seed=0
    ).model


def error(model, X, truth):
    return np.mean(np.square(model.link.predict(model.indices(X)) - truth))


def test_a_robust_loss_resists_outliers():
    ratios = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 4))
        truth = 2 * np.tanh(X[:, 0] - X[:, 1])
        y = truth + 0.05 * rng.normal(size=150) + 8 * (np.arange(150) % 15 == 0)
        robust, plain = (error(fitted(loss, X, y), X, truth) for loss in (PseudoHuber(), Squared()))
        ratios.append(robust / plain)
    assert np.median(ratios) < 0.3


def test_a_loss_with_a_link_is_scored_on_the_scale_of_the_targets():
    errors, scores = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 4))
        truth = 2.5 + np.tanh(X[:, 0] - X[:, 1])
        model = fitted(Poisson(), X, 1.0 * rng.poisson(np.exp(truth)))
        errors.append(error(model, X, truth))
        scores.append(model.rank_scores[1])
    assert np.median(errors) < 0.05
    assert np.median(scores) > 0.7
