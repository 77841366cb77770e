"""What a search believes after its runs: a process for the goal, each limit, and failure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._design.failures import classify
from fewdim._design.optimiser.acquisition import Term
from fewdim._design.optimiser.features import Features
from fewdim._design.optimiser.fitting import Fit, fit
from fewdim._design.optimiser.process import Process, Processes
from fewdim._design.runs import Runs
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Evaluations of the evidence in one fit. The goal must be known more exactly than a limit.
GOAL_EVALUATIONS, LIMIT_EVALUATIONS = 60, 40
# The chance of success counts this many times, since a failed run tells nothing of any output.
FAILURE_POWER = 3.0
# Some programs answer a bad design with a value like 1e20. Values are cut off at this many times
# the distance of a good run in the first plan, which the output's bend can still take in.
WIDEST = 1e4
# A gain below this share of the goal's spread is not worth a run.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Surrogates:
    features: Features
    U: Array  #: the runs that succeeded, and then those that failed
    processes: list[Process]  #: the goal's comes first
    conditions: list[Term]  #: what a run must meet: the limits, and success
    centre: Array  #: the best run, or the nearest to the limits if none is within them
    best: float  #: the goal's process there, or inf if no run is within the limits
    negligible: float  #: a gain, on the scale of the goal's process
    has_failures: bool  #: if so, the last process and the last condition are about failure

    @classmethod
    def of(cls, domain: Domain, runs: Runs, places: Array, eligible: Array, first: int) -> Self:
        """For runs that have ended, of which the `first` were a plan. `places` ranks them."""
        features, done = Features.of(domain), ~runs.failed
        U, y, eligible = runs.U[done], runs.goal[done], eligible[done]
        at = int(places[done].argmin())
        goal = _fitted(
            features, U, y, y[at] if eligible.any() else y.min(), first, GOAL_EVALUATIONS
        )
        processes, conditions = [goal.process], []
        for column, lower, upper in zip(runs.limited[done].T, runs.lower, runs.upper, strict=True):
            ends = [(sign, end) for sign, end in ((-1, lower), (1, upper)) if np.isfinite(end)]
            if not ends or not np.ptp(column):
                continue
            focus = lower if column[at] - lower < upper - column[at] else upper
            if ((lower <= column) & (column <= upper)).any():
                focus = np.clip(focus, column.min(), column.max())
            limit = _fitted(features, U, column, focus, first, LIMIT_EVALUATIONS)
            conditions += [Term(len(processes), sign, limit.warped(end)) for sign, end in ends]
            processes.append(limit.process)
        known = np.vstack([U, runs.U[runs.failed]])
        if runs.failed.any():
            failure = classify(features, known, np.arange(len(known)) >= len(U))
            blur = np.sqrt(failure.nugget)
            conditions.append(Term(len(processes), 1, 0.0, blur=blur, power=FAILURE_POWER))
            processes.append(failure)
        best = np.inf
        if eligible.any():
            # With noise the least value is partly luck, so the process says which run is best.
            means = np.where(eligible, Processes(features, U, processes[:1]).predict(U)[0][0], best)
            at, best = int(means.argmin()), means.min()
        gain = NEGLIGIBLE * (np.quantile(y[:first], 0.5, method="lower") - y.min())
        negligible = goal.warped(y[at] + gain) - goal.warped(y[at])
        centre = domain.repair(U[at][None])[0]
        return cls(features, known, processes, conditions, centre, best, negligible, not done.all())

    @property
    def directions(self) -> Array:
        """(rank, d): the goal's directions, in the ordered inputs."""
        A, ordered = self.processes[0].kernel.directions, self.features.ordered
        directions = np.zeros((len(A), self.U.shape[1]))
        directions[:, ordered] = A[:, : len(ordered)]
        return directions

    @property
    def resolution(self) -> float:
        """The step from a minimum at which the goal's curvature begins to show above its noise."""
        goal = self.processes[0]
        return float(goal.nugget**0.25 / np.sqrt(np.trace(goal.kernel.metric)))

    def expecting(self, waiting: Array) -> tuple[Processes, float]:
        """The processes and the best value, if the runs `waiting` turn out as predicted."""
        processes = Processes(self.features, np.vstack([self.U, waiting]), self.processes)
        if not len(waiting):
            return processes, self.best
        means = processes.predict(waiting)[0]
        met = np.ones(len(waiting), dtype=bool)
        for term in self.conditions:
            met &= term.sign * (term.threshold - means[term.process]) >= 0
        return processes, float(means[0][met].min(initial=self.best))


def _fitted(
    features: Features, U: Array, y: Array, focus: float, first: int, evaluations: int
) -> Fit:
    distances = abs(y[:first] - focus)
    if distances.any():
        reach = WIDEST * np.quantile(distances[distances > 0], 0.25, method="higher")
        y = np.clip(y, focus - reach, focus + reach)
    return fit(features, U, y, focus, evaluations)
