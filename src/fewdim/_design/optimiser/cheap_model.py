"""What a search learns from cheap runs: a process for each of their outputs, and where to start.

The means of those processes are features of every costly one. So the costly runs' evidence decides
how far to follow them, in whatever units.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fewdim._design.goal import Goal
from fewdim._design.maximise import Ball, maximise
from fewdim._design.optimiser.beliefs import clipped
from fewdim._design.optimiser.fitting import fit
from fewdim._design.optimiser.processes import Features, Processes
from fewdim._design.policy import History, Request
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Evaluations of the evidence for each output. The fit is made once, so it can be thorough.
EVALUATIONS = 120
# The best design is sought from this many of the runs, as the limits harden through these widths.
STARTS, WIDTHS = 3, (0.1, 0.02)
# The price of passing a limit, where the cost counts 1, and that of the squared distance from the
# centre. The second keeps an input that the cheap model hardly sees away from its bounds.
FINE, PULL = 10.0, 0.1


class CheapModel:
    """A `Guide`, from cheap runs in which an output that they lack is NaN throughout."""

    def __init__(self, domain: Domain, goal: Goal, runs: History) -> None:
        self.domain, self._runs, self._n_goals = domain, runs, len(goal.objectives)
        self.outputs = np.flatnonzero(np.ptp(runs.Y, axis=0) > 0)
        Y, ends = np.c_[goal.costs(runs.Y), runs.Y[:, self._n_goals :]], _ends(goal)
        features, fitted, spreads, limits = Features.of(domain, runs.X), [], [], []
        for j, at in enumerate(self.outputs):
            y, own = Y[:, at], [(sign, end) for sign, end in ends[at] if np.isfinite(end)]
            focus = np.clip(own[0][1], y.min(), y.max()) if own and at >= self._n_goals else y.min()
            fitted.append(p := fit(features, runs.X, clipped(y, focus, len(y)), focus, EVALUATIONS))
            spreads.append(p.scale * p.values.std())
            limits += [(j, sign, p.warped(end) / spreads[j]) for sign, end in own]
        self._processes, self._spreads = Processes(features, runs.X, fitted), np.array(spreads)
        limited, signs, thresholds = np.reshape(limits, (-1, 3)).T
        #: A design whose outputs are f passes the limits by ``signs @ f - ends``.
        self.signs = signs[:, None] * (limited[:, None] == np.arange(len(fitted)))
        self.ends = signs * thresholds

    def __call__(self, U: Array) -> Array:
        return np.asarray(self._processes.posterior(U).mean / self._spreads)

    def with_slopes(self, u: Array) -> tuple[Array, Array]:
        found, slopes, _ = self._processes.with_slopes(u)
        return found.mean / self._spreads, slopes / self._spreads[:, None]

    @cached_property
    def best_designs(self) -> Array:
        """The best allowed design for each goal that it has, or else one within the limits."""
        domain, single = self.domain, np.eye(len(self.outputs))
        centre, designs = np.full(domain.dimension, 0.5), []
        for weights in list(single[self.outputs < self._n_goals]) or [0 * single[0]]:
            U, ball = domain.repair(np.vstack([centre, self._runs.U])), Ball(domain, centre, np.inf)
            for width, starts in zip(WIDTHS, (STARTS, 1), strict=True):
                U = maximise(_Merit(self, weights, width), ball, U, U[:0], starts, True)[0][None]
            designs.append(U[0])
        return np.array(designs)


class _Merit(NamedTuple):
    """An `Acquisition`: ``-weights . f - FINE sum softplus(excess) - PULL |u - centre|^2``."""

    model: CheapModel
    weights: Array
    width: float  #: of the softplus

    def __call__(self, U: Array) -> Array:
        return self._value(U, self.model(U))

    def with_slope(self, u: Array) -> tuple[float, Array]:
        f, slopes = self.model.with_slopes(u)
        by_f = self.weights + FINE * expit(self._excess(f)) @ self.model.signs
        return float(self._value(u, f)), -by_f @ slopes - 2 * PULL * self._offsets(u)

    def _value(self, U: Array, F: Array) -> Array:
        fines = FINE * self.width * np.logaddexp(0, self._excess(F)).sum(axis=-1)
        return np.asarray(-F @ self.weights - fines - PULL * (self._offsets(U) ** 2).sum(axis=-1))

    def _excess(self, F: Array) -> Array:
        return np.asarray((F @ self.model.signs.T - self.model.ends) / self.width)

    def _offsets(self, U: Array) -> Array:
        return U[..., ~self.model.domain.unordered] - 0.5


def _ends(goal: Goal) -> list[list[tuple[int, float]]]:
    """Each output's limits as (sign, end), on its cost if it is a goal."""
    ends = [goal.limits.get(name, (-np.inf, np.inf)) for name in goal.outputs]
    for at, (sense, _) in enumerate(goal.objectives):
        if sense == "maximize":
            ends[at] = -ends[at][1], -ends[at][0]
    return [[(-1, lower), (1, upper)] for lower, upper in ends]


class _Question:
    """The arguments of a `CheapModel`, which are equal if they would give the same one."""

    def __init__(self, domain: Domain, goal: Goal, runs: History) -> None:
        self.arguments = domain, goal, runs
        inputs = [
            (item.name, item.kind, item.low, item.high, item.values) for item in domain.inputs
        ]
        self._key = repr((inputs, domain.constraints, goal)), runs.X.tobytes(), runs.Y.tobytes()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Question) and self._key == other._key


def cheap_model(request: Request) -> CheapModel | None:
    """That of the cheap runs beside a study's, if there are any. It is fitted once in a process."""
    runs = request.runs.cheap
    return None if runs is None else _answer(_Question(request.domain, request.goal, runs))


@lru_cache(maxsize=8)
def _answer(question: _Question) -> CheapModel:
    return CheapModel(*question.arguments)
