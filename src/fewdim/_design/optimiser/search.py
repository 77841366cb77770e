"""The order of a search: a first plan, and then steps of three sizes around the best run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fewdim._design.goal import Goal
from fewdim._design.maximise import NEW, Ball, maximise
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.beliefs import Beliefs
from fewdim._design.optimiser.processes import Processes
from fewdim._design.policy import History, Request
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# The first plan takes this share of the budget. It takes up to half to have a run for each slope.
USUAL_SHARE, LARGEST_SHARE = 0.2, 0.5
# With many inputs a cube is all corners, so the plan shrinks to the diagonal of this many inputs.
FULL_SIZE_INPUTS = 4

# The trust region starts at a quarter of the box, as is usual in derivative-free optimisation.
FIRST_RADIUS = 0.25
# A run within `REACH` radii of the best that is no better shrinks the radius by `SHRINK`. After a
# better run, the radius is at least `GROWTH` times the step that led to it.
REACH, SHRINK, GROWTH = 3.0, 0.8, 2.0
# The acquisition's maximum may lie this little outside the ball that was asked for.
SLACK = 1.01


class Step(NamedTuple):
    reach: float  #: in trust radii
    inflation: float  #: a factor on the cost's standard deviation
    starts: int  #: of the gradient method that maximises the acquisition


# Polish the best run, explore around it, and explore anywhere. A step that promises a negligible
# gain gives way to the next wider one.
STEPS = (Step(1, 0.1, 1), Step(REACH, 1.0, 1), Step(np.inf, 1.5, 2))
CYCLE = (0, 1, 0, 2)
# What these last runs of a budget might discover could no longer be used, so they only polish.
LAST_RUNS = 4
# A process needs this many values.
FEWEST_RUNS = 3
# A fit's time grows as the cube of its runs. It sees this many, or this many for each input.
MOST_RUNS, MOST_RUNS_PER_INPUT = 300, 3
# The margin of success that a fallback seeks, in standard deviations. It is a chance of 88%.
SAFE = 1.2
# The lengths of fallback that are tried, over the run's distance from the best one.
FALLBACKS = np.r_[0, np.geomspace(0.01, 2, 40)]


def improving_runs(request: Request) -> Iterator[Array]:
    """A `Policy`. It ends with its plan while the table says too little to choose by."""
    domain, goal, runs, budget = request.domain, request.goal, request.runs, request.budget
    first, taken = _plan_size(domain, budget), runs.U
    if len(runs) < first:
        yield from (plan := _first_plan(domain, first, request.seed)[len(runs) :])
        taken = np.vstack([taken, plan])
    ended = runs[~runs.pending]
    if ended.done.sum() < FEWEST_RUNS:
        return
    places, eligible = _ranks(ended, goal, domain.nearly_allowed(ended.U))
    seen = _most_useful(places, max(MOST_RUNS, MOST_RUNS_PER_INPUT * domain.dimension))
    if not np.ptp(ended.Y[seen & ended.done, 0]):
        return
    beliefs = Beliefs.of(domain, goal, ended[seen], places[seen], eligible[seen], first)
    radius = _trust_radius(ended.U[:, ~domain.unordered], places, first)
    rng = request.generator()
    while True:
        processes, best = beliefs.expecting(np.vstack([runs.U[runs.pending], taken[len(runs) :]]))
        if np.isinf(best) and not beliefs.conditions:
            return
        is_last = budget is not None and budget - len(taken) <= LAST_RUNS
        for step in STEPS[0 if is_last else CYCLE[(len(taken) - first) % len(CYCLE)] :]:
            gain = [Factor(0, 1, best, step.inflation, is_goal=True)] if best < np.inf else []
            acquisition = ExpectedImprovement(processes, beliefs.conditions + gain)
            ball = Ball(domain, beliefs.centre, step.reach * radius)
            candidates = ball.candidates(beliefs.directions, rng)
            u, log_gain = maximise(acquisition, ball, candidates, taken, step.starts)
            if np.exp(log_gain) > beliefs.negligible:
                break
        if beliefs.has_failures and not is_last:
            u = _fallback(processes, ball, u, taken)
        yield u
        taken = np.vstack([taken, u])


def _plan_size(domain: Domain, budget: int | None) -> int:
    """Between one and two runs for each coefficient of a linear model, if the budget allows."""
    linear = 1 + int(np.where(domain.unordered, domain.levels - 1, 1).sum())
    if budget is None:
        return 2 * linear
    usual = np.clip(USUAL_SHARE * budget, linear, 2 * linear)
    return max(2, int(min(usual, LARGEST_SHARE * budget)))


def _first_plan(domain: Domain, size: int, seed: int) -> Array:
    """The centre of the space, and a space-filling plan around it."""
    # The stream differs from that of `Space.sample`, whose runs may already be in the table.
    U = domain.sample(size - 1, np.random.default_rng([seed, 1]))
    centre = domain.repair(np.full((1, domain.dimension), 0.5))
    shrink = min(1, np.sqrt(FULL_SIZE_INPUTS / domain.dimension))
    around = np.where(domain.unordered, U, centre + shrink * (U - centre))
    return domain.repair(np.vstack([centre, around]))


def _ranks(runs: History, goal: Goal, in_space: Array) -> tuple[Array, Array]:
    """Each run's place, and whether it could be the answer.

    Those that could come first, by cost. The others follow by how far they exceed the limits, and
    then come the runs outside the space, and those that failed.
    """
    limited, (lower, upper) = goal.limited(runs.Y), goal.ends
    excess = np.maximum(np.maximum(lower - limited, limited - upper), 0)
    typical = [np.median(column[column > 0]) if (column > 0).any() else 1 for column in excess.T]
    total = np.where(runs.failed, np.inf, np.log1p(excess / typical).sum(axis=1))
    order = np.lexsort([goal.costs(runs.Y)[:, 0], total, ~in_space, runs.failed])
    return np.argsort(order), in_space & (total == 0)


def _trust_radius(U: Array, places: Array, first: int) -> float:
    """The radius after the runs U, in their order, of which the `first` were a plan."""
    best, size = int(places[:first].argmin()), FIRST_RADIUS
    half_diagonal = np.sqrt(U.shape[1]) / 2
    for at in range(first, len(U)):
        step = float(np.linalg.norm(U[at] - U[best]))
        if places[at] < places[best]:
            best, size = at, max(size, GROWTH * step)
        elif step <= SLACK * REACH * size:
            size *= SHRINK
        size = min(size, half_diagonal)
    return size


def _most_useful(places: Array, most: int) -> Array:
    """Which runs to fit: in equal parts the best, the latest, and others from all of the table."""
    n, part = len(places), most // 3
    kept = (places < part) | (np.arange(n) >= n - part)
    others = np.flatnonzero(~kept)
    room = min(most - kept.sum(), len(others))
    kept[others[np.linspace(0, len(others) - 1, room).round().astype(int)]] = True
    return np.asarray(kept)


def _fallback(processes: Processes, ball: Ball, u: Array, seen: Array) -> Array:
    """The first safe and new run downhill from u on the process of failure, or u if there is none.

    The best design often lies on the edge of failure, where the most promising run fails half the
    time. A run just inside that edge says nearly as much about where it lies, and gives outputs.
    """
    domain, downhill = ball.domain, np.zeros(len(u))
    downhill[~domain.unordered] = -processes.with_slopes(u)[1][-1]
    downhill[np.where(downhill < 0, u <= NEW, u >= 1 - NEW)] = 0
    if not downhill.any():
        return u
    step = downhill * np.linalg.norm(u - ball.centre) / np.linalg.norm(downhill)
    U = domain.repair(u + FALLBACKS[:, None] * step)
    mean, deviation, noise = (part[..., -1] for part in processes.posterior(U))
    is_safe = -mean >= SAFE * np.hypot(deviation, noise)
    return np.asarray(U[np.argmax(is_safe & (cdist(U, seen, "chebyshev").min(axis=1) > NEW))])
