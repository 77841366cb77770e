"""The order of a search: a first plan, and then steps of three sizes around the best run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fewdim._design.maximise import NEW, Ball, maximise
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.beliefs import Beliefs
from fewdim._design.optimiser.processes import Processes
from fewdim._design.policy import Repeat, Request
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
STAY, NOISY_CYCLE, BATCH = False, (1, 2), None
# A gain below this share of the cost's spread is not worth a run.
NEGLIGIBLE = 1e-8
# A search has converged once neither its latest runs nor any other promise this share.
CONVERGED = 1e-3
# A process needs this many values.
FEWEST_RUNS = 3
# The margin of success that a fallback seeks, in standard deviations. It is a chance of 88%.
SAFE = 1.2
# The lengths of fallback that are tried, over the run's distance from the best one.
FALLBACKS = np.r_[0, np.geomspace(0.01, 2, 40)]


def improving_runs(request: Request) -> Iterator[Array | Repeat]:
    """A `Policy`. It ends if the table says too little, or no run promises a gain."""
    domain, runs, budget = request.domain, request.runs, request.budget
    first, new = _plan_size(domain, budget), runs.U[:0]
    if len(runs) < first:
        yield from (new := _first_plan(domain, first, request.seed)[len(runs) :])
    if (beliefs := beliefs_of(request)) is None:
        return
    ended, rng = runs[~runs.pending], request.generator()
    radius, failures = _trust_radius(ended.U[:, ~domain.unordered], beliefs, first)
    done, waiting = ended.U[ended.as_held], runs.U[runs.pending & runs.as_held]
    if _is_time_to_test_noise(request, beliefs, first) and beliefs.suspects_noise():
        yield Repeat(u := beliefs.X[beliefs.lowest, : domain.dimension])
        new = np.vstack([new, u])
    while True:
        pending = np.vstack([runs.X[runs.pending], beliefs.features.padded(new)])
        (processes, best), position = beliefs.expecting(pending), len(runs) + len(new)
        if np.isinf(best) and not beliefs.conditions:
            return
        is_last = budget is not None and budget - position <= LAST_RUNS
        cycle = NOISY_CYCLE if beliefs.is_noisy else CYCLE
        taken = done[:0] if beliefs.is_noisy else np.vstack([done, waiting, new])
        turn = failures + len(pending) if STAY else position - first
        k = cycle[turn % len(cycle)]
        if BATCH and len(pending):
            k = BATCH[len(pending) % len(BATCH)]
        for step in STEPS[0 if is_last else k :]:
            reach = step.reach * (max(radius, FIRST_RADIUS) if beliefs.is_noisy else radius)
            ball = Ball(domain, beliefs.incumbent[0], reach)
            u, gain = _most_promising(beliefs, processes, best, ball, step, taken, rng)
            if gain > beliefs.warped_gain(NEGLIGIBLE):
                break
        else:
            return
        if beliefs.has_failures and not is_last:
            u = _fallback(processes, ball, u, taken)
        earlier = np.vstack([done, waiting, new])
        copies = earlier[abs(earlier - u).max(axis=1) <= NEW]
        yield Repeat(copies[0]) if beliefs.is_noisy and len(copies) else u
        new = np.vstack([new, u])


def beliefs_of(request: Request) -> Beliefs | None:
    """None while the runs that have ended say too little."""
    ended, first = request.runs[~request.runs.pending], _plan_size(request.domain, request.budget)
    if ended.done.sum() < FEWEST_RUNS:
        return None
    beliefs = Beliefs(request.domain, request.goal, ended, first)
    return beliefs if np.ptp(beliefs.y) else None


def has_converged(request: Request) -> bool:
    """Whether a plan's worth of the latest runs gained nothing, and no run anywhere promises to."""
    domain, first = request.domain, _plan_size(request.domain, None)
    if (beliefs := beliefs_of(request)) is None:
        return False
    costs = np.where(beliefs.eligible, beliefs.y, np.inf)
    if not costs[:-first].min(initial=np.inf) < costs.min() + CONVERGED * beliefs.spread:
        return False
    ball, step = Ball(domain, beliefs.incumbent[0], np.inf), STEPS[-1]._replace(inflation=1)
    taken = request.runs.U[request.runs.as_held & ~request.runs.pending]
    expected = beliefs.expecting(beliefs.X[:0])
    gain = _most_promising(beliefs, *expected, ball, step, taken, request.generator())[1]
    return gain < beliefs.warped_gain(CONVERGED)


def _most_promising(
    beliefs: Beliefs,
    processes: Processes,
    best: float,
    ball: Ball,
    step: Step,
    taken: Array,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """A run in the ball that is not taken, and its expected gain."""
    gain = [Factor(0, 1, best, step.inflation, is_goal=True)] if best < np.inf else []
    acquisition = ExpectedImprovement(processes, beliefs.conditions + gain)
    candidates = ball.candidates(beliefs.directions, rng)
    u, log_gain = maximise(acquisition, ball, candidates, taken, step.starts)
    return u, float(np.exp(log_gain)) if gain or np.isinf(log_gain) else np.inf


def _is_time_to_test_noise(request: Request, beliefs: Beliefs, first: int) -> bool:
    """Only a repeated run can tell noise from roughness. It is weighed every few runs."""
    runs, n, period = request.runs, len(request.runs), max(first, LAST_RUNS)
    is_due = n >= 2 * first and n % period < request.count and beliefs.eligible.any()
    is_waiting = (abs(runs.X[runs.pending] - beliefs.X[beliefs.lowest]) <= NEW).all(axis=1).any()
    return bool(is_due and not (beliefs.is_repeated or is_waiting))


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


def _trust_radius(U: Array, beliefs: Beliefs, first: int) -> tuple[float, int]:
    """After those of the runs U that are in the space, of which the `first` were a plan."""
    U, places, failures = U[beliefs.in_space], beliefs.places[beliefs.in_space], 0
    first = max(beliefs.in_space[:first].sum(), 1)
    best, size = int(places[:first].argmin()) if len(U) else 0, FIRST_RADIUS
    half_diagonal = np.sqrt(U.shape[1]) / 2
    for at in range(first, len(U)):
        step = float(np.linalg.norm(U[at] - U[best]))
        if places[at] < places[best]:
            best, size = at, max(size, GROWTH * step)
        else:
            failures += 1
            if step <= SLACK * REACH * size:
                size *= SHRINK
        size = min(size, half_diagonal)
    return size, failures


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
