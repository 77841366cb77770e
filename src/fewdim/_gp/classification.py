"""A Gaussian process classifier with a probit link, fitted by expectation propagation."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from fewdim._gp.process import Covariance
from fewdim._math.arrays import Array

# All the sites move at once, which converges in these sweeps if each goes only part of the way.
SWEEPS, DAMPING = 25, 0.6
# A site that says nothing still has this precision, so that its noise is finite.
LEAST_PRECISION = 1e-4


class Sites(NamedTuple):
    """The regression that stands for the labels: a value and a noise variance for each."""

    values: Array
    noise: Array
    score: float  #: the leave-one-out log likelihood of the labels


def expectation_propagation(K: Array, signs: Array, nugget: float) -> Sites:
    """For a process f with the covariance K, whose sign with noise of variance `nugget` is seen.

    Each label's likelihood ``Phi(sign f / sqrt(nugget))`` is replaced by a normal site, chosen so
    that f there has the same mean and variance under both, given all the other sites.
    """
    precision, shift = np.ones(len(K)), signs.copy()
    for _ in range(SWEEPS):
        values, noise = shift / precision, 1 / precision
        covariance = Covariance(K, noise)
        errors, variance = covariance.leave_one_out(covariance.solve(values))
        mean, variance = values - errors, np.maximum(variance - noise, nugget / 100)
        total = np.sqrt(variance + nugget)
        z = signs * mean / total
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        curvature = np.clip(hazard * (z + hazard), 0, 1) / total**2
        new = np.maximum(curvature / (1 - variance * curvature), LEAST_PRECISION)
        precision += DAMPING * (new - precision)
        shift += DAMPING * (new * mean + signs * hazard / total * (1 + variance * new) - shift)
    return Sites(values, noise, float(log_ndtr(z).sum()))
