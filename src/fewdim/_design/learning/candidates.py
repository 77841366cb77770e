"""Points from which runs are chosen: at the edges of the space, in its middle, or along a limit."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from fewdim._design.learning.model import CubeModel
from fewdim._design.learning.surrogate import ErrorProcess
from fewdim._design.policy import History
from fewdim._math.arrays import Array
from fewdim._sampling.particles import Particles
from fewdim._space.domain import Domain

# No input is pushed past this normal score. For a range, that is 0.1% of it from its end.
EDGE = 3.0
# The factors by which a point moves away from the subspace. The last takes it to a corner.
PUSHES = (1, 1.5, 2.5, 5, 20)
# The share of the variance that the error of a point may reach as it is moved out.
TRUSTED = 0.4
# The steps that restore a pushed point's indices, their damping, and the least share of its inputs
# that a step takes to be free to move.
STEPS, DAMPING, LEAST_FREE = 12, 0.7, 0.2
# The normal scores at which coordinates are tabulated, to carry them back to the cube.
SCORES = np.linspace(-6, 6, 193)

# A local design multiplies distances from the middle by this. Less would lose the slope in noise.
SHRINK = 0.45
# A run counts as close if it is as near the middle as this share of the shrunken points are.
CLOSE_SHARE = 0.95
# The close runs that show how much the output varies there.
FEWEST_TO_JUDGE = 8
# Close runs were made on purpose if there are this many times as many as chance would give.
EXCESS = 2

# Near a limit, the process's deviation is multiplied by this, as its model was chosen on the runs.
INFLATION = 2.0
# The band around a limit ends at this share of the output's interquartile range.
THINNEST = 0.03
# It narrows no further once it holds less probability than this. The limit may then be out of
# reach, and the points are the likely ones that come nearest to it.
LEAST_CHANCE = 1e-9
# The Metropolis moves each time that it narrows.
SWEEPS = 4


def reach(model: CubeModel) -> float:
    """The greatest factor by which a point may be moved out.

    A factor p multiplies the squared error that wrong directions cause by p^2. Once that rivals the
    output's variance, the run misleads the next fit.
    """
    return float(max(np.sqrt(TRUSTED / max(model.error, TRUSTED / PUSHES[-1] ** 2)), 1))


def widened(domain: Domain, U: Array, factor: Array | float) -> Array:
    """U with its ordered inputs' normal scores times `factor`, up to the edge. It needs repair."""
    scores = ndtri(U.clip(ndtr(SCORES[0]), ndtr(SCORES[-1])))
    edge = np.maximum(abs(scores), EDGE)
    return np.where(domain.unordered, U, ndtr(np.clip(scores * factor, -edge, edge)))


def pushed(model: CubeModel, U: Array, rng: np.random.Generator) -> Array:
    """Points with about U's indices that lie further from the subspace. They need repair.

    With Q an orthonormal basis of the subspace, x becomes ``clip(p (x - Q Q^T x) + Q c)`` for a
    random push p, and c is found so that ``Q^T x`` stays as it was.
    """
    ordered, numeric = ~model.domain.unordered, model.numeric
    k = int(ordered.sum())
    if model.rank >= k:
        return U

    def standardised(U: Array) -> Array:
        return np.asarray((model.coordinates(U) - numeric.mean) / numeric.scale)[:, :k]

    table = standardised(np.tile(ndtr(SCORES)[:, None], len(ordered)))
    X, Q = standardised(U), np.linalg.qr(numeric.loadings[:, :k].T)[0]
    low, high = table[np.searchsorted(SCORES, [-EDGE, EDGE])]
    low, high, indices = np.minimum(low, X), np.maximum(high, X), X @ Q
    away, c = (
        rng.choice(PUSHES, (len(X), 1)).clip(max=reach(model)) * (X - indices @ Q.T),
        indices.copy(),
    )
    for _ in range(STEPS):
        X = np.clip(away + c @ Q.T, low, high)
        free = ((low < X) & (high > X)).mean(axis=1, keepdims=True)
        c += DAMPING * (indices - X @ Q) / np.maximum(free, LEAST_FREE)
    U = U.copy()
    scores = [np.interp(x, column, SCORES) for x, column in zip(X.T, table.T, strict=True)]
    U[:, ordered] = ndtr(np.transpose(scores))
    return U


class LocalDesign(NamedTuple):
    """Runs near the middle, for an output whose directions do not show across all of the space.

    A link that turns back on itself has no trend, so a fit has nothing to start from. Over a
    smaller region it is nearly straight, and a few runs for each input give its slope.
    """

    points: Array  #: near the middle, and allowed
    made: int  #: the runs that are close already
    #: False if the output's spread shrinks as fast as the distances do, as a product's does. A
    #: closer look then shows nothing new.
    helps: bool
    was_needed: bool  #: it helps, and close runs were made on purpose


def local_design(domain: Domain, runs: History, U: Array) -> LocalDesign:
    """From points U of the whole space, which are moved towards their mean."""
    middle, ordered = U.mean(axis=0), ~domain.unordered
    near = domain.repair(np.where(ordered, middle + SHRINK * (U - middle), U))

    def distances(U: Array) -> Array:
        return np.asarray(np.linalg.norm((U - middle)[:, ordered], axis=1))

    radius = np.quantile(distances(near), CLOSE_SHARE)
    close, known = distances(runs.U) <= radius, runs.done
    inner, outer = runs.Y[known & close, 0], runs.Y[known & ~close, 0]
    helps = bool(unit := np.ptp(outer) if len(outer) else 0)
    if helps and len(inner) >= FEWEST_TO_JUDGE:
        helps = bool(np.std(inner / unit) >= SHRINK * np.std(outer / unit))
    by_chance = known.sum() * np.mean(distances(U) <= radius)
    on_purpose = bool(len(inner) >= FEWEST_TO_JUDGE + EXCESS * by_chance)
    return LocalDesign(near, int(close.sum()), helps, helps and on_purpose)


def near_limits(
    surrogate: ErrorProcess, U: Array, limits: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """As many allowed points as U has, which follows the inputs' distributions, and their chance.

    They lie where the model may be on the wrong side of a limit, by their probability.
    The limits are in the output's own units. Those in reach share the points equally.
    """
    found = [_near_limit(surrogate, U, limit, rng) for limit in surrogate.warp(limits)]
    in_reach = [points for points, chance in found if chance > LEAST_CHANCE]
    parts = in_reach or [points for points, _ in found]
    points = np.vstack([points[k :: len(parts)] for k, points in enumerate(parts)])
    return points, max(sum(chance for _, chance in found), LEAST_CHANCE)


def _near_limit(
    surrogate: ErrorProcess, U: Array, limit: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """The points for one standardised limit, and the chance of lying among them.

    Their density is the prior's times ``Phi(-|mean - limit| / sqrt(deviation^2 + band^2))``. It may
    lie far out in a tail, so particles reach it as the band narrows. They move on independent
    coordinates V.
    """
    domain = surrogate.model.domain

    def allowed(V: Array) -> Array:
        return domain.repair(domain.copula.correlated(V).clip(ndtr(SCORES[0]), ndtr(SCORES[-1])))

    def gaps_at(V: Array) -> Array:
        found = surrogate.posterior(allowed(V))
        return np.hstack([found.mean - limit, INFLATION * found.deviation])

    particles = Particles(domain.copula.independent(U), gaps_at, rng, sweeps=SWEEPS)
    offsets, deviations = particles.measured.T
    spread = np.ptp(np.quantile(offsets, [0.25, 0.75])) + np.median(deviations)
    widest, thinnest = abs(offsets).max() + spread, THINNEST * spread

    def log_doubt(gaps: Array, t: float) -> Array:
        band = widest * (thinnest / widest) ** t
        return np.asarray(log_ndtr(-abs(gaps[:, 0]) / np.hypot(gaps[:, 1], band)))

    for _ in particles.anneal(log_doubt):
        if particles.log_evidence <= np.log(LEAST_CHANCE):
            break
    return allowed(particles.U), float(np.exp(particles.log_evidence))
