"""Where runs fail: a process f, such that a run fails where f plus noise is positive."""

from itertools import product

import numpy as np

from fewdim._design.optimiser.processes import (
    DEGREE,
    RADIAL,
    RANK,
    Features,
    OutputProcess,
    Processes,
)
from fewdim._design.policy import History
from fewdim._gp.classification import expectation_propagation
from fewdim._math.arrays import Array
from fewdim._model.surrogate import chance_within
from fewdim._space.domain import Domain

# Metrics that are tried: from a nearly flat boundary to small islands of failure.
SIZES = (0.5, 2.0, 6.0)
# Noise over the kernel's variance: from a sharp boundary to runs that fail by chance.
NUGGETS = (1e-5, 1.0)
# An input's logarithm is taken to span at least a factor of e, and at most a thousand.
SPANS = (1.0, 7.0)
# The classifier sees the latest runs, up to this many.
MAX_RUNS = 400


def success_chance(runs: History, domain: Domain, U: Array) -> Array:
    """The chance that a run at each row of U succeeds."""
    ended = runs[np.flatnonzero(~runs.pending)[-MAX_RUNS:]]
    if not ended.failed.any():
        return np.ones(len(U))
    features = Features.of(domain, ended.U)
    processes = Processes(features, ended.U, [classify(features, ended.U, ended.failed)])
    return chance_within(processes, U, np.array([-np.inf]), np.zeros(1))[:, 0]


def classify(features: Features, U: Array, failed: Array) -> OutputProcess:
    """Of a few processes, the one that best predicts each run from the others."""
    Z, signs = features(U, 1.0)[0], np.where(failed, 1.0, -1.0)
    spans, fits = _spans(features, Z.shape[1]), []
    for size, nugget in product(SIZES, NUGGETS):
        P = size * spans * np.eye(len(spans) + RANK, len(spans))
        points = {RADIAL.part: Z @ P.T}
        values, noise, score = expectation_propagation(RADIAL(points, points), signs, nugget)
        fits.append((score, OutputProcess(P, 1.0, np.zeros(DEGREE), values, noise, nugget)))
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
