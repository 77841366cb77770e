"""The evidence for the blocks of random features, and its derivatives in their scales.

With the features P (n, M + d + 1), standard normal output weights and the noise s, each column of Y
is normal with the covariance ``P P^T + s^2 I``. Each row of P and Y is multiplied by the root of
its weight.
"""

from dataclasses import dataclass

import numpy as np

from fewdim._gp.evidence import Evidence, newton
from fewdim._gp.priors import LOG_FEATURE_SCALE, TYPICAL_SPREAD
from fewdim._math.arrays import Array
from fewdim._solvers.random_features.blocks import Blocks, Features
from fewdim._solvers.stopping import check_stop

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
        K = P @ P.T
        self.evidence = Evidence(K, self.noise + JITTER * K.trace() / n, rows.Y)
        spreads = [np.full(len(J), TYPICAL_SPREAD / len(J) ** 0.5) for J in blocks.inputs]
        offset = blocks.flat
        offset[: len(blocks.scales)] -= np.log(np.concatenate([[], *spreads]))
        prior, self._by_prior = LOG_FEATURE_SCALE(offset)
        self.value = self.evidence.value + prior

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient, and the information."""
        features, P, A = self.features, self.P, self.evidence.weights
        M, scales = len(features.directions), np.exp(self.blocks.scales)
        directions, offsets = features.directions * scales, features.offsets * scales
        X, members = np.c_[self.rows.X, np.ones(len(P))], features.shares > 0
        slopes = self._gains * self._inverse_squares  # dP / dz

        def in_scales(moments: Array) -> Array:
            """(M, p): each feature's sum of ``u dz / dlog(scale)``, given its sums ``u^T X``."""
            return np.asarray(moments[:, features.columns] * directions - moments[:, -1:] * offsets)

        G = 2 * self.evidence.by_covariance()
        dP = G @ P
        in_amplitudes = np.einsum("ik,ik->k", dP, P)
        in_noise = self.noise * G.trace()
        parts = in_scales((dP[:, :M] * slopes).T @ X).sum(axis=0), in_amplitudes[:M] @ members
        gradient = np.concatenate([*parts, in_amplitudes[M:-1], [in_noise]])

        def changes(a: Array) -> Array:
            """``dK a = dP w + P dP^T a``, where ``w = P^T a``, for each of the logarithms."""
            w = a @ P
            own = w[:M, None]
            moved = X[:, features.columns] * (slopes @ (own * directions))
            moved -= slopes @ (own * offsets)
            columns = [
                moved + P[:, :M] @ in_scales(slopes.T @ (a[:, None] * X)),
                P[:, :M] @ (2 * own * members),
                P[:, M:-1] * (2 * w[M:-1]),
                2 * self.noise * a[:, None],
            ]
            return np.concatenate(columns, axis=1)

        information = self.evidence.information(np.array([changes(a) for a in A.T]))
        prior = LOG_FEATURE_SCALE.precision * np.eye(len(gradient))
        return gradient + self._by_prior, information + prior

    def moved(self, step: Array) -> "Likelihood":
        check_stop()
        flat = np.clip(self.blocks.flat + step, LEAST, GREATEST)
        return Likelihood(self.blocks.with_flat(flat), self.features, self.rows)


def most_probable(
    blocks: Blocks, features: Features, rows: WeightedRows, trials: int
) -> Likelihood:
    first = Likelihood(blocks, features, rows)
    return newton(first, trials, TOLERANCE * rows.Y.size, damping=1.0, longest=LONGEST_STEP)
