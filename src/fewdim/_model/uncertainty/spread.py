"""How the size of the errors varies with the row: a regression of its logarithm.

Each output has four features: the prediction's level and its square, the steepness of the model,
and the place along one direction, which need not be one that the mean depends on. The errors are
taken as Laplace's, whose fit a few large ones do not decide.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewdim._math.arrays import Array, row_blocks

# The precision of each coefficient's prior around 0, for a standardised feature. It is as strong as
# this many rows.
PRIOR_ROWS = 15.0
# The squared slope is taken as at least this share of its mean, since no place is known to be flat.
FLATTEST = 0.1
# The direction is used only if the errors lean that way by this many standard deviations more
# than chance gives, and no error counts for more than this many times their mean.
EVIDENCE, LARGEST_ERROR = 2.0, 4.0
# Newton's method converges in fewer, as the loss is convex.
STEPS = 12
# The limit of the level in a spread of counts, which so stays within a factor of 2 of the typical.
COUNT_LEVELS = 1.4
TINY = 1e-30


@dataclass(frozen=True)
class Spread:
    """Its arguments are the predictions F and squared slopes S (n, m), and coordinates C (n, k)."""

    #: (3, m): F's median, its spread between the quartiles, and the least S.
    references: Array
    #: (k, m)
    direction: Array
    #: (2, m, 4): each feature's least and greatest value. It is held between them.
    limits: Array
    #: (m, 5): an intercept, and then a coefficient for each feature.
    coefficients: Array

    @classmethod
    def learn(
        cls, errors: Array, weights: Array, F: Array, S: Array, C: Array
    ) -> tuple[Self, Array, Array]:
        """The fit to absolute errors (n, m) with weights (n,) of mean 1.

        Also its values there, and about what each would be if its row had no pull on the slopes.
        """
        low, median, high = np.quantile(F, [0.25, 0.5, 0.75], axis=0)
        width = np.maximum(high - low, F.std(axis=0) / 4) + TINY
        references = np.array([median, width, FLATTEST * S.mean(axis=0) + TINY])
        direction, along = _leaning(errors, weights, C)
        features = _features(references, F, S, along)
        mean, scale = features.mean(axis=0), features.std(axis=0)
        scale = np.where(scale > np.finfo(np.float32).eps, scale, np.inf)
        fits = [
            _log_linear(errors[:, at], weights, (features[:, at] - mean[at]) / scale[at])
            for at in row_blocks(errors.shape[1], features[:, 0].size)
        ]
        standard, pulls = map(np.concatenate, zip(*fits, strict=True))
        slopes = standard[:, 1:] / scale
        coefficients = np.c_[standard[:, 0] - (slopes * mean).sum(axis=1), slopes]
        limits = np.array([features.min(axis=0), features.max(axis=0)])
        spread = cls(references, direction, limits, coefficients)
        values = spread._at(features)
        return spread, values, values * np.exp(-pulls.T)

    @classmethod
    def of_counts(cls, like: "Spread", level: Array, typical: Array, unit: Array) -> Self:
        """The spread of a count's logarithm: `typical` at `level`, and less where F is higher.

        It starts as ``exp(-(F - level) / 2)``, as Poisson's does, and then flattens, since a rare
        count's mean is mostly known from other rows. F and the result are over `unit`.
        """
        references = np.array([level / unit, 1 / unit, like.references[2]])
        limits, coefficients = np.zeros_like(like.limits), np.zeros_like(like.coefficients)
        limits[:, :, 0] = [[-COUNT_LEVELS], [COUNT_LEVELS]]
        coefficients[:, 0], coefficients[:, 1] = np.log(typical / unit), -0.5
        return cls(references, np.zeros_like(like.direction), limits, coefficients)

    def __call__(self, F: Array, S: Array, C: Array) -> Array:
        """The typical error: shape (n, m)."""
        return self._at(_features(self.references, F, S, C @ self.direction))

    def times(self, factors: Array) -> Self:
        """This spread, with each output's multiplied by its factor."""
        coefficients = self.coefficients.copy()
        coefficients[:, 0] += np.log(factors)
        return replace(self, coefficients=coefficients)

    def of_outputs(self, at: list[int]) -> "Spread":
        parts = self.references, self.direction, self.limits
        return Spread(parts[0][:, at], parts[1][:, at], parts[2][:, at], self.coefficients[at])

    def _at(self, features: Array) -> Array:
        terms = np.clip(features, *self.limits) * self.coefficients[:, 1:]
        return np.asarray(np.exp(self.coefficients[:, 0] + terms.sum(axis=2)))


def _features(references: Array, F: Array, S: Array, along: Array) -> Array:
    median, width, flattest = references
    level = np.arcsinh((F - median) / width)
    return np.stack([level, level**2, np.log(S + flattest), along], axis=2)


def _leaning(errors: Array, weights: Array, C: Array) -> tuple[Array, Array]:
    """The direction (k, m) in which the errors grow, and each row's place along it.

    A row's place leaves out that row's own pull on the direction, which would flatter the fit.
    """
    sizes = np.minimum(errors / (weights @ errors / len(C) + TINY), LARGEST_ERROR)
    pulls = weights[:, None] * (sizes - weights @ sizes / len(C)) / len(C)
    centred = C - C.mean(axis=0)
    direction, squares = centred.T @ pulls, np.square(centred).sum(axis=1, keepdims=True)
    # By chance, the squared length of the direction has this mean and standard deviation.
    chance = (squares * pulls**2).sum(axis=0)
    deviation = np.sqrt(2) * np.linalg.norm(centred.T @ centred / len(C)) * (pulls**2).sum(axis=0)
    real = np.square(direction).sum(axis=0) > chance + EVIDENCE * deviation
    return direction * real, (C @ direction - squares * pulls) * real


def _log_linear(errors: Array, weights: Array, features: Array) -> tuple[Array, Array]:
    """The b (m, 1 + p) with the least ``sum_i w_i (e_i / s_i + log s_i)``, for ``log s = A b``.

    Also (m, n) how far each row raises its own ``log s`` through the slopes, to first order.
    """
    A = np.insert(features, 0, 1, axis=2).transpose(1, 2, 0).copy()  # (m, 1 + p, n)
    mean = weights @ errors / len(errors) + TINY
    sizes, prior = (errors / mean).T + TINY**0.25, np.diag([0] + [PRIOR_ROWS] * features.shape[2])
    b = np.zeros((*A.shape[:2], 1))
    for _ in range(STEPS):
        ratios = sizes[:, None] * np.exp(-b.mT @ A)
        # The mean of the observed and the expected curvature, which cannot overshoot far.
        curvature = (A * (weights * (1 + ratios) / 2)) @ A.mT + prior
        b -= np.linalg.solve(curvature, A @ (weights * (1 - ratios)).mT + prior @ b)
    b[:, 0, 0] += np.log(mean)
    P = A[:, 1:]
    leverages = weights * (np.linalg.inv(P * weights @ P.mT + prior[1:, 1:]) @ P * P).sum(axis=1)
    return b[:, :, 0], (ratios[:, 0] - 1) * leverages / (1 - leverages)
