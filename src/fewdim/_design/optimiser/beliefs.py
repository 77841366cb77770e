"""What a search believes after its runs: of each cost, of each limit, and of failure."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist, pdist

from fewdim._design.failures import classify
from fewdim._design.goal import Goal
from fewdim._design.maximise import NEW, Ball
from fewdim._design.optimiser.acquisition import ExpectedImprovement, Factor
from fewdim._design.optimiser.fitting import Fitting
from fewdim._design.optimiser.hypervolume import layers
from fewdim._design.optimiser.processes import Features, Guide, OutputProcess, Processes
from fewdim._design.policy import History
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# A fit's time grows as the cube of its runs. It sees this many, or this many for each input.
MOST_RUNS, MOST_RUNS_PER_INPUT = 300, 3
# Evaluations of the evidence in one fit. The cost must be known more exactly than a limit.
COST_EVALUATIONS, LIMIT_EVALUATIONS = 60, 40
# The chance of success counts this many times, since a failed run tells nothing of any output.
FAILURE_POWER = 3.0
# Some programs answer a bad design with a value like 1e20. Values are cut off at this many times
# the distance of a good run in the first plan, which the output's warp can still take in.
WIDEST = 1e4
# Until a run is within the limits, a search seeks only those. With a cheap model it also knows the
# cost, and keeps that from rising past the highest so far by more than this share of their range.
HEADROOM = 0.5
# Noise counts if it is over this share of the cost's spread.
LEAST_NOISE = 1e-3
# It shows as slopes between this many nearest pairs of runs that are this many times those between
# far ones. Those of a function without noise are no steeper, and flatten near its minimum.
NEAREST_PAIRS, STEEPER = 4, 3.0


class Beliefs:
    """For runs that have ended, of which the `first` were a plan. Processes are fitted when read.

    Attributes
    ----------
    places : each run's place. Those that could be the answer come first, by cost.
    standing : the same in each cost (n, k), so that a run beats another if it is ahead in all
    in_space : whether each run lies in today's space
    rows : the positions of the runs that the processes see: those done, then those that failed
    X : their inputs
    C : the costs (n, k) of those done, of which `y` is the first
    eligible : whether each of those could be the answer
    spreads : how much better the least of each cost is than a typical one. `spread` is the first.
    is_repeated : whether a design was run twice
    is_noisy : whether a cost then changed, or the caller says so
    """

    def __init__(
        self,
        domain: Domain,
        goal: Goal,
        runs: History,
        first: int,
        is_noisy: bool = False,
        guide: Guide | None = None,
    ) -> None:
        self.domain, self._goal, self._first = domain, goal, first
        self.in_space = domain.nearly_allowed(runs.U) & runs.as_held
        self.places, self.standing, eligible = ranks(runs, goal, self.in_space)
        seen = most_useful(self.places, max(MOST_RUNS, MOST_RUNS_PER_INPUT * domain.dimension))
        done = np.flatnonzero(seen & runs.done)
        C = goal.costs(runs.Y[done])
        lead = np.quantile(C[:first], 0.5, axis=0, method="lower") - C.min(axis=0)
        self.spreads = np.where(lead, lead, np.ptp(C, axis=0))
        self.spread = float(self.spreads[0])
        copies = np.tril(cdist(runs.X[done], runs.X[done], "chebyshev") < NEW / 2, -1)
        self.is_repeated = bool(copies.any())
        self.is_noisy = is_noisy or bool(
            (abs(C[:, None] - C)[copies] > LEAST_NOISE * self.spreads).any()
        )
        if not self.is_noisy:  # an exact copy would leave roughness no nugget
            done = done[~copies.any(axis=1)]
        self.rows = np.r_[done, np.flatnonzero(seen & runs.failed)]
        self.X, self._Y, self.eligible = runs.X[self.rows], runs.Y[done], eligible[done]
        self.C, self._done = goal.costs(self._Y), runs.X[done]
        self.y = self.C[:, 0]
        self.features = Features.of(domain, self.X, guide)
        self.has_failures = len(done) < len(self.rows)

    @cached_property
    def lowest(self) -> int:
        """Among the runs that are done, the best that was seen, or the nearest to the limits."""
        return int(self.places[self.rows[: len(self.y)]].argmin())

    def suspects_noise(self) -> bool:
        """Whether runs that are near in a cost's metric differ as much as noise makes them."""
        return any(self._seems_noisy(int(at)) for at in np.flatnonzero(self.spreads))

    def _seems_noisy(self, at: int) -> bool:
        cost, focus = self.costs[at], self._foci[at]
        y = clipped(self.C[:, at], focus, self._first)
        Z = self.features(self._done, cost.input_warp)[0]
        order = np.argsort(distances := pdist(Z @ cost.projection.T))
        squares = np.square(pdist(y[:, None] / np.ptp(y)) / np.maximum(distances, NEW**2))[order]
        if squares[:NEAREST_PAIRS].mean() <= STEEPER**2 * squares[len(order) // 2 :].mean():
            return False
        fitting = Fitting.of(self.features, self._done, y, focus, self._noise(y), at)
        process = fitting.process(COST_EVALUATIONS)
        floor = process.warped(y.min() + LEAST_NOISE * self.spreads[at]) - process.warped(y.min())
        return bool(process.scale * process.nugget**0.5 > floor)

    @cached_property
    def costs(self) -> list[OutputProcess]:
        return [self._fitting(self.y, self._foci[0], 0).process(COST_EVALUATIONS)]

    @property
    def cost(self) -> OutputProcess:
        return self.costs[0]

    @property
    def noise_share(self) -> float:
        """The noise's standard deviation over the cost's, as warped, in the noisiest cost."""
        return float(max(c.nugget**0.5 / c.values.std() for c in self.costs if c.values.any()))

    @cached_property
    def estimates(self) -> tuple[Array, Array]:
        """The mean costs (n, k) of the runs that are done, and their deviations, as warped.

        With noise a low value is partly luck, so the processes say which runs are best. A process
        takes its own level as known, but n runs know no mean better than noise / sqrt(n).
        """
        found = Processes(self.features, self._done, self.costs).posterior(self._done)
        return found.mean, np.maximum(found.deviation, found.noise / np.sqrt(len(self.y)))

    @cached_property
    def believed(self) -> tuple[int, float, float]:
        """The eligible run of least mean cost, with that mean and its deviation, as warped."""
        mean, deviation = self.estimates
        at = int(np.where(self.eligible, mean[:, 0], np.inf).argmin())
        return at, float(mean[at, 0]), float(deviation[at, 0])

    @cached_property
    def front(self) -> Array:
        """Among the runs that are done, the eligible ones that are believed unbeaten."""
        return np.array([self.believed[0]] * int(self.eligible.any()), dtype=int)

    @cached_property
    def _constraints(self) -> tuple[list[OutputProcess], list[Factor]]:
        outputs: list[OutputProcess] = []
        conditions, before = [], self.C.shape[1] - 1
        for name, lower, upper in zip(self._goal.limits, *self._ends, strict=True):
            y = self._Y[:, output := self._goal.outputs.index(name)]
            ends = [(sign, end) for sign, end in ((-1, lower), (1, upper)) if np.isfinite(end)]
            if not ends or not np.ptp(y):
                continue
            focus = lower if y[self.lowest] - lower < upper - y[self.lowest] else upper
            if ((lower <= y) & (y <= upper)).any():
                focus = np.clip(focus, y.min(), y.max())
            outputs.append(limit := self._fitting(y, focus, output).process(LIMIT_EVALUATIONS))
            at = before + len(outputs)
            conditions += [Factor(at, sign, float(limit.warped(end))) for sign, end in ends]
        if self.has_failures:
            outputs.append(classify(self.features, self.X, np.arange(len(self.X)) >= len(self.y)))
            at = before + len(outputs)
            conditions.append(Factor(at, 1, 0.0, is_noisy=True, power=FAILURE_POWER))
        return outputs, conditions

    @property
    def _ends(self) -> Array:
        """(2, m): the limits that are conditions."""
        return self._goal.ends

    @property
    def conditions(self) -> list[Factor]:
        """What a run must meet: the limits, and last, if any run has failed, success."""
        return self._constraints[1]

    @cached_property
    def incumbent(self) -> tuple[Array, float]:
        """Where to search from, and the warped cost to beat: inf if no run is within the limits.

        A run outside today's space stands for the nearest design inside, as that is predicted.
        """
        at, best = self.believed[:2] if self.eligible.any() else (self.lowest, np.inf)
        U, outside = (
            self._done[:, : self.domain.dimension],
            ~self.in_space[self.rows[: len(self.y)]],
        )
        if outside.any():
            nearest = self.domain.repair(U[outside])
            costs = self._costs_within_limits(self._processes(self.X), nearest)[:, 0]
            if costs.min() < best:
                return nearest[costs.argmin()], min(best, costs[costs < np.inf].max())
        return self.domain.repair(U[at][None])[0], best

    @property
    def directions(self) -> Array:
        """(rank, d): the costs' directions, in the ordered inputs."""
        A, ordered = np.vstack([cost.directions for cost in self.costs]), self.features.ordered
        directions = np.zeros((len(A), self.domain.dimension))
        directions[:, ordered] = A[:, : len(ordered)] / self.features.span
        return directions

    def warped_gain(self, share: float) -> float:
        """This share of the spread, as a gain on the scale of the cost's process."""
        y = self.y[self.lowest]
        return float(self.cost.warped(y + share * self.spread) - self.cost.warped(y))

    def expecting(self, waiting: Array) -> tuple[Processes, float]:
        """The processes and the cost to beat, if the runs `waiting` turn out as predicted."""
        processes, best = self._processes(np.vstack([self.X, waiting])), self.incumbent[1]
        if len(here := waiting[~waiting[:, self.domain.dimension :].any(axis=1)]):
            best = min(best, float(self._costs_within_limits(processes, here).min()))
        return processes, best

    def acquisition(self, waiting: Array, inflation: float) -> ExpectedImprovement:
        """What a run promises after those `waiting`, with this factor on the cost's deviation."""
        processes, best = self.expecting(waiting)
        if best == np.inf and self.features.guide:
            best = 1 + HEADROOM
        gain = [Factor(0, 1, best, inflation, is_goal=True)] if best < np.inf else []
        return ExpectedImprovement(processes, self.conditions + gain)

    def centre(
        self, acquisition: ExpectedImprovement, radius: float, rng: np.random.Generator
    ) -> Array:
        """The design from which to take a step of this size."""
        return self.incumbent[0]

    def candidates(self, ball: Ball, rng: np.random.Generator) -> Array:
        return ball.candidates(self.directions, rng)

    def has_stalled(self, latest: int, share: float) -> bool:
        """Whether this many of the latest runs gained less than this share."""
        costs = np.where(self.eligible, self.y, np.inf)
        return bool(costs[:-latest].min(initial=np.inf) < costs.min() + share * self.spread)

    def _processes(self, X: Array) -> Processes:
        return Processes(self.features, X, [*self.costs, *self._constraints[0]])

    def _costs_within_limits(self, processes: Processes, U: Array) -> Array:
        """The predicted costs (n, k), which are inf where a run is expected to fail a condition."""
        means, met = processes.posterior(U).mean, np.ones(len(U), dtype=bool)
        for factor in self.conditions:
            met &= factor.sign * (factor.threshold - means[:, factor.output]) >= 0
        return np.where(met[:, None], means[:, : len(self.costs)], np.inf)

    @property
    def _foci(self) -> list[float]:
        """The value at which each cost's process is most exact."""
        return list((self.C[self.eligible] if self.eligible.any() else self.C).min(axis=0).tolist())

    def _fitting(self, y: Array, focus: float, output: int) -> Fitting:
        y = clipped(y, focus, self._first)
        noise = self.is_noisy and self._noise(y)
        return Fitting.of(self.features, self._done, y, focus, noise, output)

    def _noise(self, y: Array) -> float:
        """Roughly, from the nearest pairs of runs."""
        nearest = np.argsort(pdist(self.features(self._done, 0.0)[0]))[:NEAREST_PAIRS]
        differences = pdist(y[:, None], "cityblock")[nearest]
        return float(differences.mean())


def clipped(y: Array, focus: float, first: int) -> Array:
    """The values y, of which the `first` were a plan, without any that are absurdly far off."""
    distances = abs(y[:first] - focus)
    if distances.any():
        reach = WIDEST * np.quantile(distances[distances > 0], 0.25, method="higher")
        y = np.clip(y, focus - reach, focus + reach)
    return y


def ranks(runs: History, goal: Goal, in_space: Array) -> tuple[Array, Array, Array]:
    """Each run's place, its standing, and whether it could be the answer.

    Those that could come first, by cost or by their layer of fronts. The others follow by how far
    they exceed the limits, and then come the runs outside the space, and those that failed.
    """
    limited, (lower, upper) = goal.limited(runs.Y), goal.ends
    excess = np.maximum(np.maximum(lower - limited, limited - upper), 0)
    typical = [np.median(column[column > 0]) if (column > 0).any() else 1 for column in excess.T]
    total = np.where(runs.failed, np.inf, np.log1p(excess / typical).sum(axis=1))
    costs, eligible = goal.costs(runs.Y), in_space & (total == 0)

    def by(key: Array) -> Array:
        return np.argsort(np.lexsort([key, total, ~in_space, runs.failed]))

    standing, layer = np.column_stack([by(cost) for cost in costs.T]), costs[:, 0].copy()
    if goal.trades_off:
        layer[eligible] = layers(costs[eligible])
    return by(layer), standing, eligible


def most_useful(places: Array, most: int) -> Array:
    """Which runs to fit: in equal parts the best, the latest, and others from all of the table."""
    n, part = len(places), most // 3
    kept = (places < part) | (np.arange(n) >= n - part)
    others = np.flatnonzero(~kept)
    room = min(most - kept.sum(), len(others))
    kept[others[np.linspace(0, len(others) - 1, room).round().astype(int)]] = True
    return np.asarray(kept)
