"""The covariance of a fitted model's errors, before any run is seen.

The truth differs from the model ``g(V^T x)`` in its link, in its directions, and by a rest that
depends on all the inputs. With the indices z, the link's gradient s and Matérn's kernel m,

    k(x, x') = a m(|z - z'| / l) + t (s . s' + f) (x . x') / d + b m(|x - x'| / h).

The middle term is the model's tangent kernel in V: turning the directions by D changes it by
``s . D^T x``. It grows with the slope and with the distance from the centre, which is why steep
places at the edges of the space tell most about the subspace.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from fewdim._math.arrays import Array, squared_distances

# t is a broad prior, not an estimate: the model was fitted to the runs, so they show no turn.
TURN = 0.3
# f, which lets an input have a trend where the link is flat.
LEAST_SQUARED_SLOPE = 0.02
# For the same reason, the rest and the noise are at least these shares of the held-out error.
LEAST_REST, LEAST_NOISE = 0.1, 0.05
# That error counts as at least this, so that the noise stays far above round-off.
LEAST_ERROR = 2e-6
# The bounds of a, of l^2 and of h^2, for outputs and distances of size 1, and the greatest b.
LINK_BOUNDS, LINK_LENGTHS, REST_LENGTHS, MOST_REST = (0.1, 100), (0.05, 100), (0.2, 100), 100
# The first guesses of a, l^2 and h^2, and the evaluations of the likelihood that improve them.
FIRST_LINK, FIRST_LINK_LENGTH, FIRST_REST_LENGTH, EVALUATIONS = 2, 9, 4, 20


class Points(NamedTuple):
    """What the kernel needs of n points, each with a row for every point."""

    indices: Array  #: z, scaled so that a typical distance is 1
    slopes: Array  #: s
    inputs: Array  #: x, standardised and less its part in the subspace, over the root of d
    weighted: Array  #: x, with more weight on the inputs that matter, and a typical distance of 1

    def take(self, rows: Array | list[int]) -> "Points":
        return Points(*(part[rows] for part in self))


@dataclass(frozen=True)
class Kernel:
    link: float  #: a
    link_length: float  #: l^2
    rest: float  #: b
    rest_length: float  #: h^2
    noise: float  #: the variance of a run's noise

    @classmethod
    def learn(cls, points: Points, y: Array, error: float) -> Self:
        """By marginal likelihood, from standardised outputs and the model's held-out error."""
        error = min(max(error, LEAST_ERROR), 1)
        start = [FIRST_LINK, FIRST_LINK_LENGTH, error, FIRST_REST_LENGTH, error / 2]
        rest, noise = (LEAST_REST * error, MOST_REST), (LEAST_NOISE * error, 1)
        best = minimize(
            negative_log_likelihood,
            np.log(start),
            (points, y),
            method="L-BFGS-B",
            jac=True,
            bounds=np.log([LINK_BOUNDS, LINK_LENGTHS, rest, REST_LENGTHS, noise]),
            options={"maxfun": EVALUATIONS},
        )
        return cls(*np.exp(best.x))

    def __call__(self, p: Points, q: Points) -> Array:
        """(n, m), without the noise."""
        link = _matern(squared_distances(p.indices, q.indices) / self.link_length)[0]
        rest = _matern(squared_distances(p.weighted, q.weighted) / self.rest_length)[0]
        return self.link * link + _tangent(p, q) + self.rest * rest

    def diagonal(self, p: Points) -> Array:
        slopes, lengths = np.square(p.slopes).sum(axis=1), np.square(p.inputs).sum(axis=1)
        return np.asarray(self.link + TURN * (slopes + LEAST_SQUARED_SLOPE) * lengths + self.rest)


def negative_log_likelihood(logs: Array, p: Points, y: Array) -> tuple[float, Array]:
    """``(y^T K^-1 y + log det K) / 2``, and its gradient in the logarithms of a kernel's fields."""
    k, identity = Kernel(*np.exp(logs)), np.eye(len(y))
    link = k.link * np.array(_matern(squared_distances(p.indices, p.indices) / k.link_length))
    rest = k.rest * np.array(_matern(squared_distances(p.weighted, p.weighted) / k.rest_length))
    factor = cho_factor(link[0] + _tangent(p, p) + rest[0] + k.noise * identity)
    inverse = cho_solve(factor, identity)
    weights = inverse @ y
    by_entry = (inverse - np.outer(weights, weights)) / 2
    gradient = [np.vdot(by_entry, change) for change in (*link, *rest, k.noise * identity)]
    return float(y @ weights / 2 + np.log(factor[0].diagonal()).sum()), np.array(gradient)


def _tangent(p: Points, q: Points) -> Array:
    slopes = p.slopes @ q.slopes.T + LEAST_SQUARED_SLOPE
    return np.asarray(TURN * slopes * (p.inputs @ q.inputs.T))


def _matern(squares: Array) -> tuple[Array, Array]:
    """Matérn 5/2 at squared distances over l^2, and its derivative in ``log l^2``."""
    r = np.sqrt(5 * squares)
    decay, third = np.exp(-r), r * r / 3
    return (1 + r + third) * decay, third * (1 + r) * decay / 2
