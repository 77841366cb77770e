"""Points where the model may be on the wrong side of a limit, in proportion to their probability.

In normal scores t, their density is ``phi(t) Phi(-|mean - limit| / sqrt(deviation^2 + band^2))``.
It may lie far out in a tail, so sequential Monte Carlo reaches it by narrowing the band in stages.
"""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, softmax

from fewdim._design.learning.surrogate import ErrorProcess
from fewdim._math.arrays import Array

# The process's standard deviation is multiplied by this, since its model was chosen on the runs.
CAUTION = 2.0
# The band ends at this share of the output's interquartile range, and narrows by this factor.
THINNEST, NARROWING = 0.03, 0.8
# The points are drawn again once their effective number is under this share.
EFFECTIVE_SHARE = 0.4
# The band narrows no further once it holds less probability than this. The limit may then be out of
# reach, and the points are the likely ones that come nearest to it.
LEAST_CHANCE = 1e-9
# The Metropolis moves in a stage, their first size, and the share of them that should be accepted.
MOVES, FIRST_STEP, ACCEPTANCE = 4, 0.6, 0.35
LARGEST_SCORE = 6.0


def near_limits(
    surrogate: ErrorProcess, U: Array, limits: Array, rng: np.random.Generator
) -> Array:
    """As many allowed points as U has, which follows the inputs' distributions.

    The limits are in the output's own units. Those in reach share the points equally.
    """
    found = [_near_limit(surrogate, U, limit, rng) for limit in surrogate.warp(limits)]
    parts = [points for points, in_reach in found if in_reach] or [points for points, _ in found]
    return np.vstack([points[k :: len(parts)] for k, points in enumerate(parts)])


def _near_limit(
    surrogate: ErrorProcess, U: Array, limit: float, rng: np.random.Generator
) -> tuple[Array, bool]:
    """The points for one standardised limit, and whether it is in reach."""
    domain, n = surrogate.model.domain, len(U)

    def in_cube(T: Array) -> Array:
        return domain.repair(ndtr(T.clip(-LARGEST_SCORE, LARGEST_SCORE)))

    def gaps_at(T: Array) -> Array:
        """(2, n): the mean less the limit, and the deviation."""
        belief = surrogate.predict(in_cube(T))
        return np.array([belief.mean - limit, CAUTION * np.sqrt(belief.variance)])

    def log_doubt(gaps: Array, band: float) -> Array:
        return np.asarray(log_ndtr(-abs(gaps[0]) / np.hypot(gaps[1], band)))

    T = ndtri(U).clip(-LARGEST_SCORE, LARGEST_SCORE)
    gaps = gaps_at(T)
    spread = np.ptp(np.quantile(gaps[0], [0.25, 0.75])) + np.median(gaps[1])
    band, thinnest = abs(gaps[0]).max() + spread, THINNEST * spread
    logs, log_chance, step = np.zeros(n), 0.0, FIRST_STEP
    while band > thinnest and log_chance > np.log(LEAST_CHANCE):
        weights = np.full(n, 1 / n)
        while band > thinnest and 1 / np.square(weights).sum() > EFFECTIVE_SHARE * n:
            band *= NARROWING
            gains = log_doubt(gaps, band) - logs
            weights = softmax(gains)
        log_chance += logsumexp(gains) - np.log(n)
        kept = np.searchsorted(weights.cumsum()[:-1], (np.arange(n) + rng.random()) / n)
        T, gaps = T[kept], gaps[:, kept]
        for _ in range(MOVES):
            # A Crank-Nicolson step keeps the normal density, so the doubt alone decides.
            trial = np.sqrt(1 - step**2) * T + step * rng.standard_normal(T.shape)
            trial_gaps = gaps_at(trial)
            moves = log_doubt(gaps, band) - log_doubt(trial_gaps, band) < rng.exponential(size=n)
            T[moves], gaps[:, moves] = trial[moves], trial_gaps[:, moves]
            step = min(step * np.exp(moves.mean() - ACCEPTANCE), 1)
        logs = log_doubt(gaps, band)
    return in_cube(T), bool(log_chance > np.log(LEAST_CHANCE))
