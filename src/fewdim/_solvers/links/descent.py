"""The most probable directions of one family of links, and the evidence for them.

With weighted rows X (n, d), of which the last column is a constant, directions V (rank, d), the
terms P (m, n) at ``V X^T`` and the variance s of the noise, the objective is

    |y - P^T c|^2 + s (sum_j precision_j c_j^2 + d |V|^2).

So each index has a prior variance of 1. The coefficients c are solved for, and damped Gauss-Newton
steps move V alone, which is variable projection. This file is the judge of `native/links.pxi`.
"""

from dataclasses import dataclass
from math import factorial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._solvers import native
from fewdim._solvers.constants import DAMPING_DOWN, DAMPING_UP, FIRST_LINK_DAMPING
from fewdim._solvers.links.families import Family
from fewdim._solvers.problem import Sample
from fewdim._solvers.stopping import check_stop

# The prior standard deviation of an index's shift, which places a kink.
SHIFT = 0.5
# A descent takes at most this many steps, and ends at one that gains under this share.
STEPS, TOLERANCE = 30, 0.005
# The least variance of the noise. The prior's part of the Hessian would soon be lost in round-off.
LEAST_NOISE = 1e-10
# The noise is estimated again at most this many times, for as long as that gains this many nats.
NOISE_ROUNDS, LEAST_NATS = 8, 0.5


@dataclass(frozen=True)
class Rows:
    """A sample with one output, as a descent reads it."""

    #: (d, n): the inputs that vary, and then a constant.
    X: Array
    #: (n,) the roots of weights whose mean is 1, and the centred output times them.
    root: Array
    y: Array
    mean: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        X, weights = sample.X[:, sample.dataset.varies].T, sample.normalized_weights
        root, mean = np.sqrt(len(sample) * weights), float(weights @ sample.Y[:, 0])
        X = np.vstack([X, np.full(len(sample), cls.constant(len(X)))])
        return cls(np.ascontiguousarray(X), root, root * (sample.Y[:, 0] - mean), mean)

    @staticmethod
    def constant(n_inputs: int) -> float:
        return float(SHIFT * (n_inputs + 1) ** 0.5)

    def n_parameters(self, family: Family) -> int:
        return len(family.exponents) + family.rank * len(self.X)


class Point:
    """The objective at directions V, with the best coefficients."""

    def __init__(self, family: Family, V: Array, rows: Rows, noise: float) -> None:
        self.family, self.V, self.rows, self.noise = family, V, rows, noise
        P, self._slopes = family.terms(V @ rows.X)
        self._P = P = P * rows.root
        self.precisions = np.r_[family.precisions, np.full(V.size, len(rows.X))]
        _, self.c, failed = lapack.dposv(P @ P.T + np.diag(noise * family.precisions), P @ rows.y)
        self.residual = rows.y - self.c @ P
        self.penalty = float(self.precisions @ np.square(np.r_[self.c, V.ravel()]))
        self.objective = np.inf if failed else self.residual @ self.residual + noise * self.penalty

    def linearised(self) -> tuple[Array, Array]:
        """The Jacobian (p, n) in c and then V, and half the objective's Hessian (p, p)."""
        slopes = self.c @ self._slopes * self.rows.root
        J = np.vstack([self._P, *(slopes[:, None] * self.rows.X)])
        return J, J @ J.T + np.diag(self.noise * self.precisions)


def descend(
    family: Family,
    starts: Array,
    rows: Rows,
    noise: float,
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
) -> tuple[Array, Array]:
    """Where each of the `starts` (count, rank, d) ends, and its objective (count,)."""
    check_stop()
    if native.solver:
        V, objectives = native.solver.descend_links(family, starts, rows, noise, steps, tolerance)
        return V, objectives
    ends = [_descended(Point(family, V, rows, noise), steps, tolerance) for V in starts]
    return np.array([end.V for end in ends]), np.array([end.objective for end in ends])


def _descended(point: Point, steps: int, tolerance: float) -> Point:
    family, rows, noise, m = point.family, point.rows, point.noise, len(point.c)
    damping, (J, H) = FIRST_LINK_DAMPING, point.linearised()
    for _ in range(steps if np.isfinite(point.objective) else 0):
        pull = np.r_[np.zeros(m), J[m:] @ point.residual - noise * len(rows.X) * point.V.ravel()]
        added = np.r_[np.zeros(m), np.full(point.V.size, damping * H.diagonal()[m:].mean())]
        _, step, failed = lapack.dposv(H + np.diag(added), pull)
        moved = Point(family, point.V + step[m:].reshape(point.V.shape), rows, noise)
        if failed or not moved.objective < point.objective:
            damping *= DAMPING_UP
        elif moved.objective > (1 - tolerance) * point.objective:
            return moved
        else:
            point, damping, (J, H) = moved, damping / DAMPING_DOWN, moved.linearised()
    return point


@dataclass(frozen=True)
class Link:
    """A mode of the posterior: ``y = mean + c @ family.terms(V @ X)[0]``."""

    family: Family
    V: Array
    c: Array
    mean: float
    noise: float
    #: The logarithm of its evidence over that of a constant, in nats.
    gain: float
    #: The mean squared leave-one-out error. It does not know that the mode was the best of many.
    loss: float
    #: The variance of the noise that its residuals show.
    shown_noise: float

    @classmethod
    def at(cls, family: Family, V: Array, rows: Rows, noise: float) -> Self:
        """By Laplace's approximation. With the Jacobian J, ``H = J J^T + s diag(precisions)`` and

            -2 log evidence = (n - p) log s + objective / s + log det H - sum log precisions.

        The leverages are the diagonal of ``J^T H^-1 J``.
        """
        point, n = Point(family, V, rows, noise), len(rows.y)
        J, H = point.linearised()
        L, failed = lapack.dpotrf(H, lower=True)
        if failed or not np.isfinite(point.objective):
            return cls(family, V, point.c, rows.mean, noise, -np.inf, np.inf, noise)
        free = np.maximum(1 - np.square(lapack.dtrtri(L, lower=True)[0] @ J).sum(axis=0), 1e-6)
        cost = (n - len(H)) * np.log(noise) + point.objective / noise
        cost += 2 * np.log(L.diagonal()).sum() - np.log(point.precisions).sum()
        gain = (n * np.log(rows.y @ rows.y / n + LEAST_NOISE) + n - cost) / 2
        gain += np.log(2**family.rank * factorial(family.rank))  # for the mode's mirror images
        loss, shown = np.square(point.residual / free).mean(), point.residual @ point.residual
        shown = max(shown / free.sum(), LEAST_NOISE)
        return cls(family, V, point.c, rows.mean, noise, gain, loss, shown)

    def predict(self, Z: Array) -> Array:
        """(n,) at indices Z (rank, n)."""
        return np.asarray(self.mean + self.c @ self.family.terms(Z)[0])


def most_probable(family: Family, V: Array, rows: Rows, noise: float) -> Link:
    """From V, descend and estimate the noise in turn, for as long as the evidence rises."""
    best = None
    for _ in range(NOISE_ROUNDS):
        V = descend(family, V[None], rows, noise, tolerance=TOLERANCE / 10)[0][0]
        link, before = Link.at(family, V, rows, noise), best.gain if best else -np.inf
        best = link if best is None or link.gain > before else best
        # To second order, this is what the evidence gains from the better estimate.
        promise = len(rows.y) * np.log(link.shown_noise / noise) ** 2 / 4
        if link.gain <= before or promise < LEAST_NATS:
            break
        noise = link.shown_noise
    assert best is not None
    return best
