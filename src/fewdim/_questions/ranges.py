"""From an estimate and the errors that it may have to its 90% range."""

import numpy as np
from scipy.stats import t

from fewdim._math.arrays import Array

COLUMNS = ["estimate", "lower", "upper"]
COVERAGE = 0.9
# A sample is made of this many independent ones, whose disagreement shows the sampling's error.
REPLICATES = 8
# The drawn functions' spread counts this much in an answer that pools many predictions: a mean, a
# quantile or a likelihood. A real model's errors are more alike than theirs, so they cancel less.
POOLED_WIDTH = 2.0


def standard_error(replicates: Array) -> Array:
    """That of the mean over the last axis."""
    return np.asarray(replicates.std(axis=-1, ddof=1) / np.sqrt(replicates.shape[-1]))


def ranged(estimate: Array, shifts: Array, error: Array, width: float = 1.0) -> Array:
    """(..., 3) from estimates (...), the drawn functions' shifts of them (..., draws), and the
    standard errors of sampling (...). The shifts' spread counts `width` times.

    A drawn function has more variance than the fit, so the shifts lean to one side. The truth leans
    as far if the model's error is detail that it missed, and not at all if it is noise. So the
    range stretches over both.
    """
    lean = shifts.mean(axis=-1)
    spread = np.quantile(np.abs(shifts - lean[..., None]), COVERAGE, axis=-1)
    half = np.hypot(width * spread, t.ppf((1 + COVERAGE) / 2, REPLICATES - 1) * error)
    ends = estimate + np.minimum(lean, 0) - half, estimate + np.maximum(lean, 0) + half
    return np.stack([estimate, *ends], axis=-1)
