"""The losses. Outputs F and targets Y have shape (..., rows, outputs).

``residual`` is minus half the derivative of ``value`` in F, and ``curvature`` half its second
derivative, so that for the squared loss they are ``Y - F`` and 1.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from fewdim._math.arrays import Array

# A row whose class is certain has no curvature; this much keeps its Newton step finite.
LEAST_CURVATURE = 1e-3
# Stands in for the share of a class that a fold lacks, whose logit would be infinite.
LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Squared:
    """``sum_o (F_o - Y_o)**2``."""

    def value(self, F: Array, Y: Array) -> Array:
        return np.asarray(np.square(F - Y).sum(axis=-1))

    def residual(self, F: Any, Y: Any, xp: ModuleType = np) -> Any:
        return Y - F

    def curvature(self, F: Array) -> Array:
        return np.ones_like(F)

    def best_constant(self, mean: Array) -> Array:
        """The constant output with the least loss on targets of this mean."""
        return mean


@dataclass(frozen=True)
class Deviance:
    """``-2 log p(class)``, for logits F and indicators Y.

    Two classes take one column, that of the second class; more take one each.
    """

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

    def curvature(self, F: Array) -> Array:
        """The diagonal of the Hessian; the solver's damping makes up for the rest."""
        p = self.probabilities(F)
        return np.asarray(np.maximum(p * (1 - p), LEAST_CURVATURE))

    def best_constant(self, mean: Array) -> Array:
        """The logits of the classes' shares."""
        share = mean.clip(LEAST_SHARE, 1 - LEAST_SHARE)
        return np.asarray(np.log(share / (1 - share) if len(mean) == 1 else share))


def class_of(logits: Array) -> Array:
    """The number of each row's likeliest class."""
    return (logits[:, 0] > 0).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(axis=1)


Loss: TypeAlias = Squared | Deviance
