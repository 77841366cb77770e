"""The marginal likelihood of a wide layer, and Newton's method on it.

With the features P (n, M + d + 1), standard normal output weights and the noise s, each of the m
columns of Y is normal with covariance ``K = P P^T + s^2 I``. Minus the log likelihood is

    tr(Y^T K^-1 Y) / 2 + m log det(K) / 2.

With ``A = K^-1 Y``, its derivative in P is ``m K^-1 P - A A^T P``. Its curvature is taken as the
average information, ``sum over A's columns a of (dK_i a)^T K^-1 (dK_j a) / 2``, which needs no
product of n by n matrices (Gilmour, Thompson and Cullis, 1995). Each row of P and Y is multiplied
by the root of its weight.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._solvers.random_features.blocks import Blocks, Features
from fewdim._solvers.stopping import check_stop

# A block's scales have a prior around the value at which its z has this standard deviation.
TYPICAL_SPREAD = 0.7
# The precision of the normal prior on every logarithm. It only keeps idle ones from drifting.
PRIOR_PRECISION = 0.03
# The logarithms stay between these. Less noise than the first would take many steps to reach, and
# soon be lost in round-off.
LEAST, GREATEST = -8.0, 6.0
# Keeps K definite, as a share of its mean diagonal.
JITTER = 1e-13
# A step changes a logarithm by about this at most, since the curvature holds only nearby.
LONGEST_STEP = 1.5
# Newton's method ends once a step gains less than this for each value of Y. That is as much as
# lowering the error by 2% would gain.
TOLERANCE = 0.01
FIRST_DAMPING, DAMPING_UP, DAMPING_DOWN = 1.0, 5.0, 3.0


@dataclass(frozen=True)
class WeightedRows:
    """X (n, d); Y (n, m), already times `root`; and the roots (n, 1) of weights whose mean is 1."""

    X: Array
    Y: Array
    root: Array


class Likelihood:
    """Minus the log posterior of `blocks`, and its derivatives in ``blocks.flat``."""

    def __init__(self, blocks: Blocks, features: Features, rows: WeightedRows) -> None:
        self.blocks, self.features, self.rows = blocks, features, rows
        (n, d), M = rows.X.shape, len(features.shifts)
        W, b = features.first_layer(blocks, d)
        z = rows.X @ W.T
        z += b
        squares = z * z
        squares += 1
        self._inverse_squares = np.reciprocal(squares, out=squares)
        self._gains = np.sqrt(self._inverse_squares)
        self._gains *= features.amplitudes(blocks)
        self._gains *= rows.root
        self.P = P = np.empty((n, M + d + 1))
        np.multiply(z, self._gains, out=P[:, :M])
        P[:, M:-1], P[:, -1:] = rows.root * rows.X * np.exp(blocks.linear_and_noise[:-1]), rows.root

        self.noise = float(np.exp(2 * blocks.linear_and_noise[-1]))
        K = P @ P.T  # numpy's products and factors release the GIL, and scipy's do not
        K.flat[:: n + 1] += self.noise + JITTER * K.trace() / n
        self.value = np.inf
        with suppress(np.linalg.LinAlgError):
            self._factor = np.linalg.cholesky(K)
            self.A = lapack.dpotrs(self._factor, rows.Y, lower=1)[0]
            spreads = [np.full(len(J), TYPICAL_SPREAD / len(J) ** 0.5) for J in blocks.inputs]
            self._offset = blocks.flat
            self._offset[: len(blocks.scales)] -= np.log(np.concatenate([[], *spreads]))
            fit = np.vdot(rows.Y, self.A) + PRIOR_PRECISION * self._offset @ self._offset
            self.value = float(fit / 2 + rows.Y.shape[1] * np.log(self._factor.diagonal()).sum())

    @cached_property
    def whitener(self) -> Array:
        """The triangular L with ``K^-1 = L^T L``."""
        return np.asarray(lapack.dtrtri(self._factor, lower=1)[0])

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient, and the average information."""
        features, P, A, L = self.features, self.P, self.A, self.whitener
        (M, _), m, scales = features.directions.shape, A.shape[1], np.exp(self.blocks.scales)
        directions, offsets = features.directions * scales, features.offsets * scales
        X, members = np.c_[self.rows.X, np.ones(len(P))], features.shares > 0
        slopes, inverse = self._gains * self._inverse_squares, L.T @ L  # dP / dz

        def in_scales(moments: Array) -> Array:
            """(M, p): each feature's sum of ``u dz / dlog(scale)``, given its sums ``u^T X``."""
            return np.asarray(moments[:, features.columns] * directions - moments[:, -1:] * offsets)

        weights = P.T @ A
        dP = (m * inverse - A @ A.T) @ P
        in_amplitudes = np.einsum("ik,ik->k", dP, P)
        in_noise = self.noise * (m * inverse.trace() - np.vdot(A, A))
        parts = in_scales((dP[:, :M] * slopes).T @ X).sum(axis=0), in_amplitudes[:M] @ members
        gradient = np.concatenate([*parts, in_amplitudes[M:-1], [in_noise]])

        information = PRIOR_PRECISION * np.eye(len(gradient))
        for a, w in zip(A.T, weights.T, strict=True):
            # dK a = dP w + P dP^T a, for each of the logarithms.
            own = w[:M, None]
            moved = X[:, features.columns] * (slopes @ (own * directions))
            changes = [
                moved
                - slopes @ (own * offsets)
                + P[:, :M] @ in_scales(slopes.T @ (a[:, None] * X)),
                P[:, :M] @ (2 * own * members),
                P[:, M:-1] * (2 * w[M:-1]),
                2 * self.noise * a[:, None],
            ]
            whitened = L @ np.concatenate(changes, axis=1)
            information += whitened.T @ whitened / 2
        return gradient + PRIOR_PRECISION * self._offset, information


def maximize(blocks: Blocks, features: Features, rows: WeightedRows, trials: int) -> Likelihood:
    """Raise the likelihood by damped Newton steps, with at most `trials` evaluations."""
    point, damping, derivatives = Likelihood(blocks, features, rows), FIRST_DAMPING, None
    for _ in range(trials if np.isfinite(point.value) else 0):
        check_stop()
        gradient, information = derivatives = derivatives or point.derivatives()
        system = information + np.diag(damping + np.abs(gradient) / LONGEST_STEP)
        flat = np.clip(point.blocks.flat - np.linalg.solve(system, gradient), LEAST, GREATEST)
        trial = Likelihood(blocks.with_flat(flat), features, rows)
        if not trial.value < point.value:
            damping = DAMPING_UP * damping + FIRST_DAMPING
            continue
        if point.value - trial.value < TOLERANCE * rows.Y.size:
            return trial
        point, damping, derivatives = trial, damping / DAMPING_DOWN, None
    return point
