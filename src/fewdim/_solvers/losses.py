"""The interface of a loss, and the losses for regression and classification."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from scipy.special import kl_div

from fewdim._math.arrays import Array

# A row whose class is certain has no curvature; this much keeps its Newton step finite.
MIN_CURVATURE = 1e-3
# Stands in for the frequency of a class that a fold lacks, whose logit would be infinite.
MIN_FREQUENCY = 1e-6
# The logarithm of a mean count stays this near that of the whole table, so that nothing overflows.
LOG_REACH = 30.0


class Loss(Protocol):
    """All that the solvers and the search need to know about a loss.

    The network's outputs F and the targets Y have shape (..., rows, outputs). A loss is sent to
    worker processes, so it must be picklable.
    """

    @property
    def is_least_squares(self) -> bool:
        """Whether `value` is the squared error, so that ridge regression gives the last layer."""

    @property
    def standardizes_targets(self) -> bool:
        """Whether Y is centred and scaled before the fit, and F is taken back to its units."""

    @property
    def is_classification(self) -> bool:
        """Whether Y holds class indicators: folds are then stratified, and scored by accuracy."""

    def value(self, F: Array, Y: Array) -> Array:
        """The loss of each row, summed over the outputs. It must not be negative."""

    def residual(self, F: Any, Y: Any, xp: ModuleType = np) -> Any:
        """Minus half the derivative of `value` in F, computed by `xp`: numpy or PyTorch."""

    def curvature(self, F: Array, Y: Array) -> Array:
        """Half the second derivative of `value` in each output, or a positive substitute."""

    def best_constant(self, Y: Array, weights: Array) -> Array:
        """The constant output with the least mean loss, for row weights that sum to 1."""

    def predict(self, F: Array) -> Array:
        """The predictions that the outputs stand for, in the form of Y."""


@dataclass(frozen=True)
class Squared:
    """``sum_o (F_o - Y_o)**2``."""

    is_least_squares = True
    standardizes_targets = True
    is_classification = False

    def value(self, F: Array, Y: Array) -> Array:
        return np.asarray(np.square(F - Y).sum(axis=-1))

    def residual(self, F: Any, Y: Any, xp: ModuleType = np) -> Any:
        return Y - F

    def curvature(self, F: Array, Y: Array) -> Array:
        return np.ones_like(F)

    def best_constant(self, Y: Array, weights: Array) -> Array:
        return np.asarray(weights @ Y)

    def predict(self, F: Array) -> Array:
        return F


@dataclass(frozen=True)
class Poisson:
    """The deviance ``2 (y log(y / mu) - y + mu)`` of counts, on the scale of the squared error.

    With each output's coefficient of variation s, a standardised count Y stands for
    ``y = mean (1 + s Y)``, and an output F for ``mu = mean exp(s F)``. The deviance is divided by
    ``mean s^2``, which makes it ``(F - Y)^2`` as s goes to 0. So the search's penalties and
    tolerances mean the same for counts of any size.
    """

    variation: tuple[float, ...] = (1.0,)

    is_least_squares = False
    standardizes_targets = True
    is_classification = False

    def value(self, F: Array, Y: Array) -> Array:
        s = np.array(self.variation)
        halves = kl_div(np.maximum(1 + s * Y, 0), self.curvature(F, Y))
        return np.asarray(np.maximum(halves, 0) @ (2 / s**2))

    def residual(self, F: Any, Y: Any, xp: ModuleType = np) -> Any:
        return Y - self.predict(F, xp)

    def curvature(self, F: Array, Y: Array) -> Array:
        return np.asarray(np.exp((F * self.variation).clip(-LOG_REACH, LOG_REACH)))

    def best_constant(self, Y: Array, weights: Array) -> Array:
        s = np.array(self.variation)
        return np.asarray(np.log(np.maximum(1 + s * (weights @ Y), MIN_FREQUENCY)) / s)

    def predict(self, F: Any, xp: ModuleType = np) -> Any:
        s = xp.asarray(self.variation, dtype=F.dtype, device=F.device)
        return xp.expm1((s * F).clip(-LOG_REACH, LOG_REACH)) / s


@dataclass(frozen=True)
class Deviance:
    """``-2 log p(class)``, for logits F and indicators Y.

    Two classes take one column, that of the second class; more take one each.
    """

    is_least_squares = False
    standardizes_targets = False
    is_classification = True

    def probabilities(self, F: Any, xp: ModuleType = np) -> Any:
        if F.shape[-1] == 1:
            return (1 + xp.tanh(F / 2)) / 2
        odds = xp.exp(F - xp.amax(F, -1)[..., None])
        return odds / odds.sum(-1)[..., None]

    def value(self, F: Array, Y: Array) -> Array:
        total = np.logaddexp(0, F[..., 0]) if F.shape[-1] == 1 else np.logaddexp.reduce(F, axis=-1)
        return np.asarray(2 * (total - (F * Y).sum(axis=-1)))

    def residual(self, F: Any, Y: Any, xp: ModuleType = np) -> Any:
        return Y - self.probabilities(F, xp)

    def curvature(self, F: Array, Y: Array) -> Array:
        """The diagonal of the Hessian; the solver's damping makes up for the rest."""
        p = self.probabilities(F)
        return np.asarray(np.maximum(p * (1 - p), MIN_CURVATURE))

    def best_constant(self, Y: Array, weights: Array) -> Array:
        """The logits of the class frequencies."""
        p = (weights @ Y).clip(MIN_FREQUENCY, 1 - MIN_FREQUENCY)
        return np.asarray(np.log(p / (1 - p) if len(p) == 1 else p))

    def predict(self, F: Array) -> Array:
        """The indicators of each row's likeliest class."""
        columns = np.arange(F.shape[1]) if F.shape[1] > 1 else 1
        return np.asarray(class_of(F)[:, None] == columns, dtype=np.float64)


def class_of(logits: Array) -> Array:
    """The number of each row's likeliest class."""
    return (logits[:, 0] > 0).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(axis=1)


def labels_of(indicators: Array) -> Array:
    """The number of the class that each row of indicators marks."""
    return class_of(indicators - 0.5)
