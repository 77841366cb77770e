"""The order of a search: a first plan, and then steps of three kinds in turn."""

from typing import NamedTuple

import numpy as np

from fewdim._design.maximise import Ball, maximise
from fewdim._design.optimiser import trust_region
from fewdim._design.optimiser.acquisition import Acquisition, Term
from fewdim._design.optimiser.fallback import retreat
from fewdim._design.optimiser.first_plan import first_plan, plan_size
from fewdim._design.optimiser.surrogates import Surrogates
from fewdim._design.runs import Runs
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain


class Step(NamedTuple):
    reach: float  #: in trust radii
    doubt: float  #: a factor on the goal's standard deviation
    starts: int  #: of the gradient method that maximises the acquisition


# Polish the best run, explore around it, and explore anywhere. A step that promises a negligible
# gain gives way to the next wider one.
STEPS = (Step(1, 0.1, 1), Step(trust_region.REACH, 1.0, 1), Step(np.inf, 1.5, 2))
CYCLE = (0, 1, 0, 2)
# What these last runs of a budget might discover could no longer be used, so they only polish.
LAST_RUNS = 4
# A process needs this many values.
FEWEST_RUNS = 3
# A fit's time grows as the cube of its runs. It sees this many, or this many for each input.
MOST_RUNS, MOST_RUNS_PER_INPUT = 300, 3


def propose(domain: Domain, runs: Runs, count: int, budget: int | None, seed: int) -> Array:
    """`count` runs, or fewer while the table says too little to choose by."""
    n, first = len(runs.U), plan_size(domain, budget)
    chosen = first_plan(domain, first, seed)[n : n + count] if n < first else runs.U[:0]
    ended = runs[~runs.pending]
    if len(chosen) == count or np.sum(~ended.failed) < FEWEST_RUNS:
        return chosen
    places, eligible = trust_region.ranks(ended, domain.nearly_allowed(ended.U))
    seen = _most_useful(places, max(MOST_RUNS, MOST_RUNS_PER_INPUT * domain.dimension))
    if not np.ptp(ended.goal[seen & ~ended.failed]):
        return chosen
    beliefs = Surrogates.of(domain, ended[seen], places[seen], eligible[seen], first)
    radius = trust_region.radius(ended.U[:, ~domain.unordered], places, first)
    radius = max(radius, min(beliefs.resolution, trust_region.FIRST_RADIUS))
    rng = np.random.default_rng([seed, n])
    for position in range(n + len(chosen), n + count):
        processes, best = beliefs.expecting(np.vstack([runs.U[runs.pending], chosen]))
        if np.isinf(best) and not beliefs.conditions:
            break
        is_last = budget is not None and budget - position <= LAST_RUNS
        for step in STEPS[0 if is_last else CYCLE[(position - first) % len(CYCLE)] :]:
            gain = [Term(0, 1, best, spread=step.doubt, is_goal=True)] if best < np.inf else []
            acquisition = Acquisition(processes, beliefs.conditions + gain)
            ball = Ball(domain, beliefs.centre, step.reach * radius)
            candidates = ball.candidates(beliefs.directions, rng)
            taken = np.vstack([runs.U, chosen])
            u, log_gain = maximise(acquisition, ball, candidates, taken, step.starts)
            if np.exp(log_gain) > beliefs.negligible:
                break
        if beliefs.has_failures and not is_last:
            u = retreat(processes, ball, u, taken, beliefs.conditions[-1].blur)
        chosen = np.vstack([chosen, u])
    return chosen


def _most_useful(places: Array, most: int) -> Array:
    """Which runs to fit: in equal parts the best, the latest, and others from all of the table."""
    n, part = len(places), most // 3
    kept = (places < part) | (np.arange(n) >= n - part)
    others = np.flatnonzero(~kept)
    room = min(most - kept.sum(), len(others))
    kept[others[np.linspace(0, len(others) - 1, room).round().astype(int)]] = True
    return np.asarray(kept)
