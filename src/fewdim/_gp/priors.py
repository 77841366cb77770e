"""The priors on every process's hyperparameters. They are heuristics, and all are weak.

Each gives minus its logarithm, up to a constant, and the gradient of that.
"""

from typing import Any, NamedTuple

import numpy as np

from fewdim._math.arrays import Array


class Normal(NamedTuple):
    centre: Any  #: a number, or one for each entry
    spread: float

    def __call__(self, x: Array | float) -> tuple[float, Array]:
        z = np.asarray(x - self.centre) / self.spread
        return float(np.vdot(z, z)) / 2, z / self.spread

    @property
    def precision(self) -> float:
        return self.spread**-2


# A search's process.

#: The logarithm of the metric's size: a few turns across the space.
LOG_METRIC_SIZE = Normal(np.log(3), 1.5)
#: The output's warp. One of 3 is the logarithm of a twentyfold range.
OUTPUT_WARP = Normal(0, 3)
#: The logarithm of the additive part's variance, which is below the radial part's.
LOG_ADDITIVE = Normal(-2, 4)
#: The tails of each log inverse length fall off as Student's t with two degrees of freedom.
TAIL_POWER = 1.5
#: A direction costs this share of what Schwarz's criterion would charge for its D numbers.
DIRECTION_COST = 0.5
#: The logarithms of the variances that a cheap model explains, over the radial part's: by the same
#: output, by its square, and by each other output.
LOG_TRUST = Normal(np.array([3.0, -2.0, -3.0]), 3)

# Random features.

#: The standard deviation of a block's z around which its scales lie.
TYPICAL_SPREAD = 0.7
#: Each logarithm, less its typical value. This only keeps idle ones from drifting.
LOG_FEATURE_SCALE = Normal(0, 0.03**-0.5)

# A subspace under a link of infinitely many units.

#: Each entry of its basis, for standardised inputs.
BASIS_ENTRY = Normal(0, 1)


def direction_prior(B: Array) -> tuple[float, Array]:
    """That of sets of directions B (..., rank, D), in units of the diagonal's inverse lengths.

    Each set costs ``D log det(I + B B^T / D) / 2``: what is left when a normal prior's own scales
    are maximised away. So a weak direction is pulled to 0, and a strong one not.
    """
    rank, D = B.shape[-2:]
    C = np.eye(rank) + B @ B.mT / D
    value = DIRECTION_COST * D / 2 * np.linalg.slogdet(C)[1].sum()
    return value, DIRECTION_COST * np.linalg.solve(C, B)


def metric_prior(inverse_lengths: Array, A: Array) -> tuple[float, Array, Array]:
    """That of the metric ``diag(l^2) + A^T A``, with its gradients in log l and in A.

    Each log l has a heavy-tailed prior about their mean, so that a few may stand far out. The
    directions ``B = A / l`` have their `direction_prior`.
    """
    logs, B, D = np.log(inverse_lengths), A / inverse_lengths, len(inverse_lengths)
    offsets = logs - logs.sum() / D
    by_logs = 2 * TAIL_POWER * offsets / (1 + offsets**2)
    of_directions, by_B = direction_prior(B)
    square = inverse_lengths @ inverse_lengths + np.vdot(A, A)
    value, by_log_size = LOG_METRIC_SIZE(np.log(square) / 2)
    value += TAIL_POWER * np.log1p(offsets**2).sum()
    value += of_directions
    pull = by_log_size / square
    by_logs += pull * inverse_lengths**2 - by_logs.sum() / D - (by_B * B).sum(axis=0)
    return value, by_logs, by_B / inverse_lengths + pull * A
