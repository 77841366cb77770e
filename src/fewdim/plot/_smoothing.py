"""The mean of a model's predictions at each value of its first indices."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import RBFInterpolator

from fewdim._math.arrays import Array
from fewdim.plot._rows import sampled

# The rows that a mean rests on. The time grows with their cube.
SMOOTHED_ROWS = 1200
# The spline's penalty for each row. It averages over about a third of a standard deviation where
# the rows are dense, and over more where they are sparse.
PENALTY = 6e-3


def smoother(Z: Array, F: Array) -> Callable[[Array], Array]:
    """A smoothing spline of F (n, m) on Z (n, 1 or 2), which stays within F's range."""
    rows, unit = sampled(len(Z), SMOOTHED_ROWS), np.where(Z.std(axis=0) > 0, Z.std(axis=0), 1)
    spline = RBFInterpolator(
        Z[rows] / unit, F[rows], smoothing=PENALTY * len(rows), kernel="multiquadric", epsilon=2
    )
    return lambda points: spline(points / unit).clip(F.min(axis=0), F.max(axis=0))
