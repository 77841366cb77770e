"""How probable a Gaussian process's hyperparameters are, given one output's values."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fewdim._design.optimiser.features import DEGREE, Features, bend
from fewdim._design.optimiser.process import JITTER, Kernel, Process
from fewdim._math.arrays import Array, squared_distances

# The most directions that a metric learns. The diagonal serves for any others.
RANK = 4
# A direction costs this share of what Schwarz's criterion would charge for its D numbers.
DIRECTION_COST = 0.5
# Log-normal prior on the metric's size: a few bends across the space.
TYPICAL_SIZE, SIZE_SPREAD = 3.0, 1.5
# Normal prior on the output's bend. A bend of 3 is the logarithm of a twentyfold range.
BEND_SPREAD = 3.0
# Normal prior on the log of the additive part's variance: wide, and below the radial part's.
TYPICAL_LOG_ADDITIVE, ADDITIVE_SPREAD = -2.0, 4.0
# The tails of the prior on each log l fall off as Student's t with two degrees of freedom.
POWER = 1.5
# The step of the differences for the two bends.
STEP = 1e-5


class Scalars(NamedTuple):
    """The hyperparameters besides the metric."""

    log_nugget: float
    log_blur: float
    output_bend: float
    strength: float  #: how far the inputs are bent towards their logarithms
    log_additive: float  #: of the variance of the inputs' linear effects
    log_decay: float  #: of the factor on that variance for each higher degree


class Evidence:
    """Minus the log posterior of the hyperparameters, for outputs z in [0, 1] at the runs U.

    ``t = bend(z)`` is normal with a constant mean and the covariance ``s^2 K``, where
    ``K = k(U, U) + diag(nugget + blur (t - t_focus)^2)``. The blur lets the process miss the runs
    that are far above the best, or far from a limit, rather than spend itself on them. With the
    mean and s at their best, the value is ``n log s + log det(K) / 2 - sum(log dt/dz)``, plus the
    priors. theta holds the `Scalars`, then log l, and then the rows of A.
    """

    def __init__(self, features: Features, U: Array, z: Array, focus: float) -> None:
        self.features, self.U, self.z = features, U, np.r_[z, focus]
        self.plain = features(U, 0.0)
        self.bends = bool(features.log_ratios.any())
        self.D = self.plain.shape[1]
        self.rank = min(RANK, self.D)
        T = features.polynomials(U)[..., 1:].transpose(2, 0, 1)
        self.grams = (T @ T.mT).reshape(DEGREE, -1)

    def unpack(self, theta: Array) -> tuple[Scalars, Kernel]:
        count = len(Scalars._fields)
        scalars = Scalars(*theta[:count])
        lengths, directions = theta[count : count + self.D], theta[count + self.D :]
        additive = np.exp(scalars.log_additive + scalars.log_decay * np.arange(DEGREE)) / self.D
        kernel = Kernel(np.exp(lengths), directions.reshape(-1, self.D), scalars.strength, additive)
        return scalars, kernel

    def solve(self, theta: Array) -> tuple[float, Process, Array, Array, Array]:
        """The likelihood's part of the value, the process, and K's factor, radial part and Z."""
        scalars, kernel = self.unpack(theta)
        n = len(self.U)
        Z = self.features(self.U, kernel.strength) if self.bends else self.plain
        projected = np.hstack([Z * kernel.inverse_lengths, Z @ kernel.directions.T])
        radial = 1 / (1 + squared_distances(projected, projected))
        K = radial + (kernel.additive @ self.grams).reshape(n, n)
        t, slopes = bend(self.z, scalars.output_bend)
        nugget = np.exp(scalars.log_nugget)
        noise = nugget + np.exp(scalars.log_blur) * (t[:-1] - t[-1]) ** 2
        K.flat[:: n + 1] += noise + JITTER * K.diagonal()
        factor, info = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        if info:
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        solved = lapack.dpotrs(factor, np.column_stack([t[:-1], np.ones(n)]), lower=True)[0]
        level = solved[:, 0].sum() / solved[:, 1].sum()
        weights = solved[:, 0] - level * solved[:, 1]
        scale = np.sqrt(max(weights @ (t[:-1] - level) / n, JITTER**2))
        value = n * np.log(scale) + np.log(factor.diagonal()).sum() - np.log(slopes[:-1]).sum()
        return value, Process(kernel, weights, noise, nugget, level, scale), factor, radial, Z

    def __call__(self, theta: Array) -> tuple[float, Array]:
        """The value and its gradient, through ``G = dvalue/dK = (K^-1 - w w^T / s^2) / 2``."""
        scalars = Scalars(*theta[: len(Scalars._fields)])
        try:
            value, process, factor, radial, Z = self.solve(theta)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros_like(theta)
        kernel, w = process.kernel, process.weights / process.scale
        G = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        G = G + G.T
        G.flat[:: len(G) + 1] /= 2
        G = (G - np.outer(w, w)) / 2
        H = G * radial**2
        pulls = H @ Z - H.sum(axis=1)[:, None] * Z
        by_metric = 2 * Z.T @ pulls
        by_strength = 0.0
        if self.bends:
            moved = (self.features(self.U, kernel.strength + STEP) - Z) / STEP
            by_strength = 4 * np.sum(pulls @ kernel.metric * moved)
        t, slopes = bend(self.z, scalars.output_bend + STEP * np.array([[0], [1], [-1]]))
        gaps, change = t[0, :-1] - t[0, -1], (t[1] - t[2]) / (2 * STEP)
        blurred = np.exp(scalars.log_blur) * G.diagonal() * gaps
        by_bend = w @ change[:-1] / process.scale + 2 * blurred @ (change[:-1] - change[-1])
        by_bend -= np.log(slopes[1, :-1] / slopes[2, :-1]).sum() / (2 * STEP)
        by_degree = kernel.additive * (self.grams @ G.ravel())
        penalty, by_log_lengths, by_directions = _metric_prior(kernel)
        extra = (scalars.log_additive - TYPICAL_LOG_ADDITIVE) / ADDITIVE_SPREAD
        by_scalars = Scalars(
            log_nugget=process.nugget * np.trace(G),
            log_blur=blurred @ gaps,
            output_bend=by_bend + scalars.output_bend / BEND_SPREAD**2,
            strength=by_strength,
            log_additive=by_degree.sum() + extra / ADDITIVE_SPREAD,
            log_decay=by_degree @ np.arange(DEGREE),
        )
        by_log_lengths += 2 * kernel.inverse_lengths**2 * by_metric.diagonal()
        by_directions += 2 * kernel.directions @ by_metric
        value += penalty + ((scalars.output_bend / BEND_SPREAD) ** 2 + extra**2) / 2
        return value, np.concatenate([by_scalars, by_log_lengths, by_directions.ravel()])


def _metric_prior(kernel: Kernel) -> tuple[float, Array, Array]:
    """Minus the log prior of the metric, and its gradients in log l and in A.

    Each log l has a heavy-tailed prior about their mean, so that a few may stand far out. With
    ``B = A / l``, the directions cost ``D log det(I + B B^T / D) / 2``: what is left when a normal
    prior's own scales are maximised away. So a weak direction is pulled to 0, and a strong one not.
    """
    lengths, A = kernel.inverse_lengths, kernel.directions
    offsets = np.log(lengths) - np.log(lengths).mean()
    value = POWER * np.log1p(offsets**2).sum()
    by_log_lengths = 2 * POWER * offsets / (1 + offsets**2)
    by_log_lengths -= by_log_lengths.mean()
    B, D = A / lengths, len(lengths)
    C = np.eye(len(A)) + B @ B.T / D
    by_B = DIRECTION_COST * np.linalg.solve(C, B)
    value += DIRECTION_COST * D / 2 * np.linalg.slogdet(C)[1]
    square = lengths @ lengths + np.sum(A**2)
    excess = (np.log(square) / 2 - np.log(TYPICAL_SIZE)) / SIZE_SPREAD
    pull = excess / SIZE_SPREAD / square
    by_log_lengths += pull * lengths**2 - np.sum(by_B * B, axis=0)
    return value + excess**2 / 2, by_log_lengths, by_B / lengths + pull * A
