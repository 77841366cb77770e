"""The next runs of a study that learns: first to fill the space, and then by the model."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fewdim._design.failures import success_chance
from fewdim._design.goal import Goal
from fewdim._design.learning.candidates import local_design, near_limits, pushed, reach, widened
from fewdim._design.learning.model import CubeModel
from fewdim._design.learning.surrogate import ErrorProcess
from fewdim._design.policy import Request
from fewdim._gp.process import Prediction
from fewdim._math.arrays import Array
from fewdim._model.surrogate import chance_within
from fewdim._sampling.designs import DECIMALS, distinct, filling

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
CHANCE_POWER = 3
LEAST_CHANCE = 1e-6


def informative_runs(request: Request) -> Iterator[Array]:
    """A `Policy` whose runs most lower the model's squared error over the inputs' distributions.

    Given a limit on the output, they do so along the edge of what all the limits allow instead.
    """
    request = replace(request, runs=request.runs[request.runs.as_held])
    domain, runs, rng = request.domain, request.runs, request.generator()
    if len(runs):
        chosen = np.vstack([runs.U[:0], *_chosen(request, rng)])
    else:
        chosen = domain.sample(request.count, rng)
        if len(_learned(request.goal)[0]):
            chosen = distinct(domain.repair(widened(domain, chosen, WIDTHS[-1])))
    yield from chosen
    taken = np.vstack([runs.U, chosen])
    yield from _new(domain.sample(len(taken) + request.count, rng), taken)


def _learned(goal: Goal) -> dict[int, Array]:
    """The place of each output to learn, with its finite limits.

    If the goal has no limit, it is the only one, and other limits just say where runs are of use.
    """
    ends = [np.array(goal.limits.get(name, ())) for name in goal.outputs]
    limits = {at: x[np.isfinite(x)] for at, x in enumerate(ends)}
    return {at: x for at, x in limits.items() if not at or (len(x) and len(limits[0]))}


def _chosen(request: Request, rng: np.random.Generator) -> Iterator[Array]:
    """Up to the runs that are wanted. A model is tried once enough have finished."""
    domain, runs, count = request.domain, request.runs, min(request.count, MOST_CHOSEN)
    first = FEWEST_RUNS + RUNS_PER_INPUT * domain.dimension
    first = min(first, max(int(FIRST_SHARE * (request.budget or 2**31)), FEWEST_RUNS))
    learned, size = _learned(request.goal), TARGETS + 2 * count
    found = {at: _surrogate(request, at, ends, first) for at, ends in learned.items()}
    surrogate, limits = found[0], learned[0]
    is_unsure = surrogate is None or surrogate.model.error > UNSURE
    if is_unsure and not len(limits) and runs.done[_inside(runs.U)].sum() >= first:
        local = local_design(domain, runs, domain.draw(size, rng))
        if local.helps and (left := CLOSE_PER_FIRST * first - local.made) > 0:
            return _fill(request, local.points, min(count, left, first), rng)
    if guided := [_by_model(request, at, model, rng) for at, model in found.items() if model]:
        return islice(_in_turns(guided, rng), count)
    pool = widened(domain, domain.draw(size, rng), WIDTHS[-1] if len(limits) else 1)
    return _fill(request, domain.repair(pool), count, rng)


def _surrogate(request: Request, at: int, limits: Array, fewest: int) -> ErrorProcess | None:
    """That of the output at this place, or None if the runs are too few or show no direction."""
    inside = _inside(request.runs.U)
    U, y = request.runs.U[inside], request.runs.Y[inside, at]
    if (known := np.isfinite(y)).sum() < fewest or not np.ptp(y[known]):
        return None
    cheap = None
    if (runs := request.runs.cheap) is not None:
        runs = runs[runs.as_held & _inside(runs.U) & np.isfinite(runs.Y[:, at])]
        cheap = (runs.U, runs.Y[:, at]) if len(runs) else None
    model = CubeModel.of(request.domain, U[known], y[known], request.count, limits, cheap)
    return ErrorProcess(model, U, y) if model.rank and model.error < LOST else None


def _fill(request: Request, pool: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """The points of the pool that bring the runs so far nearest to its distribution."""
    if len(pool := _new(pool, request.runs.U)):
        luck = _chances(request, pool, _learned(request.goal)) / rng.random(len(pool))
        embedded = request.domain.embedded
        pool = pool[np.argsort(-luck)[: max(count, np.sum(luck > 1))]]
        yield from pool[list(islice(filling(embedded(pool), embedded(request.runs.U)), count))]


def _in_turns(
    guided: list[tuple[Iterator[Array], float]], rng: np.random.Generator
) -> Iterator[Array]:
    """Runs for several outputs. Each one's share goes with the root of its chance at stake."""
    shares = np.sqrt([chance for _, chance in guided])
    while shares.any():
        at = rng.choice(len(shares), p=shares / shares.sum()) if len(shares) > 1 else 0
        if (run := next(guided[at][0], None)) is None:
            shares[at] = 0
        else:
            yield run


def _by_model(
    request: Request, at: int, surrogate: ErrorProcess, rng: np.random.Generator
) -> tuple[Iterator[Array], float]:
    """The best runs for the output at this place, and the chance of a case in which it matters."""
    domain, runs, model = request.domain, request.runs, surrogate.model
    limits, at_stake = _learned(request.goal)[at], 1.0
    ordinary = domain.draw((1 + CANDIDATES_PER_TARGET) * TARGETS, rng)
    targets, pool = ordinary[:TARGETS], ordinary[TARGETS:]
    pool = widened(domain, pool, rng.choice(WIDTHS, (len(pool), 1)).clip(max=reach(model)))
    if len(limits):
        targets, at_stake = near_limits(surrogate, targets, limits, rng)
        pool = np.vstack([targets, pushed(model, np.vstack([targets, pool[TARGETS:]]), rng)])
    elif (local := local_design(domain, runs, ordinary[TARGETS:])).was_needed:
        # The next fit starts from the trend near the middle. Far runs off that trend would hide it.
        pool = np.vstack([ordinary[2 * TARGETS :], pushed(model, local.points[:TARGETS], rng)])
    else:
        pool = pushed(model, pool, rng)
    if not len(pool := _new(domain.repair(pool), runs.U)):
        return iter(()), at_stake
    chances = _chances(request, np.vstack([targets, pool]), [at])
    at_targets = surrogate.predict(targets)
    if len(limits):  # these are already the more numerous, the less sure the model is
        weights = 1 / (at_targets.variance + np.median(at_targets.variance))
    else:
        weights = surrogate.stretch(at_targets.mean) ** 2
    weights, candidates = weights * chances[:TARGETS], surrogate.predict(pool)
    best = reducing_variance(surrogate, candidates, chances[TARGETS:], at_targets, weights)
    return (pool[k] for k in best), at_stake


def reducing_variance(
    surrogate: ErrorProcess,
    candidates: Prediction,
    chances: Array,
    targets: Prediction,
    weights: Array,
) -> Iterator[int]:
    """The candidate that most lowers the weighted variance at the targets, and the next.

    A run at c, which is of use with the given chance, lowers it by
    ``sum_t w_t cov(c, t)^2 / (var(c) + noise)``. Each choice is taken as run before the next.
    """
    covariance, variance, noise = surrogate.process.covariance, candidates.variance, surrogate.noise
    cross = covariance(candidates, targets) * np.sqrt(weights)
    explained, is_free = np.zeros((0, len(chances))), np.ones(len(chances), dtype=bool)
    while is_free.any():
        gains = chances * np.vecdot(cross, cross) / (variance + noise)
        yield (best := int(np.argmax(np.where(is_free, gains, -np.inf))))
        is_free[best], deviation = False, np.sqrt(variance[best] + noise)
        among = covariance(candidates, candidates.take([best]))[:, 0]
        latest = (among - explained[:, best] @ explained) / deviation
        cross -= np.outer(latest, cross[best] / deviation)
        explained, variance = np.vstack([explained, latest]), np.maximum(variance - latest**2, 0)


def _chances(request: Request, U: Array, learned: Collection[int]) -> Array:
    """How likely a run at each row is to succeed and keep to the limits of outputs not `learned`.

    It is relative to the likeliest row, and to the power `CHANCE_POWER`.
    """
    goal, runs = request.goal, request.runs
    chances = success_chance(runs, request.domain, U) + LEAST_CHANCE
    for at, (name, y) in enumerate(zip(goal.outputs, runs.Y.T, strict=True)):
        if at in learned:
            continue
        lower, upper = limits = np.array(goal.limits[name])
        is_broken = ((y < lower) | (y > upper)).any()
        if is_broken and (surrogate := _surrogate(request, at, limits, FEWEST_RUNS)):
            chances *= chance_within(surrogate, U, limits[:1], limits[1:])[:, 0] + LEAST_CHANCE
    return np.asarray((chances / chances.max()) ** CHANCE_POWER)


def _inside(U: Array) -> Array:
    """Whether each run is within the inputs' ranges. One from elsewhere may not be."""
    return np.asarray((abs(U - 0.5) <= 0.5 + 10.0**-DECIMALS).all(axis=1))


def _new(U: Array, taken: Array) -> Array:
    """The distinct rows of U that are not taken."""
    return distinct(np.vstack([taken, U]))[len(distinct(taken)) :]
