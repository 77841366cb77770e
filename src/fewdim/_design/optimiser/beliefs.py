"""What a search believes after its runs: of the objective, of each limit, and of failure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._design.failures import classify
from fewdim._design.goal import Goal
from fewdim._design.optimiser.acquisition import Factor
from fewdim._design.optimiser.fitting import fit
from fewdim._design.optimiser.processes import Features, OutputProcess, Processes
from fewdim._design.policy import History
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Evaluations of the evidence in one fit. The cost must be known more exactly than a limit.
COST_EVALUATIONS, LIMIT_EVALUATIONS = 60, 40
# The chance of success counts this many times, since a failed run tells nothing of any output.
FAILURE_POWER = 3.0
# Some programs answer a bad design with a value like 1e20. Values are cut off at this many times
# the distance of a good run in the first plan, which the output's warp can still take in.
WIDEST = 1e4
# A gain below this share of the cost's spread is not worth a run.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Beliefs:
    features: Features
    U: Array  #: the runs that succeeded, and then those that failed
    outputs: list[OutputProcess]  #: the cost's comes first
    conditions: list[Factor]  #: what a run must meet: the limits, and success
    centre: Array  #: the best run, or the nearest to the limits if none is within them
    best: float  #: the cost's process there, or inf if no run is within the limits
    negligible: float  #: a gain, on the scale of the cost's process
    has_failures: bool  #: if so, the last output and the last condition are about failure

    @classmethod
    def of(
        cls, domain: Domain, goal: Goal, runs: History, places: Array, eligible: Array, first: int
    ) -> Self:
        """For runs that have ended, of which the `first` were a plan. `places` ranks them."""
        features, done = Features.of(domain), runs.done
        U, Y, eligible = runs.U[done], runs.Y[done], eligible[done]
        y, at = goal.costs(Y)[:, 0], int(places[done].argmin())
        focus = y[at] if eligible.any() else y.min()
        cost = _fitted(features, U, y, focus, first, COST_EVALUATIONS)
        outputs, conditions = [cost], []
        for column, lower, upper in zip(goal.limited(Y).T, *goal.ends, strict=True):
            ends = [(sign, end) for sign, end in ((-1, lower), (1, upper)) if np.isfinite(end)]
            if not ends or not np.ptp(column):
                continue
            focus = lower if column[at] - lower < upper - column[at] else upper
            if ((lower <= column) & (column <= upper)).any():
                focus = np.clip(focus, column.min(), column.max())
            limit = _fitted(features, U, column, focus, first, LIMIT_EVALUATIONS)
            conditions += [Factor(len(outputs), sign, float(limit.warped(e))) for sign, e in ends]
            outputs.append(limit)
        known = np.vstack([U, runs.U[~done]])
        if not done.all():
            conditions.append(Factor(len(outputs), 1, 0.0, is_noisy=True, power=FAILURE_POWER))
            outputs.append(classify(features, known, np.arange(len(known)) >= len(U)))
        best = np.inf
        if eligible.any():
            # With noise the least value is partly luck, so the process says which run is best.
            means = np.where(eligible, Processes(features, U, [cost]).posterior(U).mean[:, 0], best)
            at, best = int(means.argmin()), means.min()
        gain = NEGLIGIBLE * (np.quantile(y[:first], 0.5, method="lower") - y.min())
        negligible = float(cost.warped(y[at] + gain) - cost.warped(y[at]))
        centre = domain.repair(U[at][None])[0]
        return cls(features, known, outputs, conditions, centre, best, negligible, not done.all())

    @property
    def directions(self) -> Array:
        """(rank, d): the cost's directions, in the ordered inputs."""
        A, ordered = self.outputs[0].directions, self.features.ordered
        directions = np.zeros((len(A), self.U.shape[1]))
        directions[:, ordered] = A[:, : len(ordered)]
        return directions

    def expecting(self, waiting: Array) -> tuple[Processes, float]:
        """The processes and the best value, if the runs `waiting` turn out as predicted."""
        processes = Processes(self.features, np.vstack([self.U, waiting]), self.outputs)
        if not len(waiting):
            return processes, self.best
        means, met = processes.posterior(waiting).mean, np.ones(len(waiting), dtype=bool)
        for factor in self.conditions:
            met &= factor.sign * (factor.threshold - means[:, factor.output]) >= 0
        return processes, float(means[met, 0].min(initial=self.best))


def _fitted(
    features: Features, U: Array, y: Array, focus: float, first: int, evaluations: int
) -> OutputProcess:
    distances = abs(y[:first] - focus)
    if distances.any():
        reach = WIDEST * np.quantile(distances[distances > 0], 0.25, method="higher")
        y = np.clip(y, focus - reach, focus + reach)
    return fit(features, U, y, focus, evaluations)
