"""How an output is distributed about the network's value F.

A likelihood gives the loss that the solvers minimise and the inverse link. From F and its
uncertainty, it gives the mean, the standard deviation and the interval of a new observation.
To add one, implement `Likelihood`, list it in `LIKELIHOODS`, and let `likelihood_of` find it.

Arrays have shape (n, m), for n rows and m outputs, unless they say otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from fewdim._data.encoding.column import Column
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.numeric import HeldOut, NumericModel
from fewdim._model.uncertainty.noise import Noise
from fewdim._model.uncertainty.spread import TINY, Spread
from fewdim._model.uncertainty.support import CALIBRATION_ROWS, LARGEST
from fewdim._model.uncertainty.variance import Uncertainty, largest_scores
from fewdim._sampling.designs import normal_scores
from fewdim._solvers.losses import LOG_REACH, Loss, Poisson, Squared
from fewdim._text.wording import named, quoted


class Latent(NamedTuple):
    """The network's values at some rows, and their uncertainty on that scale."""

    F: Array
    #: The standard deviations that are due to the model, and to the noise.
    epistemic: Array
    noise: Array
    #: (m,) the noise's share of the held-out squared error.
    noise_share: Array

    @property
    def deviation(self) -> Array:
        return np.asarray(np.hypot(self.epistemic, self.noise))


class Calibrated(NamedTuple):
    """A model on the scale of F, its uncertainty, and the likelihood's own parameters if any."""

    model: NumericModel
    uncertainty: Uncertainty
    dispersion: Array | None = None


class Likelihood(Protocol):
    """The first four methods serve the fit, and the others the fitted model."""

    def checked_targets(
        self, targets: Sequence[Column], names: Sequence[str], Y: Array, has_gradients: bool
    ) -> tuple[Column, ...]:
        """The targets as it fits them, or a ValueError if it cannot. Messages use `names`."""

    def loss(self, mean: Array, spread: Array) -> Loss:
        """The loss on standardised targets, whose means and standard deviations (m,) these were."""

    def link(self, predictions: Array, mean: Array) -> Array:
        """The F that the loss's predictions stand for."""

    def calibrated(
        self, plain: Calibrated, mean: Array, X: Array, Y: Array, held_out: HeldOut
    ) -> Calibrated:
        """Finish a fit to X and Y, which the search leaves as it would for Gaussian noise."""

    def inverse_link(self, F: Array) -> Array:
        """Values in the user's units. F may have any shape that ends with the outputs."""

    def mean(self, latent: Latent) -> Array:
        """The mean of a new observation."""

    def deviation(self, latent: Latent) -> Array:
        """The standard deviation of a new observation."""

    def interval(self, latent: Latent, quantile: Array) -> tuple[Array, Array]:
        """The ends within which the score of a new observation is under `quantile` (m,)."""


class Gaussian:
    """``y = F + noise``. The score is the error over its standard deviation."""

    def checked_targets(
        self, targets: Sequence[Column], names: Sequence[str], Y: Array, has_gradients: bool
    ) -> tuple[Column, ...]:
        return tuple(targets)

    def loss(self, mean: Array, spread: Array) -> Loss:
        return Squared()

    def link(self, predictions: Array, mean: Array) -> Array:
        return predictions

    def calibrated(
        self, plain: Calibrated, mean: Array, X: Array, Y: Array, held_out: HeldOut
    ) -> Calibrated:
        return plain

    def inverse_link(self, F: Array) -> Array:
        return F

    def mean(self, latent: Latent) -> Array:
        return latent.F

    def deviation(self, latent: Latent) -> Array:
        return latent.deviation

    def interval(self, latent: Latent, quantile: Array) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore"):
            half = np.where(np.isinf(quantile), np.inf, quantile * latent.deviation)
        return self.inverse_link(latent.F - half), self.inverse_link(latent.F + half)


@dataclass(frozen=True)
class Lognormal(Gaussian):
    """``log y = F + noise`` for the outputs that are `logged`. The others stay Gaussian."""

    logged: tuple[bool, ...]

    def inverse_link(self, F: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.where(self.logged, np.exp(F), F)

    def mean(self, latent: Latent) -> Array:
        with np.errstate(over="ignore"):
            return self.inverse_link(latent.F + np.where(self.logged, latent.deviation**2 / 2, 0))

    def deviation(self, latent: Latent) -> Array:
        s = latent.deviation
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(self.logged, self.mean(latent) * np.sqrt(np.expm1(s**2)), s)


# The variance of a count holds the square of its mean, which must neither overflow nor vanish.
LARGEST_COUNT = 1e80
# The values of ``kappa mean / phi`` that are tried: from Poisson's shape to a gamma's.
EXCESSES = np.r_[0, np.logspace(-2, 3, 26)]
# No row's variance is taken at under this share of the mean count. One event where the model
# expected almost none would otherwise set the dispersion alone.
LEAST_MEAN = 0.01
# A quantile is found by adding up chances, for means under the first and for counts to the second.
SMALL_MEAN, MOST_STEPS = 20, 200


@dataclass(frozen=True)
class Counts:
    """Counts or rates of mean ``mu = exp(F)``, fitted by Poisson's deviance.

    Their variance is ``V = phi mu + kappa mu^2``. Poisson's own is phi = 1 and kappa = 0, but both
    are fitted to the held-out rows, since real counts often vary more, and a rate has any unit.
    A count is skewed, but its power ``q = 1 - (d log V / d log mu) / 3`` is nearly normal. That is
    2/3 for Poisson's counts, as in Anscombe's residual, and 1/3 for a gamma. So with
    ``c = phi / 2``, half the step from one count to the next, the score is the size of

        u = (((y + c) / (mu + c))^q - 1) / q * (mu + c) / sqrt(V).
    """

    #: (4, m): phi, kappa, the least mean that V is taken at, and the step between two values, which
    #: is 1 for whole counts and phi for a rate. None before the fit.
    dispersion: Array | None = None

    def checked_targets(
        self, targets: Sequence[Column], names: Sequence[str], Y: Array, has_gradients: bool
    ) -> tuple[Column, ...]:
        if any(column.log for column in targets):
            raise ValueError(
                "The Poisson loss already fits the logarithm of the mean, so do not ask for the "
                "target's logarithm too."
            )
        if has_gradients:
            raise ValueError("The Poisson loss takes no gradients, since counts have none.")
        sizes = np.abs(Y).max(axis=0)
        if (empty := sizes == 0).any():
            raise ValueError(
                "The Poisson loss needs at least one count above 0, but there is none in "
                f"{named(names[at] for at in np.flatnonzero(empty).tolist())}."
            )
        if (extreme := (sizes > LARGEST_COUNT) | (sizes < 1 / LARGEST_COUNT)).any():
            at = int(extreme.argmax())
            raise ValueError(
                f"The Poisson loss needs a largest value from {1 / LARGEST_COUNT:g} to "
                f"{LARGEST_COUNT:g}, but that of {quoted(names[at])} is {sizes[at]:g} in size. "
                "Leave it out if it is a placeholder, or else change the units."
            )
        return tuple(replace(column, counts=True) for column in targets)

    def loss(self, mean: Array, spread: Array) -> Loss:
        return Poisson(tuple(np.where(spread > 0, spread / mean, 1.0).tolist()))

    def link(self, predictions: Array, mean: Array) -> Array:
        return np.asarray(np.log(np.maximum(predictions, mean * np.exp(-LOG_REACH))))

    def calibrated(
        self, plain: Calibrated, mean: Array, X: Array, Y: Array, held_out: HeldOut
    ) -> Calibrated:
        """The shape of the epistemic variance stays, as it does not depend on the outputs."""
        model = _with_log_link(plain.model, mean)
        # The folds have shuffled their rows, so evenly spaced ones are a fair sample.
        some = slice(None, None, -(-len(held_out.rows) // CALIBRATION_ROWS))
        rows, weights = held_out.rows[some], held_out.weights[some] / held_out.weights[some].sum()
        Y, mu = Y[rows], np.exp(held_out.predictions[some])
        fitted = np.exp(model.link.predict(model.indices(X[rows]))).reshape(Y.shape)

        counts, level = Counts(_likeliest_dispersion(Y, mu, weights)), weights @ mu
        V, (c, q) = counts.variance(mu), counts._offset_and_power(mu)
        scores = np.abs(((Y + c) / (mu + c)) ** q - 1) / q * (mu + c) / np.sqrt(V)
        training_error, held_out_error = (weights @ (np.square(Y - A) / V) for A in (fitted, mu))
        share = np.sqrt(training_error / (held_out_error + TINY))
        y_scale = np.sqrt(np.log1p(weights @ np.square(Y / level - 1))) + TINY
        relative = np.sqrt(counts.variance(level)) / level
        uncertainty = replace(
            plain.uncertainty,
            noise_share=np.minimum(share, 1 - 1 / (1 + len(Y))),
            spread=Spread.of_counts(plain.uncertainty.spread, np.log(level), relative, y_scale),
            y_scale=y_scale,
            scores=scores,
            score_weights=weights,
            worst_scores=largest_scores(scores, weights),
            noise=Noise.normal(len(mean), len(Y)),
        )
        return Calibrated(model, uncertainty, counts.dispersion)

    def inverse_link(self, F: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(F))

    def mean(self, latent: Latent) -> Array:
        return np.asarray(np.minimum(self.inverse_link(latent.F), LARGEST))

    def deviation(self, latent: Latent) -> Array:
        mu = self.mean(latent)
        noise = np.sqrt(latent.noise_share * self.variance(mu))
        return np.asarray(np.hypot(noise, mu * latent.epistemic))

    def interval(self, latent: Latent, quantile: Array) -> tuple[Array, Array]:
        mu = self.mean(latent)
        c, q = self._offset_and_power(mu)
        reach = q * quantile * self.deviation(latent) / (mu + c)
        lower, upper = (
            (mu + c) * np.maximum(1 + side * reach, 0) ** (1 / q) - c for side in (-1, 1)
        )
        return np.maximum(lower, 0), upper

    def variance(self, mu: Array) -> Array:
        """That of counts of mean mu."""
        phi, kappa, least, _ = np.asarray(self.dispersion)
        mu = np.maximum(mu, least)
        return np.asarray(phi * mu + kappa * mu**2)

    def quantiles(self, mu: Array, factors: Array, levels: Array) -> Array:
        """Of one output's counts with these means, and variances `factors` times V. All broadcast.

        Small counts are negative binomial, with ``p(k + 1) / p(k) = (k + r) (1 - p) / (k + 1)``
        for ``p = mean / variance``. Large ones follow Wilson and Hilferty's form of a gamma.
        """
        step, mu = float(np.asarray(self.dispersion)[3, 0]), mu.clip(TINY, LARGEST_COUNT)
        mean, u = np.broadcast_arrays(mu / step, levels)
        ratio = np.maximum(factors * self.variance(mu) / (step * mu), 1 + 1e-6)
        c = ratio / (9 * mean)
        counts = np.round(mean * np.maximum(1 - c + np.sqrt(c) * normal_scores(levels), 0) ** 3)
        left = np.flatnonzero(mean < SMALL_MEAN)
        p, u = 1 / ratio.flat[left], u.flat[left]
        r = mean.flat[left] * p / (1 - p)
        chance = p**r
        for k in range(MOST_STEPS):
            counts.flat[left[done := u <= chance]] = k
            left, p, r, u, chance = (x[~done] for x in (left, p, r, u - chance, chance))
            chance = chance * (k + r) * (1 - p) / (k + 1)
        counts.flat[left] = np.maximum(counts.flat[left], MOST_STEPS)
        return np.asarray(step * counts)

    def _offset_and_power(self, mu: Array) -> tuple[Array, Array]:
        phi, kappa, *_ = np.asarray(self.dispersion)
        return phi / 2, (1 + phi / (phi + kappa * mu)) / 3


def _likeliest_dispersion(Y: Array, mu: Array, weights: Array) -> Array:
    """The variance function under which normal errors of these sizes are likeliest."""
    mean = weights @ mu
    least, trials, costs = LEAST_MEAN * mean, [], []
    is_whole = (Y % 1 == 0).all(axis=0)
    for excess in EXCESSES:
        shape = Counts(np.array([np.ones_like(mean), excess / mean, least, least])).variance(mu)
        phi = weights @ (np.square(Y - mu) / shape) + TINY * mean
        trials.append([phi, phi * excess / mean, least, np.where(is_whole, 1, phi)])
        # No whole count varies less than one of 0 or 1, however many zeros would reward that.
        V = np.maximum(phi * shape, is_whole * mu * (1 - mu))
        costs.append(weights @ (np.square(Y - mu) / V + np.log(V)))
    return np.array(trials)[np.argmin(costs, axis=0), :, np.arange(len(mean))].T


def _with_log_link(model: NumericModel, mean: Array) -> NumericModel:
    """From the link ``L = mean (1 + s F)``, as a fit on standardised targets leaves it, to
    ``log mu = log(mean) + L / mean - 1``.
    """
    link, subspace, mean = model.link, model.subspace, mean.reshape(model.link.c.shape)
    a, c = link.a / mean, np.log(mean) + link.c / mean - 1
    values = subspace.singular_values / (mean.item() if mean.size == 1 else 1)
    return replace(
        model,
        link=Network(link.W, link.b, a, c, softness=link.softness),
        subspace=ActiveSubspace(values, subspace.basis),
    )


#: By the regressor's argument `loss`. Huber's is Gaussian on the values that it keeps.
LIKELIHOODS: dict[str, Likelihood] = {
    "squared_error": Gaussian(),
    "huber": Gaussian(),
    "poisson": Counts(),
}


def likelihood_of(targets: Sequence[Column], dispersion: Array | None = None) -> Likelihood:
    """The likelihood of targets that `checked_targets` gave, with any logarithms taken since."""
    if any(column.counts for column in targets):
        return Counts(dispersion)
    logged = tuple(column.log for column in targets)
    return Lognormal(logged) if any(logged) else Gaussian()
