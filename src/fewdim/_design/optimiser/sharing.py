"""The processes of several outputs, fitted together so that each learns the others' directions.

Output j has the directions ``A_j = R_j V``. The rows of V are common, so every output's runs move
them, and there are enough of them for outputs that have nothing in common. The prior charges for
the directions of all outputs at once, so one that they share is paid for once.
"""

from collections.abc import Sequence

import numpy as np

from fewdim._design.optimiser.fitting import DIAGONAL_SHARE, Fitting
from fewdim._design.optimiser.processes import OutputProcess
from fewdim._gp import priors
from fewdim._gp.evidence import quasi_newton
from fewdim._math.arrays import Array

# A change of this size in V or R matters about as much as one of a unit in the others.
UNIT = 0.3


def fit_together(fittings: Sequence[Fitting], evaluations: int) -> list[OutputProcess]:
    """Every output starts from the leading directions of all their own starts."""
    density = SharedDensity(fittings)
    own, rank, D = density.own, density.rank, density.D
    starts = [fitting.start[own:].reshape(rank, D) for fitting in fittings]
    pooled = np.vstack([A / (np.linalg.norm(A, 2) or 1) for A in starts])
    _, sizes, V = np.linalg.svd(pooled, full_matrices=False)
    V *= (1 - DIAGONAL_SHARE) * np.exp(priors.LOG_METRIC_SIZE.centre)
    V *= np.sqrt(sizes / (sizes[0] or 1))[:, None]
    mixing = np.tile(np.eye(rank, len(V)).ravel(), len(fittings))
    free = np.r_[mixing, V.ravel()]
    start = np.concatenate([*(f.start[:own] for f in fittings), free])
    bounds = np.vstack([*(f.bounds[:own] for f in fittings), [(-np.inf, np.inf)] * len(free)])
    units = np.concatenate([*(f.units[:own] for f in fittings), np.full(len(free), UNIT)])
    thetas = density.thetas(quasi_newton(density, start, bounds, evaluations, units))
    return [f.density.solve(theta).process for f, theta in zip(fittings, thetas, strict=True)]


class SharedDensity:
    """Minus the log posterior of x: each output's hyperparameters but A, then each R, then V."""

    def __init__(self, fittings: Sequence[Fitting]) -> None:
        self._densities, first = [fitting.density for fitting in fittings], fittings[0]
        self.rank, self.D = first.density.rank, first.density.D
        self.own = len(first.start) - self.rank * self.D

    def thetas(self, x: Array) -> Array:
        """A row for each output, as its own density takes it."""
        own, R, V = self._parts(x)
        return np.hstack([own, (R @ V).reshape(len(own), -1)])

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The value and its gradient."""
        own, R, V = self._parts(x)
        found = [density(t) for density, t in zip(self._densities, self.thetas(x), strict=True)]
        by_own, by_A = np.hsplit(np.array([gradient for _, gradient in found]), [self.own])
        lengths = np.exp(-own[:, None, -self.D :])
        B = R @ V * lengths
        joint, by_joint = priors.direction_prior(B.reshape(-1, self.D))
        apart, by_apart = priors.direction_prior(B)
        by_B = by_joint.reshape(B.shape) - by_apart
        by_own[:, -self.D :] -= (by_B * B).sum(axis=1)
        by_A = by_A.reshape(B.shape) + by_B * lengths
        gradient = np.r_[by_own.ravel(), (by_A @ V.T).ravel(), (R.mT @ by_A).sum(axis=0).ravel()]
        return sum(value for value, _ in found) + joint - apart, gradient

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        """Of shapes (k, own), (k, rank, rows) and (rows, D)."""
        k = len(self._densities)
        rows = min(k * self.rank, self.D)
        own, R, V = np.split(x, [k * self.own, len(x) - rows * self.D])
        return own.reshape(k, -1), R.reshape(k, -1, rows), V.reshape(rows, -1)
