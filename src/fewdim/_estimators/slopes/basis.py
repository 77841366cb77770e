"""The functions in which a fit's own bias is estimated: every linear one, and a few bends."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import activate

# Where the bends along a direction lie, as quantiles, and how round they are, in standard
# deviations of that direction.
KNOTS, SOFTNESS = (0.15, 0.5, 0.85), 0.3
# Each function that is more than linear needs this many rows beyond those that the linear take.
ROWS_PER_BEND = 8
MOST_BENDS = 60
# The bends' coefficients are held toward 0 as firmly as by this many rows, so that one which the
# rows barely see adds little variance.
BEND_PRIOR_ROWS = 0.05
# The linear coefficients are free. This only keeps the equations solvable.
JITTER = 1e-10


@dataclass(frozen=True)
class Basis:
    """``phi(x) = [1, s, unit(W s + b)]`` for standardised inputs s, with W of shape (K, d)."""

    W: Array
    b: Array

    @classmethod
    def along(cls, directions: Array, S: Array) -> Self:
        """Bends along as many of the first `directions` (k, d) as the rows S (n, d) can afford."""
        n, d = S.shape
        directions = directions[: min(max(n - d, 0) // ROWS_PER_BEND, MOST_BENDS) // len(KNOTS)]
        T = S @ directions.T
        size = np.where(T.std(axis=0) > 0, T.std(axis=0), np.inf)
        knots = np.quantile(T / size, KNOTS, axis=0).T
        return cls((directions / size[:, None]).repeat(len(KNOTS), axis=0), -knots.ravel())

    def penalties(self, n_rows: int) -> Array:
        """(p,) what is added to the diagonal of the mean of ``phi phi^T``."""
        K, d = self.W.shape
        return np.repeat([JITTER, BEND_PRIOR_ROWS / n_rows], [1 + d, K])

    def __call__(self, S: Array) -> tuple[Array, Array]:
        """The values (n, p), and the slope of each bend in its own argument (n, K)."""
        H, root = activate(S @ self.W.T + self.b, SOFTNESS**2)
        return np.hstack([np.ones((len(S), 1)), S, H]), H / root

    def mean_gradients(self, weights: Array, bend_slopes: Array) -> Array:
        """``sum_i weights_oij d phi(x_i) / d s_j``: shape (o, d, p), for weights (o, n, d)."""
        linear = weights.sum(axis=1)[:, :, None] * np.eye(weights.shape[2], 1 + weights.shape[2], 1)
        return np.concatenate([linear, (weights.mT @ bend_slopes) * self.W.T], axis=2)
