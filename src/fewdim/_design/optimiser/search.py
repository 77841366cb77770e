"""The order of a search: a first plan, and then steps of three sizes around the best runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fewdim._design.maximise import NEW, Ball, climb, maximise
from fewdim._design.optimiser.acquisition import Differentiable, ExpectedImprovement
from fewdim._design.optimiser.beliefs import Beliefs
from fewdim._design.optimiser.cheap_model import cheap_model
from fewdim._design.optimiser.trade_offs import FrontBeliefs
from fewdim._design.policy import Repeat, Request
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# The first plan takes at most this share of the budget.
LARGEST_SHARE = 0.5
# With many inputs a cube is all corners, so the plan shrinks to the diagonal of this many inputs.
FULL_SIZE_INPUTS = 1
# A cheap model gives the trends, so the plan then needs only this many runs to check them.
CHEAP_PLAN = 4
# It can also make a limit so sure that it is a cliff, along which a gradient method stalls. So the
# acquisition is first maximised with this much more deviation, as a share of each output's range.
SMOOTHING = 0.005

# The trust region starts at a quarter of the box, as is usual in derivative-free optimisation.
FIRST_RADIUS = 0.25
# A run within `REACH` radii of the best that is no better shrinks the radius by `SHRINK`. After a
# better run, the radius is at least `GROWTH` times the step that led to it.
REACH, SHRINK, GROWTH = 3.0, 0.7, 2.0
# A run joins a front far more easily than it beats a best run, so that says less of the model.
FRONT_GROWTH = 1.1
# The acquisition's maximum may lie this little outside the ball that was asked for.
SLACK = 1.01


class Step(NamedTuple):
    reach: float  #: in trust radii
    inflation: float  #: a factor on the cost's standard deviation
    starts: int  #: of the gradient method that maximises the acquisition

    def radius(self, trusted: float) -> float:
        """A wider step shrinks only as the root of the trust radius, and so undoes a collapse."""
        if self.reach == 1:
            return trusted
        return self.reach * max(trusted, float(np.sqrt(trusted * FIRST_RADIUS)))


# Polish the best run, explore around it, and explore anywhere. A step that promises a negligible
# gain gives way to the next wider one.
STEPS = (Step(1, 1, 1), Step(REACH, 1, 1), Step(np.inf, 1, 2))
# The search moves on in this cycle with each run that is no better than those before it. Nearly
# any run adds a little to a front, even to a poor one, so there it moves on with every run.
CYCLE = (0, 1, 0, 2)
# Runs that are chosen together learn nothing from each other, so polishing takes more of them.
BATCH_CYCLE = (0, 0, 1, 0, 0, 2)
# Under noise, the best design's place shows in runs far from it, and hardly in near ones.
NOISY_STEP = Step(np.inf, 4.0, 2)
# What these last runs of a budget might discover could no longer be used, so they only polish.
LAST_RUNS, LAST_STEP = 4, Step(1, 0.1, 1)
# A gain below this share of the cost's spread is not worth a run.
NEGLIGIBLE = 1e-8
# A search has converged once neither its latest runs nor any other promise this share.
CONVERGED = 1e-3
# Values that are all multiples of a step were rounded to it, if a range has this many such steps.
GRID_STEPS = (20, 10_000)
# A process needs this many values.
FEWEST_RUNS = 3
# The margin of success that a fallback seeks, in standard deviations. It is a chance of 88%.
SAFE = 1.2
# The lengths of fallback that are tried, over the run's distance from the best one.
FALLBACKS = np.r_[0, np.geomspace(0.01, 2, 40)]


def improving_runs(request: Request) -> Iterator[Array | Repeat]:
    """A `Policy`. It ends if the table says too little, or no run promises a gain."""
    domain, runs = request.domain, request.runs
    first, new = _plan_size(request, request.budget), runs.U[:0]
    if len(runs) < first:
        yield from (new := _first_plan(request, first)[len(runs) :])
    if (beliefs := beliefs_of(request)) is None:
        return
    ended, here, rng = runs[~runs.pending], runs.U[runs.as_held], request.generator()
    radius, setbacks = _trust_radius(ended.U[:, ~domain.unordered], beliefs, first)
    radius, grid = max(radius, FIRST_RADIUS * beliefs.is_noisy), _grid(domain, ended.U)
    turns = max(len(ended) - first, 0) if request.goal.trades_off else setbacks
    cycle = BATCH_CYCLE if request.count > 1 or runs.pending.any() else CYCLE
    if _may_test_noise(request, beliefs, first) and beliefs.suspects_noise():
        yield Repeat(u := beliefs.X[beliefs.lowest, : domain.dimension])
        new = np.vstack([new, u])
    while True:
        pending = np.vstack([runs.X[runs.pending], beliefs.features.padded(new)])
        is_last = (request.budget or np.inf) - len(runs) - len(new) <= LAST_RUNS
        earlier = _on_grid(np.vstack([here, new]), ended.U[0], grid)
        taken = earlier[:0] if beliefs.is_noisy else earlier
        turn = cycle[(turns + len(pending)) % len(cycle)]
        for step in _steps(turn, is_last, beliefs.is_noisy):
            if (acquisition := beliefs.acquisition(pending, step.inflation)).is_empty:
                return
            centre = beliefs.centre(acquisition, reach := step.radius(radius), rng)
            ball = Ball(domain, centre, reach, np.maximum(grid / 2, NEW))
            u, gain = _most_promising(beliefs, acquisition, ball, step, taken, rng)
            if gain > beliefs.warped_gain(NEGLIGIBLE):
                break
        else:
            return
        if beliefs.has_failures and not is_last:
            u = _fallback(acquisition.processes, ball, u, taken)
        copies = earlier[~ball.is_new(earlier, u[None])]
        yield Repeat(copies[0]) if beliefs.is_noisy and len(copies) else u
        new = np.vstack([new, u])


def _steps(first: int, is_last: bool, is_noisy: bool) -> tuple[Step, ...]:
    """Those to try, until one promises a gain."""
    if is_last:
        return LAST_STEP, *STEPS[1:]
    return (NOISY_STEP,) if is_noisy else STEPS[first:]


def beliefs_of(request: Request, is_noisy: bool = False) -> Beliefs | None:
    """None while the runs that have ended say too little."""
    ended, first = request.runs[~request.runs.pending], _plan_size(request, request.budget)
    if ended.done.sum() < FEWEST_RUNS:
        return None
    kind = FrontBeliefs if request.goal.trades_off else Beliefs
    beliefs = kind(request.domain, request.goal, ended, first, is_noisy, cheap_model(request))
    return beliefs if np.ptp(beliefs.C, axis=0).any() else None


def has_converged(request: Request, beliefs: Beliefs | None) -> bool:
    """Whether the latest runs, two plans' worth, gained nothing, and no other promises to."""
    domain, first = request.domain, max(2 * _plan_size(request, None), 2 * LAST_RUNS)
    if beliefs is None or not beliefs.has_stalled(first, CONVERGED):
        return False
    step, rng = STEPS[-1], request.generator()
    taken = request.runs.U[request.runs.as_held & ~request.runs.pending]
    acquisition = beliefs.acquisition(beliefs.X[:0], step.inflation)
    ball = Ball(domain, beliefs.centre(acquisition, np.inf, rng), np.inf)
    gain = _most_promising(beliefs, acquisition, ball, step, taken, rng)[1]
    return gain < beliefs.warped_gain(CONVERGED)


def _most_promising(
    beliefs: Beliefs,
    acquisition: ExpectedImprovement,
    ball: Ball,
    step: Step,
    taken: Array,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """A run in the ball that is not taken, and its expected gain."""
    candidates = beliefs.candidates(ball, rng)
    if beliefs.features.guide:
        u = maximise(acquisition.smoothed(SMOOTHING), ball, candidates, taken, step.starts)[0]
        candidates = np.vstack(
            [candidates, u, climb(acquisition, ball, u, ball.domain.continuous, False)]
        )
        candidates = ball.domain.repair(candidates)
    u, log_gain = maximise(acquisition, ball, candidates, taken, step.starts)
    return u, float(np.exp(log_gain)) if acquisition.is_gain or np.isinf(log_gain) else np.inf


def _may_test_noise(request: Request, beliefs: Beliefs, first: int) -> bool:
    """Only a repeated run can tell noise from roughness. One that failed is not made again."""
    runs = request.runs
    # Among steps no two runs are very near, so a suspicion of noise takes more results.
    count = len(runs) if request.domain.continuous.any() else runs.done.sum()
    is_due = count >= first + LAST_RUNS and beliefs.eligible.any()
    is_tried = (abs(runs.X[~runs.done] - beliefs.X[beliefs.lowest]) <= NEW).all(axis=1).any()
    return bool(is_due and not (beliefs.is_repeated or is_tried))


def _grid(domain: Domain, U: Array) -> Array:
    """(d,) the step on the cube to which a lab has rounded each input of the runs U, or else 0."""
    grid = np.zeros(domain.dimension)
    for at, item in enumerate(domain.free):
        if item.kind == "uniform":
            span = item.high - item.low
            digit = 10 ** np.floor(np.log10(span * NEW))
            step = digit * np.gcd.reduce(np.round((U[:, at] - U[0, at]) * span / digit).astype(int))
            grid[at] = step / span * (GRID_STEPS[0] * step <= span <= GRID_STEPS[1] * step)
    return grid


def _on_grid(U: Array, origin: Array, grid: Array) -> Array:
    """Where the runs U will be once they are rounded like the run `origin`."""
    if not grid.any():
        return U
    steps = np.round((U - origin) / np.where(grid, grid, 1))
    return np.where(grid, origin + steps * grid, U)


def _plan_size(request: Request, budget: int | None) -> int:
    """A run for each coefficient of a linear model, if the budget allows."""
    domain = request.domain
    linear = 1 + int(np.where(domain.unordered, domain.levels - 1, 1).sum())
    if request.runs.cheap is not None:
        linear = min(linear, CHEAP_PLAN)
    return max(2, int(min(linear, LARGEST_SHARE * (budget or np.inf))))


def _first_plan(request: Request, size: int) -> Array:
    """The centre of the space or a cheap model's best designs, and a space-filling plan around.

    A choice has no centre. It takes each of its values before it takes any of them again.
    """
    domain, seed = request.domain, request.seed
    # The stream differs from that of `Space.sample`, whose runs may already be in the table.
    U = domain.sample(size - 1, rng := np.random.default_rng([seed, 1]))
    centre = domain.repair(np.full((1, domain.dimension), 0.5))
    shrink = min(1, np.sqrt(FULL_SIZE_INPUTS / domain.dimension))
    plan = np.vstack([centre, centre + shrink * (U - centre)])
    for at in np.flatnonzero(domain.unordered):
        m = int(domain.levels[at])
        codes = np.concatenate([rng.permutation(m) for _ in range(0, len(plan), m)])
        plan[:, at] = (codes[: len(plan)] + 0.5) / m
    if cheap := cheap_model(request):
        around = np.where(domain.unordered, plan, cheap.best_designs[0] + plan - centre)
        plan = np.vstack([cheap.best_designs, around[1:]])[:size]
    return domain.repair(plan)


def _trust_radius(U: Array, beliefs: Beliefs, first: int) -> tuple[float, int]:
    """The radius after the runs U, of which the `first` were a plan, and how many gained nothing.

    Only those in the space count. A run gains if no earlier one beats it, and its step is measured
    from the nearest of the leaders, which none has beaten. A single cost has one leader.
    """
    U, standing, setbacks = U[beliefs.in_space], beliefs.standing[beliefs.in_space], 0
    first, size = max(beliefs.in_space[:first].sum(), 1), FIRST_RADIUS
    half_diagonal, leaders = np.sqrt(max(U.shape[1], 1)) / 2, np.zeros(0, dtype=int)
    growth = GROWTH if standing.shape[1] == 1 else FRONT_GROWTH
    for at in range(len(U)):
        step = float(np.linalg.norm(U[at] - U[leaders], axis=1).min(initial=np.inf))
        is_behind = standing[leaders] < standing[at]
        if gains := not is_behind.all(axis=1).any():
            leaders = np.append(leaders[is_behind.any(axis=1)], at)
        if at < first:
            continue
        if gains:
            size = max(size, growth * step)
        else:
            setbacks += 1
            if step <= SLACK * REACH * size:
                size *= SHRINK
        size = min(size, half_diagonal)
    return size, setbacks


def _fallback(processes: Differentiable, ball: Ball, u: Array, seen: Array) -> Array:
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
    return np.asarray(U[np.argmax(is_safe & ball.is_new(U, seen))])
