"""From an estimate and the errors that it may have to its 90% range."""

import numpy as np
from scipy.stats import norm

from fewdim._math.arrays import Array

COLUMNS = ["estimate", "lower", "upper"]
COVERAGE = 0.9
# A sample is made of this many independent ones, whose disagreement shows the sampling's error.
REPLICATES = 8


def standard_error(replicates: Array) -> Array:
    """That of the mean over the last axis."""
    return np.asarray(replicates.std(axis=-1, ddof=1) / np.sqrt(replicates.shape[-1]))


def ranged(estimate: Array, shifts: Array, error: Array) -> Array:
    """(..., 3) from estimates (...), the drawn functions' shifts of them (..., draws), and the
    standard errors of sampling (...).
    """
    half = np.hypot(
        np.quantile(np.abs(shifts), COVERAGE, axis=-1), norm.ppf((1 + COVERAGE) / 2) * error
    )
    return np.stack([estimate, estimate - half, estimate + half], axis=-1)
