"""The order of a robust search: nominal parts first, and then the worst parts near the optimum."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import ndtri

from fewdim._design.maximise import Ball, maximise
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.search import FIRST_RADIUS, REACH, improving_runs
from fewdim._design.policy import History, Repeat, Request
from fewdim._design.robust.optimum import (
    FIRST_PRICE,
    MOST_CORRECTION,
    Descent,
    Merit,
    around,
    designs_of,
)
from fewdim._design.robust.outputs import Outputs
from fewdim._design.robust.scatter import Scatter
from fewdim._design.robust.survey import SHARES, Indices, sample_of
from fewdim._math.arrays import Array

# The usual search comes first, for this many runs an input of the design, or this share of the
# budget if that is less. With the scatter held it has fewer inputs to learn.
NOMINAL_RUNS, NOMINAL_SHARE = 4, 0.25
# The radii around the optimum in which the runs after those are sought, in turn.
CYCLE = (FIRST_RADIUS, FIRST_RADIUS, REACH * FIRST_RADIUS, 0, FIRST_RADIUS, np.inf)
# This last share of the budget only tries parts of the optimum, which narrows its range.
LAST_SHARE = 0.1
# A run's surveys have this many parts, and follow this many for each output.
PARTS, FOLLOWED = 512, 8
# The designs that are compared before one is refined.
CANDIDATES = 24


def robust_runs(scatter: Scatter, reliability: float, request: Request) -> Iterator[Array | Repeat]:
    """A `Policy` on the space of what is simulated, once the first two arguments are given."""
    runs, budget, rng = request.runs, request.budget or np.inf, request.generator()
    new = runs.U[:0]
    nominal = min(NOMINAL_RUNS * (scatter.design.dimension + 1), NOMINAL_SHARE * budget)
    for x in islice(_nominal_runs(scatter, request), max(int(nominal) - len(runs), 0)):
        yield x
        new = np.vstack([new, x.u if isinstance(x, Repeat) else x])
    if (outputs := Outputs.of(request)) is None:
        yield from random_runs(scatter, request.count, rng)
        return
    sample = sample_of(scatter, 1 - reliability, len(outputs.signs), PARTS, FOLLOWED, rng)
    designs = designs_of(scatter, runs[runs.done])
    older = rng.permutation(designs[: -CANDIDATES // 2])[: CANDIDATES // 2]
    descent = Descent(outputs, sample, np.vstack([older, designs[-CANDIDATES // 2 :]]))
    descent.step(0, rng)
    descent.look()
    descent.step(0, rng)
    factors = _factors(descent.indices, descent.u)
    while True:
        waiting = np.vstack([runs.X[runs.pending], outputs.features.padded(new)])
        indices, at = Indices(descent.survey, outputs.expecting(waiting)), len(runs) + len(new)
        u = descent.u
        if at < (1 - LAST_SHARE) * budget and (radius := CYCLE[at % len(CYCLE)]):
            acquisition = ExpectedImprovement(indices, factors)
            ball = Ball(scatter.design, u, radius)
            candidates = np.vstack([u, around(ball, CANDIDATES, rng)])
            u = maximise(acquisition, ball, candidates, candidates[:0], starts=1)[0]
        yield (x := _most_telling(scatter, indices, u))
        new = np.vstack([new, x])


def random_runs(scatter: Scatter, count: int, rng: np.random.Generator) -> Array:
    """A random part of each of up to `count` designs that fill the space."""
    designs = scatter.design.sample(count, rng)
    parts = scatter.drawn(rng.standard_normal((len(designs), scatter.parts.dimension)))
    return np.vstack(
        [scatter.placed(u, part[None]) for u, part in zip(designs, parts, strict=True)]
    )


def _nominal_runs(scatter: Scatter, request: Request) -> Iterator[Array | Repeat]:
    """Those of the usual search, to which the scatter is held at its medians."""
    runs = request.runs
    U, rest = scatter.split(runs.U)
    history = History(U, runs.Y, runs.pending, np.hstack([rest, runs.held]))
    for run in improving_runs(replace(request, domain=scatter.design, runs=history)):
        x = scatter.placed(run.u if isinstance(run, Repeat) else run, scatter.nominal[None])[0]
        yield Repeat(x) if isinstance(run, Repeat) else x


def _factors(indices: Indices, u: Array) -> list[Factor]:
    """To beat the optimum u, with the failures shared among the conditions as they are there."""
    excess, shares = Merit(indices, FIRST_PRICE).excess(u)
    risks = indices.risk * np.clip(shares / indices.overlap, SHARES[1] / 2, 1)
    factors = [Factor(at, -1, index) for at, index in enumerate(-ndtri(risks), 1)]
    if excess < MOST_CORRECTION:
        factors.append(Factor(0, 1, indices.posterior(u[None]).mean[0, 0], is_goal=True))
    return factors


def _most_telling(scatter: Scatter, indices: Indices, u: Array) -> Array:
    """The part of the design u whose run would remove most doubt about its merit."""
    X, at = scatter.placed(u, indices.parts), indices.posterior(u[None])
    shares = Merit(indices, FIRST_PRICE).excess(u)[1]
    slope = max(-ndtri(indices.risk), 1)  # of the logarithm of the odds, in an index
    doubts = np.append(1 / FIRST_PRICE, slope * np.sqrt(shares)) * at.deviation[0]
    return np.asarray(X[np.argmax(doubts**2 @ indices.outputs.explained(X, indices.shares))])
