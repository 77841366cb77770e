"""A Gaussian process given noisy values: its predictions, their slopes, and draws.

With the kernel k, the points X, their values y and ``K = k(X, X) + diag(noise) = (W^T W)^-1``,

    mean(p) = (W k(X, p)) . (W y),      cov(p, q) = k(p, q) - (W k(X, p)) . (W k(X, q)).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fewdim._gp.kernels import Kernel, Points
from fewdim._math.arrays import Array, row_blocks


class Covariance:
    """``K + diag(noise)``, by its Cholesky factor. Raises LinAlgError if it is not definite."""

    def __init__(self, K: Array, noise: Array | float) -> None:
        K = K.copy()
        K.flat[:: len(K) + 1] += noise
        # Unlike scipy's, numpy's factor releases the GIL. LAPACK takes its transpose uncopied.
        self._upper = np.linalg.cholesky(K).T

    def solve(self, Y: Array) -> Array:
        return np.asarray(lapack.dpotrs(self._upper, Y)[0])

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self._upper.diagonal()).sum())

    @cached_property
    def whitener(self) -> Array:
        """The lower triangular W."""
        return np.asarray(lapack.dtrtri(self._upper)[0].T)

    @cached_property
    def inverse(self) -> Array:
        return np.asarray(self.whitener.T @ self.whitener)

    def leave_one_out(self, weights: Array) -> tuple[Array, Array]:
        """The error of predicting each value from the others, and its variance (n,) with the noise.

        `weights` are ``solve(Y)``, and the errors are shaped like them.
        """
        variance = 1 / np.einsum("ij,ij->j", self.whitener, self.whitener)
        return (weights.T * variance).T, variance


class Prediction(NamedTuple):
    """The process at m points."""

    points: Points
    mean: Array  #: (..., m)
    variance: Array  #: (..., m), without the noise. Round-off may leave it a little under 0.
    explained: Array  #: (..., m, n): ``W k(X, p)``

    def take(self, rows: list[int]) -> "Prediction":
        points = {name: part[..., rows, :] for name, part in self.points.items()}
        mean, variance = self.mean[..., rows], self.variance[..., rows]
        return Prediction(points, mean, variance, self.explained[..., rows, :])


class Process:
    """One process of prior mean 0 or, with a leading axis on the parts, several on n points each.

    `noise` and `values` broadcast to (..., n). Values of NaN come last, and are believed to turn
    out as predicted: they leave the mean alone, and lower the variance.
    """

    def __init__(
        self, kernel: Kernel, points: Points, noise: Array | float, values: Array | float = np.nan
    ) -> None:
        self.kernel, self.points, K = kernel, points, kernel(points, points)
        self.noise, values = (np.broadcast_to(part, K.shape[:-1]) for part in (noise, values))
        #: W (..., n, n), with ``W^T W = K^-1``
        self.whitener = np.empty_like(K)
        for at in np.ndindex(K.shape[:-2]):
            self.whitener[at] = Covariance(K[at], self.noise[at]).whitener
        known = np.isfinite(values)[..., None]
        self._surprises = known * (self.whitener @ np.where(known, values[..., None], 0))
        #: ``K^-1 y``, as a row (..., 1, n)
        self.weights = self._surprises.mT @ self.whitener

    def predict(self, points: Points) -> Prediction:
        explained = self.kernel(points, self.points) @ self.whitener.mT
        variance = self.kernel.diagonal(points) - np.vecdot(explained, explained)
        return Prediction(points, (explained @ self._surprises)[..., 0], variance, explained)

    def covariance(self, first: Prediction, second: Prediction) -> Array:
        prior = self.kernel(first.points, second.points)
        return np.asarray(prior - first.explained @ second.explained.mT)

    def with_slopes(self, point: Points) -> tuple[Array, Array, Points]:
        """At one point: the mean and the variance, and their slopes (..., 2, size) in each part.

        The mean's is ``(K^-1 y) . dk``, and the variance's is ``dk(p, p) - 2 (K^-1 k) . dk``.
        """
        k, pull = self.kernel.linearize(point, self.points)
        prior, pull_prior = self.kernel.linearize(point, point)
        explained = k @ self.whitener.mT
        slopes = pull(np.concatenate([self.weights, -2 * explained @ self.whitener], axis=-2))
        for part, slope in pull_prior(np.full((1, 1), 2.0)).items():
            slopes[part][..., 1:, :] += slope
        variance = prior[..., 0] - np.vecdot(explained, explained)
        return (explained @ self._surprises)[..., 0, 0], variance[..., 0], slopes

    def standard_draws(
        self,
        features: Callable[[Points], Array],
        points: Points,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        """(m, count) functions that are correlated as one process is, of mean 0 and variance 1.

        A prior draw ``g(p) = features(p) . w`` becomes a posterior one on subtracting its own
        regression on the points, ``k(p, X) K^-1 (g(X) + sqrt(noise) e)``.
        """
        observed = self.whitener @ np.hstack([features(self.points), np.diag(self.noise**0.5)])
        normal = rng.normal(size=(count, observed.shape[1])).T
        values = np.empty((len(next(iter(points.values()))), count))
        for rows in row_blocks(len(values), len(normal) // 8):
            some = {name: part[rows] for name, part in points.items()}
            basis = -self.predict(some).explained @ observed
            basis[:, : -len(observed)] += features(some)
            values[rows] = basis @ normal / np.linalg.norm(basis, axis=1, keepdims=True)
        return values
