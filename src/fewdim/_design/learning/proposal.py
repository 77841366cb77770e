"""The next runs of a study that learns: first to fill the space, and then by the model."""

import numpy as np
from scipy.special import ndtr

from fewdim._design.failures import success_chance
from fewdim._design.learning.candidates import pushed, reach, widened
from fewdim._design.learning.criteria import filling, informative
from fewdim._design.learning.fits import Fit
from fewdim._design.learning.limit_state import near_limits
from fewdim._design.learning.local_design import close_up
from fewdim._design.learning.surrogate import Surrogate
from fewdim._design.runs import Runs
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread
from fewdim._sampling.designs import DECIMALS, distinct
from fewdim._space.domain import Domain

# The model chooses once this many runs have finished, and two more for each input. With a small
# budget, it does so after a share of it, but never on fewer than this.
FEWEST_RUNS, RUNS_PER_INPUT, FIRST_SHARE = 12, 2, 0.25
# A model whose held-out error is over this share of the variance is no guide, so filling goes on.
LOST = 0.7
# Over this share, runs near the middle are tried: at most this many for each run before the first
# model, which is half of the budget or less.
UNSURE, CLOSE_PER_FIRST = 0.5, 2
# The points at which the error is judged, and the candidates for each of them.
TARGETS, CANDIDATES_PER_TARGET = 512, 3
# The most runs of a batch that are chosen one by one. Any others only fill the space.
MOST_CHOSEN = 512
# The factors of the candidates' normal scores. With a limit, the first runs take the last, since
# they must show the tails.
WIDTHS = (1, 1.3, 1.7)
# A candidate counts by its chance of being of use to this power. The model is least sure where runs
# fail, so the chance alone would not keep it away.
WARINESS = 3
LEAST_CHANCE = 1e-6


def propose(
    domain: Domain,
    runs: Runs,
    count: int,
    budget: int | None,
    seed: int,
    goal_limit: tuple[float, float] | None = None,
) -> Array:
    """(count, d) new allowed runs, or fewer if the space has no more.

    They most lower the model's squared error over the inputs' distributions. Given `goal_limit`, a
    lower and an upper limit of which one may be infinite, they do so along that limit instead.
    """
    rng = np.random.default_rng([seed, len(runs.U)])
    limits = np.array([end for end in goal_limit or () if np.isfinite(end)])
    first = FEWEST_RUNS + RUNS_PER_INPUT * domain.dimension
    first = min(first, max(int(FIRST_SHARE * (budget or 2**31)), FEWEST_RUNS))
    with one_thread():
        if len(runs.U):
            U = _chosen(domain, runs, min(count, MOST_CHOSEN), limits, first, rng)
        else:
            U = domain.sample(count, rng)
            U = distinct(domain.repair(widened(domain, U, WIDTHS[-1]))) if len(limits) else U
        if len(U) < count:
            taken = np.vstack([runs.U, U])
            U = np.vstack([U, _new(domain.sample(len(taken) + count, rng), taken)])
    return U[:count]


def _chosen(
    domain: Domain, runs: Runs, count: int, limits: Array, first: int, rng: np.random.Generator
) -> Array:
    """Up to `count` runs. A model is tried once `first` have finished."""
    goal, size = _surrogate(domain, runs, runs.goal, limits, count, first), TARGETS + 2 * count
    is_unsure = goal is None or goal.fit.error > UNSURE
    if is_unsure and not len(limits) and np.isfinite(runs.goal[_inside(runs.U)]).sum() >= first:
        close = close_up(domain, runs, domain.draw(size, rng))
        if close.helps and (left := CLOSE_PER_FIRST * first - close.made) > 0:
            return _fill(domain, runs, close.points, min(count, left, first), rng)
    if goal is not None:
        return _by_model(goal, runs, count, limits, rng)
    pool = widened(domain, domain.draw(size, rng), WIDTHS[-1] if len(limits) else 1)
    return _fill(domain, runs, domain.repair(pool), count, rng)


def _surrogate(
    domain: Domain, runs: Runs, y: Array, limits: Array, count: int, fewest: int
) -> Surrogate | None:
    """That of output y, or None if the runs are too few or show no direction."""
    inside = _inside(runs.U)
    U, y = runs.U[inside], y[inside]
    if (known := np.isfinite(y)).sum() < fewest or not np.ptp(y[known]):
        return None
    fit = Fit.of(domain, U[known], y[known], count, limits)
    return Surrogate(fit, U, y) if fit.rank and fit.error < LOST else None


def _fill(domain: Domain, runs: Runs, pool: Array, count: int, rng: np.random.Generator) -> Array:
    """The points of the pool that bring the runs so far nearest to its distribution."""
    if not len(pool := _new(pool, runs.U)):
        return pool
    chances = _chances(domain, runs, pool, count)
    luck = chances / rng.random(len(pool))
    pool = pool[np.argsort(-luck)[: max(count, np.sum(luck > 1))]]
    return pool[filling(domain.embedded(pool), domain.embedded(runs.U), count)]


def _by_model(
    goal: Surrogate, runs: Runs, count: int, limits: Array, rng: np.random.Generator
) -> Array:
    domain, size = goal.fit.domain, CANDIDATES_PER_TARGET * TARGETS
    ordinary = domain.draw(TARGETS + size, rng)
    targets, pool = ordinary[:TARGETS], ordinary[TARGETS:]
    pool = widened(domain, pool, rng.choice(WIDTHS, (size, 1)).clip(max=reach(goal.fit)))
    if len(limits):
        targets = near_limits(goal, targets, limits, rng)
        pool = np.vstack([targets, pushed(goal.fit, np.vstack([targets, pool[TARGETS:]]), rng)])
    elif (close := close_up(domain, runs, ordinary[TARGETS:])).was_needed:
        # The next fit starts from the trend near the middle. Far runs off that trend would hide it.
        pool = np.vstack([ordinary[2 * TARGETS :], pushed(goal.fit, close.points[:TARGETS], rng)])
    else:
        pool = pushed(goal.fit, pool, rng)
    if not len(pool := _new(domain.repair(pool), runs.U)):
        return pool
    chances = _chances(domain, runs, np.vstack([targets, pool]), count)
    at_targets = goal.at(targets)
    if len(limits):  # these are already the more numerous, the less sure the model is
        weights = 1 / (at_targets.variance + np.median(at_targets.variance))
    else:
        weights = goal.stretch(at_targets.mean) ** 2
    weights = weights * chances[:TARGETS]
    return pool[informative(goal, goal.at(pool), chances[TARGETS:], at_targets, weights, count)]


def _chances(domain: Domain, runs: Runs, U: Array, count: int) -> Array:
    """How likely a run at each row is to succeed and keep to the other outputs' limits.

    It is relative to the likeliest row, and to the power `WARINESS`.
    """
    chances = success_chance(runs, domain, U) + LEAST_CHANCE
    for y, lower, upper in zip(runs.limited.T, runs.lower, runs.upper, strict=True):
        if np.array_equal(y, runs.goal, equal_nan=True) or not ((y < lower) | (y > upper)).any():
            continue
        limits = np.array([lower, upper])
        if (output := _surrogate(domain, runs, y, limits, count, FEWEST_RUNS)) is not None:
            belief, ends = output.at(U), output.standardised(limits[:, None])
            below = ndtr((ends - belief.mean) / np.sqrt(belief.variance + output.kernel.noise))
            chances *= below[1] - below[0] + LEAST_CHANCE
    return np.asarray((chances / chances.max()) ** WARINESS)


def _inside(U: Array) -> Array:
    """Whether each run is within the inputs' ranges. One from elsewhere may not be."""
    return np.asarray((abs(U - 0.5) <= 0.5 + 10.0**-DECIMALS).all(axis=1))


def _new(U: Array, taken: Array) -> Array:
    """The distinct rows of U that are not taken."""
    return distinct(np.vstack([taken, U]))[len(distinct(taken)) :]
