"""Gaussian processes for several outputs of the same runs, evaluated together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from fewdim._design.optimiser.features import DERIVATIVES, Features, bend
from fewdim._math.arrays import Array, squared_distances

# The least noise, as a share of the kernel's variance, at which a Cholesky factor is still sound.
JITTER = 1e-11


@dataclass(frozen=True)
class Kernel:
    """``k(u, v) = 1 / (1 + |P (z(u) - z(v))|^2) + sum_jk w_k T_k(u_j) T_k(v_j)``.

    z are the features and ``P^T P = diag(l^2) + A^T A``. So the first term changes quickly along
    the few rows of A, and slowly along all else. The second is a sum of effects of one input each.
    """

    inverse_lengths: Array  #: l, (D,)
    directions: Array  #: A, (rank, D)
    strength: float  #: how far the features are bent towards logarithms
    additive: Array  #: w, (DEGREE,)

    @property
    def metric(self) -> Array:
        return np.asarray(np.diag(self.inverse_lengths**2) + self.directions.T @ self.directions)

    def matrix(self, features: Features, U: Array) -> Array:
        Z = features(U, self.strength)
        projected = np.hstack([Z * self.inverse_lengths, Z @ self.directions.T])
        T = (features.polynomials(U)[..., 1:] * np.sqrt(self.additive)).reshape(len(U), -1)
        return np.asarray(1 / (1 + squared_distances(projected, projected)) + T @ T.T)


@dataclass(frozen=True)
class Process:
    """One output, with the mean ``level + k(u, U) @ weights`` and the prior ``scale^2 k``."""

    kernel: Kernel
    weights: Array  #: (n,)
    noise: Array  #: (n,), variances over scale^2
    nugget: float  #: the same for a new run
    level: float
    scale: float


class Processes:
    """m processes on the runs U.

    U may have more rows than a process has weights. Those are runs without a value, and each is
    believed to have the value predicted: it leaves the mean alone, and lowers the variance.
    """

    def __init__(self, features: Features, U: Array, processes: Sequence[Process]) -> None:
        self._features = features
        kernels = [process.kernel for process in processes]
        self._strength = np.array([kernel.strength for kernel in kernels])[:, None, None]
        self._metric = np.array([kernel.metric for kernel in kernels])
        self._additive = np.array([kernel.additive for kernel in kernels])
        self._level = np.array([process.level for process in processes])
        self._scale = np.array([process.scale for process in processes])
        self._weights = np.array([np.pad(p.weights, (0, len(U) - len(p.noise))) for p in processes])
        self._Z = features(U, self._strength)
        self._MZ = self._Z @ self._metric
        self._norms = np.sum(self._Z * self._MZ, axis=2)
        self._T = features.polynomials(U)[..., 1:].reshape(len(U), -1)
        self._whiten = np.array([_whitening(features, U, process) for process in processes])

    def predict(self, U: Array) -> tuple[Array, Array]:
        """The means and standard deviations, each (m, len(U))."""
        Z = self._features(U, self._strength)
        squares = np.sum(Z @ self._metric * Z, axis=2)[..., None] - 2 * Z @ self._MZ.mT
        T = self._features.polynomials(U)[..., 1:]
        weighted = T * self._additive[:, None, None]
        k = 1 / (1 + squares + self._norms[:, None])
        k += weighted.reshape(*k.shape[:2], -1) @ self._T.T
        prior = 1 + np.sum(weighted * T, axis=(2, 3))
        variance = np.maximum(prior - np.sum((k @ self._whiten.mT) ** 2, axis=2), 0) + JITTER / 100
        mean = self._level[:, None] + (k @ self._weights[..., None])[..., 0]
        return mean, self._scale[:, None] * np.sqrt(variance)

    def with_slopes(self, u: Array) -> tuple[Array, Array, Array, Array]:
        """At one run: the means and deviations (m,), and their slopes (m, p) in ordered inputs."""
        features, m = self._features, len(self._level)
        p = len(features.ordered)
        z = features(u[None], self._strength)
        offsets = z @ self._metric - self._MZ
        radial = 1 / (1 + np.sum(offsets * (z - self._Z), axis=2))
        polynomials = features.polynomials(u[None])[0]
        T, T_slopes = polynomials[:, 1:], 2 * polynomials[:, :-1] @ DERIVATIVES.T
        weighted = T * self._additive[:, None]
        k = radial + weighted.reshape(m, -1) @ self._T.T
        white = (self._whiten @ k[..., None]).mT
        variance = 1 + np.sum(weighted * T, axis=(1, 2)) - np.sum(white**2, axis=(1, 2))
        deviation = np.sqrt(np.maximum(variance, 0) + JITTER / 100)
        # The mean's slope is weights @ dk, and the variance's is dk(u, u) - 2 (K^-1 k) @ dk.
        factors = np.concatenate([self._weights[:, None], white @ self._whiten], axis=1)
        stretch = bend(u[features.ordered], self._strength * features.log_ratios)[1]
        slopes = -2 * ((factors * radial[:, None] ** 2) @ offsets)[..., :p] * stretch
        sums = (factors @ self._T).reshape(m, 2, *T.shape) * self._additive[:, None, None]
        slopes += np.sum(sums * T_slopes, axis=3)
        half_slope = np.sum(weighted * T_slopes, axis=2) - slopes[:, 1]
        return (
            self._level + np.sum(k * self._weights, axis=1),
            self._scale * deviation,
            slopes[:, 0],
            (self._scale / deviation)[:, None] * half_slope,
        )


def _whitening(features: Features, U: Array, process: Process) -> Array:
    """The inverse of the lower Cholesky factor of the runs' covariance."""
    K = process.kernel.matrix(features, U)
    noise = np.pad(process.noise, (0, len(U) - len(process.noise)), constant_values=process.nugget)
    factor = cholesky(K + np.diag(noise + JITTER * K.diagonal()), lower=True, check_finite=False)
    return np.asarray(lapack.dtrtri(factor, lower=True)[0])
