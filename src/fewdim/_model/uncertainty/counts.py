"""The noise of counts, and intervals that are never negative.

A count of mean mu has the variance ``V = phi mu + kappa mu^2``. Poisson's own is phi = 1 and
kappa = 0, but both are fitted to the held-out rows, since real counts often vary more, and a rate
has any unit. A count is skewed, but its power ``q = 1 - (d log V / d log mu) / 3`` is nearly
normal. That is 2/3 for Poisson's counts, as in Anscombe's residual, and 1/3 for a gamma. So with
``c = phi / 2``, half the step from one count to the next, the intervals are cross-conformal on

    u = (((y + c) / (mu + c))^q - 1) / q * (mu + c) / sqrt(V).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._math.arrays import Array
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.spread import TINY, Spread
from fewdim._model.uncertainty.support import LARGEST
from fewdim._model.uncertainty.variance import Uncertainty, largest_scores

# The values of ``kappa mean / phi`` that are tried: from Poisson's shape to a gamma's.
EXCESSES = np.r_[0, np.logspace(-2, 3, 26)]
# No row's variance is taken at under this share of the mean count. One event where the model
# expected almost none would otherwise set the dispersion alone.
LEAST_MEAN = 0.01


@dataclass(frozen=True)
class CountUncertainty(Uncertainty):
    """What it inherits is on the scale of ``log mu``. Its scores are the held-out ``|u|``."""

    #: (3, m): phi, kappa, and the least mean that V is taken at.
    dispersion: Array

    @classmethod
    def around(
        cls, plain: Uncertainty, Y: Array, held_out: Array, fitted: Array, weights: Array
    ) -> Self:
        """From counts Y (n, m), their held-out and fitted means, and weights (n,) that sum to 1.

        `plain` gives the shape of the ignorance, which does not depend on the outputs.
        """
        mean = weights @ held_out
        dispersion = _dispersion(Y, held_out, weights)
        V = _variance(dispersion, held_out)
        errors = (weights @ (np.square(Y - mu) / V) for mu in (fitted, held_out))
        share = np.minimum(np.sqrt(next(errors) / (next(errors) + TINY)), 1 - 1 / (1 + len(Y)))
        y_scale = np.sqrt(np.log1p(weights @ np.square(Y / mean - 1))) + TINY
        relative = np.sqrt(_variance(dispersion, mean)) / mean
        spread = Spread.of_counts(plain.spread, np.log(mean), relative, y_scale)
        c, q = dispersion[0] / 2, _power(dispersion, held_out)
        scores = np.abs(((Y + c) / (held_out + c)) ** q - 1) / q * (held_out + c) / np.sqrt(V)
        shape = plain.support, plain.metric, plain.nugget, plain.typical_variance, plain.mixing
        worst = largest_scores(scores, weights)
        return cls(*shape, share, spread, y_scale, scores, weights, worst, dispersion)

    def count_deviation(self, numeric: NumericModel, X: Array, mu: Array) -> Array:
        """(n, m) the standard deviation of a new count at rows X, whose predictions are mu."""
        near, far, _ = self.deviations(numeric, X)
        mu = np.minimum(mu, LARGEST)
        noise = np.sqrt(self.noise_share * _variance(self.dispersion, mu))
        return np.asarray(np.hypot(noise, mu * np.hypot(near, far)))

    def count_interval(
        self, numeric: NumericModel, X: Array, mu: Array, coverage: float, simultaneous: bool
    ) -> tuple[Array, Array]:
        """The lower and upper ends, each (n, m)."""
        u = self._quantile(numeric, coverage, simultaneous)
        mu, c = np.minimum(mu, LARGEST), self.dispersion[0] / 2
        q = _power(self.dispersion, mu)
        reach = q * u * self.count_deviation(numeric, X, mu) / (mu + c)
        lower, upper = (
            (mu + c) * np.maximum(1 + side * reach, 0) ** (1 / q) - c for side in (-1, 1)
        )
        return np.maximum(lower, 0), upper


def _variance(dispersion: Array, mu: Array) -> Array:
    phi, kappa, least = dispersion
    mu = np.maximum(mu, least)
    return np.asarray(phi * mu + kappa * mu**2)


def _power(dispersion: Array, mu: Array) -> Array:
    phi, kappa, _ = dispersion
    return np.asarray((1 + phi / (phi + kappa * mu)) / 3)


def _dispersion(Y: Array, mu: Array, weights: Array) -> Array:
    """The variance function under which normal errors of these sizes are likeliest."""
    mean = weights @ mu
    least, trials, costs = LEAST_MEAN * mean, [], []
    for excess in EXCESSES:
        shape = _variance(np.array([np.ones_like(mean), excess / mean, least]), mu)
        phi = weights @ (np.square(Y - mu) / shape) + TINY * mean
        trials.append([phi, phi * excess / mean, least])
        costs.append(np.log(phi) + weights @ np.log(shape))
    return np.array(trials)[np.argmin(costs, axis=0), :, np.arange(len(mean))].T
