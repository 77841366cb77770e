"""The output weights of given units, for any number of targets, by ridge regression.

With the units' centred values H (n, K), each times its gain, a target t gets the weights

    a = (H^T H + penalty I)^-1 H^T t.

The targets are the outputs' principal components, and each has a penalty of its own, so the noise
in the weak ones is shrunk away. One eigendecomposition serves every target and every penalty.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.layers import units

# For units whose variances sum to about 1: from near round-off, to one that leaves a constant.
PENALTIES = np.r_[np.logspace(-12, 0, 19), np.inf]


@dataclass(frozen=True)
class Ridge:
    """The regressions of k targets on K units, in p eigenvectors of the units' covariance."""

    #: (K,) and (k,): the means of the units and of the targets.
    centre: Array
    mean: Array
    #: (p,), (K, p) and (p, k): the weights are ``axes @ (pulls / (values + penalty))``.
    values: Array
    axes: Array
    pulls: Array

    @classmethod
    def of(cls, H: Array, gains: Array, T: Array, weights: Array) -> Self:
        """From the units' values H (n, K), the targets T (n, k), and weights that sum to 1."""
        centre, mean, root = weights @ H, weights @ T, np.sqrt(weights)[:, None]
        A, B = root * (H - centre) * gains, root * (T - mean)
        if len(A) < len(gains):
            values, vectors = np.linalg.eigh(A @ A.T)
            axes, pulls = A.T @ vectors, vectors.T @ B
        else:
            values, axes = np.linalg.eigh(A.T @ A)
            pulls = axes.T @ (A.T @ B)
        return cls(centre, mean, np.abs(values), gains[:, None] * axes, pulls)

    @classmethod
    def of_sums(cls, sums: Array, gains: Array, origin: Array) -> Self:
        """The same from `weighted_sums`, added over any number of blocks of rows."""
        K, means = len(gains), sums[0, 1:] / sums[0, 0]
        covariances = (sums[1:, 1:] / sums[0, 0] - np.outer(means[:K], means)) * gains[:, None]
        values, axes = np.linalg.eigh(covariances[:, :K] * gains)
        pulls = axes.T @ covariances[:, K:]
        return cls(origin + means[:K], means[K:], np.abs(values), gains[:, None] * axes, pulls)

    def errors(self, H: Array, T: Array, weights: Array) -> Array:
        """(penalties, k): the weighted squared errors on other rows, under each of `PENALTIES`."""
        along = (H - self.centre) @ self.axes
        misses = (along / (self.values + p) @ self.pulls + self.mean - T for p in PENALTIES)
        return np.array([weights @ np.square(miss) for miss in misses])

    def coefficients(self, penalties: Array) -> tuple[Array, Array]:
        """The weights (K, k) and the intercepts (k,), with a penalty for each target."""
        a = self.axes @ (self.pulls / (self.values[:, None] + penalties))
        return a, self.mean - self.centre @ a


def weighted_sums(H: Array, T: Array, weights: Array, origin: Array) -> Array:
    """``[1, H - origin]^T diag(weights) [1, H - origin, T]``. A central origin saves digits."""
    A = np.c_[np.ones(len(H)), H - origin]
    return np.asarray((A.T * weights) @ np.c_[A, T])


def unit_values(network: Network, Z: Array) -> Array:
    return units(Z @ network.W.T + network.b, network.softness)[0]
