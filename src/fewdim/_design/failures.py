"""Where runs fail: a Gaussian process classifier, fitted by expectation propagation."""

from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import log_ndtr, ndtr

from fewdim._design.optimiser.features import DEGREE, Features
from fewdim._design.optimiser.process import Kernel, Process, Processes
from fewdim._design.runs import Runs
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Kernels that are tried: from a nearly flat boundary to small islands of failure.
SIZES = (0.5, 2.0, 6.0)
# Noise over the kernel's variance: from a sharp boundary to runs that fail by chance.
NUGGETS = (1e-5, 1.0)
# An input's logarithm is taken to span at least a factor of e, and at most a thousand.
SPANS = (1.0, 7.0)
SWEEPS = 25
# All the sites move at once, which converges if each goes only part of the way.
DAMPING = 0.6
# The classifier sees the latest runs, up to this many.
MAX_RUNS = 400


def success_chance(runs: Runs, domain: Domain, U: Array) -> Array:
    """The chance that a run at each row of U succeeds."""
    ended = np.flatnonzero(~runs.pending)[-MAX_RUNS:]
    if not runs.failed[ended].any():
        return np.ones(len(U))
    features = Features.of(domain)
    process = classify(features, runs.U[ended], runs.failed[ended])
    mean, deviation = Processes(features, runs.U[ended], [process]).predict(U)
    return np.asarray(ndtr(-mean[0] / np.hypot(deviation[0], np.sqrt(process.nugget))))


def classify(features: Features, U: Array, failed: Array) -> Process:
    """A process f, such that a run fails where f plus noise is positive.

    Of a few kernels, it takes the one that best predicts each run from the others.
    """
    D, signs = features(U[:1], 0.0).shape[1], np.where(failed, 1.0, -1.0)
    spans, fits = _spans(features, D), []
    for size, nugget in product(SIZES, NUGGETS):
        kernel = Kernel(size * spans, np.zeros((0, D)), 1.0, np.zeros(DEGREE))
        score, weights, noise = _propagate(kernel.matrix(features, U), signs, nugget)
        fits.append((score, Process(kernel, weights, noise, nugget, 0.0, 1.0)))
    return max(fits, key=lambda pair: pair[0])[1]


def _spans(features: Features, D: int) -> Array:
    """How much each feature is expected to matter, as a unit vector.

    A failure tells one bit, so the prior counts for much. Programs tend to fail where a product
    of powers, such as a speed or a stress, grows too large. So an input that spans two decades is
    a likelier cause than one that spans a factor of two.
    """
    spans = np.ones(D)
    for column, at in enumerate(features.ordered):
        item = features.domain.free[at]
        if item.low > 0 and item.high < np.inf:
            spans[column] = np.clip(np.log(item.high / item.low), *SPANS)
    return np.asarray(spans / np.linalg.norm(spans))


def _propagate(K: Array, signs: Array, nugget: float) -> tuple[float, Array, Array]:
    """The leave-one-out log likelihood, and the weights and noise of the equivalent regression.

    Each run's likelihood ``Phi(sign f / sqrt(nugget))`` is replaced by a normal site, chosen so
    that f there has the same mean and variance under both, given all the other sites.
    """
    precision, shift = np.ones(len(K)), signs.copy()
    for _ in range(SWEEPS):
        noise = 1 / precision
        inverse = cho_solve(cho_factor(K + np.diag(noise)), np.eye(len(K)))
        weights = inverse @ (shift * noise)
        # Left out, a run has this mean and variance.
        variance = np.maximum(1 / inverse.diagonal() - noise, nugget / 100)
        mean = shift * noise - weights / inverse.diagonal()
        total = np.sqrt(variance + nugget)
        z = signs * mean / total
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        curvature = np.clip(hazard * (z + hazard), 0, 1) / total**2
        new = np.maximum(curvature / (1 - variance * curvature), 1e-4)
        precision += DAMPING * (new - precision)
        shift += DAMPING * (new * mean + signs * hazard / total * (1 + variance * new) - shift)
    return float(log_ndtr(z).sum()), weights, noise
