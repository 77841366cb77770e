"""From the runs so far to the next ones, and to the best. Every kind of study goes through here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from fewdim._design.goal import Goal
from fewdim._design.learning.selection import informative_runs
from fewdim._design.maximise import NEW
from fewdim._design.optimiser.beliefs import Beliefs
from fewdim._design.optimiser.hypervolume import unbeaten
from fewdim._design.optimiser.search import beliefs_of, has_converged, improving_runs
from fewdim._design.policy import History, Policy, Repeat, Request
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread
from fewdim._sampling.designs import distinct
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input

# Designs beyond those already run, among which a repeated proposal's replacement is chosen.
SPARE = 64
# After this many failures and no success, the fault is likelier the program's than the design's.
# Where half of a space fails, they happen once in 256 studies.
HOPELESS = 8
# That of the best design's range.
COVERAGE = 0.9
# An input this near to a bound, on the unit cube, sits on it.
ON_BOUND = 1e-3
# Without a repeated run, the process must put noise between these shares of the cost's deviation.
# Less changes no choice. With more it explains under half of the variance, as it does of any
# function that the runs are too few to resolve.
UNREPEATED_NOISE = (0.05, 0.7)
# The share by which a value moves when a spreadsheet shows it. A whole number is shown in full.
SHOWN, ROUND_OFF = 1e-4, 1e-12


class Best(NamedTuple):
    """A run's position and, if the runs are noisy, the mean of its output with a range."""

    at: int
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None


class CheapRuns(NamedTuple):
    """Runs of a cheaper model. They teach the search, and are never runs of the study."""

    #: Those that the search sees: each input's cells, and outputs that are NaN where one is absent.
    columns: Mapping[str, Sequence[Any]]
    Y: Array
    #: All of them, with the outputs that they have.
    inputs: pd.DataFrame
    outputs: pd.DataFrame


@dataclass(frozen=True)
class Campaign:
    """What stays the same throughout a study."""

    domain: Domain
    goal: Goal
    budget: int | None
    seed: int
    cheap: CheapRuns | None = field(default=None, kw_only=True)
    #: The last history that was asked about, and what is believed of it, so that it is fitted once.
    _believed: list[tuple[History, Beliefs | None]] = field(
        default_factory=list, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if not self.domain.dimension:
            raise ValueError("Every input of the space is fixed, so there is nothing to choose.")

    def holding(self, values: Mapping[str, Any]) -> Self:
        """The campaign with these inputs fixed."""
        return replace(self, domain=self.domain.holding(values)) if values else self

    def coordinates(self, columns: Mapping[str, Sequence[Any]]) -> Array:
        """`History.U` for these cells."""
        return np.column_stack([i.unit(i.numbers(columns[i.name])) for i in self.domain.free])

    def history(self, columns: Mapping[str, Sequence[Any]], Y: Array, pending: Array) -> History:
        """From each input's cells. A fixed input that has none was at its value."""
        if self.cheap is None:
            return self._history(columns, Y, pending)
        # Together, so that both measure a held input's departures on one scale.
        cells = {name: [*own, *self.cheap.columns[name]] for name, own in columns.items()}
        is_cheap = np.arange(len(Y) + len(self.cheap.Y)) >= len(Y)
        both = self._history(cells, np.r_[Y, self.cheap.Y], np.r_[pending, ~is_cheap[is_cheap]])
        return replace(both[~is_cheap], cheap=both[is_cheap & both.placed])

    def _history(self, columns: Mapping[str, Sequence[Any]], Y: Array, pending: Array) -> History:
        fixed = [i for i in self.domain.inputs if i.kind == "fixed" and i.name in columns]
        held = [np.zeros((len(Y), 0)), *(_departures(item, columns[item.name]) for item in fixed)]
        return History(self.coordinates(columns), Y, pending, np.hstack(held))

    def propose(self, history: History, count: int) -> Array:
        """`count` allowed runs, or as many as the space holds. None is a copy by accident."""
        seen = history.U[history.placed & history.as_held]
        new = seen[:0]
        if count <= 0:
            return new
        with one_thread():
            proposed = list(islice(self._policy(self._request(history, count)), count))
        ahead = np.vstack([seen, *(u for u in proposed if not isinstance(u, Repeat))])
        for run in chain(proposed, self._farthest(ahead, count)):
            u = self.domain.repair((run.u if isinstance(run, Repeat) else run)[None])
            if isinstance(run, Repeat) or (abs(np.vstack([seen, new]) - u) > NEW).any(axis=1).all():
                new = np.vstack([new, u])
            if len(new) == count:
                break
        return new

    def eligible(self, history: History) -> Array:
        """Whether each run succeeded, lies in the space, and is within the limits."""
        good = history.done & history.placed & history.as_held & self.goal.within_limits(history.Y)
        good[good] = self.domain.nearly_allowed(history.U[good])
        return np.asarray(good)

    def lowest(self, history: History) -> int | None:
        """The position of the eligible run of least cost, if the study has one cost."""
        if self.goal.learns or self.goal.trades_off:
            return None
        if not (eligible := self.eligible(history)).any():
            return None
        return int(np.argmin(np.where(eligible, self.goal.costs(history.Y)[:, 0], np.inf)))

    def unbeaten(self, history: History) -> Array:
        """For several goals, the positions of the eligible runs whose results no other's beat."""
        eligible = np.flatnonzero(self.eligible(history))
        return np.asarray(eligible[unbeaten(self.goal.costs(history.Y[eligible]))])

    def best(self, history: History) -> Best | None:
        """The eligible run that is believed best. Without noise, that is the `lowest`."""
        if (lowest := self.lowest(history)) is None:
            return None
        with one_thread():
            if (beliefs := self._noisy_beliefs(history)) is None:
                return Best(lowest)
            return self._estimated(history, beliefs, beliefs.believed[0])[0]

    def front(self, history: History) -> list[list[Best]]:
        """The runs that are believed unbeaten, from the best in the first goal to the worst.

        Each has a `Best` for every goal. Without noise, they are the `unbeaten`.
        """
        if not self.goal.trades_off:
            return [[best]] if (best := self.best(history)) else []
        if not len(places := self.unbeaten(history)):
            return []
        with one_thread():
            if beliefs := self._noisy_beliefs(history):
                return [self._estimated(history, beliefs, at) for at in beliefs.front]
        order = np.lexsort(self.goal.costs(history.Y[places]).T[::-1])
        return [[Best(int(at))] * len(self.goal.objectives) for at in places[order]]

    def _beliefs(self, history: History) -> Beliefs | None:
        if not self._believed or self._believed[0][0] is not history:
            self._believed[:] = [(history, beliefs_of(self._request(history, 1)))]
        return self._believed[0][1]

    def _noisy_beliefs(self, history: History) -> Beliefs | None:
        """None unless the results seem noisy."""
        beliefs, request = self._beliefs(history), self._request(history, 1)
        if beliefs and not beliefs.is_repeated and beliefs.suspects_noise():
            noisy, (least, most) = beliefs_of(request, is_noisy=True), UNREPEATED_NOISE
            beliefs = noisy if noisy and least < noisy.noise_share < most else beliefs
        return beliefs if beliefs and beliefs.is_noisy else None

    def _estimated(self, history: History, beliefs: Beliefs, at: int) -> list[Best]:
        """Each goal's mean and its range, at one of the runs that `beliefs` sees."""
        mean, deviation = (part[at] for part in beliefs.estimates)
        warped = mean + deviation * ndtri(0.5 + COVERAGE * np.c_[[0, -1, 1]] / 2)
        costs = np.column_stack([c.unwarped(warped[:, j]) for j, c in enumerate(beliefs.costs)])
        place = int(np.flatnonzero(history.placed & ~history.pending)[beliefs.rows[at]])
        figures = self.goal.costs(costs).T.tolist()  # which undoes itself
        return [Best(place, estimate, *sorted(ends)) for estimate, *ends in figures]

    def has_converged(self, history: History) -> bool:
        """Whether further runs are not expected to find a better design."""
        if self.goal.learns:
            return False
        U = history.U[history.placed & history.as_held & ~history.pending]
        if (size := self.domain.size) <= len(U) and size <= len(
            distinct(U[self.domain.allowed(U)])
        ):
            front = self.front(history)
            if not front or front[0][0].estimate is None:  # only noise makes a repeat worth a run
                return True
        with one_thread():
            return has_converged(self._request(history, 1), self._beliefs(history))

    def on_bounds(self, history: History, at: int) -> dict[str, str]:
        """The inputs of this run that are at the "lower" or the "upper" end of their ranges."""
        return bounds_of(self.domain, history.U[at])

    def _policy(self, request: Request) -> Iterator[Array | Repeat]:
        policy: Policy = informative_runs if self.goal.learns else improving_runs
        return policy(request)

    def _pool(self, count: int, rng: np.random.Generator) -> Array:
        """Runs that fill the space."""
        return self.domain.sample(count, rng)

    def _request(self, history: History, count: int) -> Request:
        runs = replace(history, Y=np.where(history.done[:, None], history.Y, np.nan))[
            history.placed
        ]
        # A study that goes on past its budget has no known end.
        left = 0 if self.budget is None else self.budget - len(history)
        budget = len(runs) + max(left, count) if left > 0 else None
        return Request(self.domain, self.goal, runs, count, budget, self.seed)

    def _farthest(self, seen: Array, count: int) -> Iterator[Array]:
        """About `count` designs or more, each as far as can be from those seen and before it."""
        rng = np.random.default_rng([self.seed, len(seen)])
        pool = self._pool(len(seen) + count + SPARE, rng)
        gaps = cdist(pool, seen).min(axis=1, initial=np.inf)
        while gaps.max() > NEW:
            yield (u := pool[gaps.argmax()])
            gaps = np.minimum(gaps, cdist(pool, u[None])[:, 0])


def bounds_of(domain: Domain, u: Array) -> dict[str, str]:
    """The inputs of a design that are at the "lower" or the "upper" end of their ranges."""
    ends = domain.snapped(np.outer([0, 1], np.ones(len(u))))
    return {
        domain.names[column]: ("lower", "upper")[side]
        for column, side in np.argwhere((abs(ends - u) <= ON_BOUND).T)
        if not domain.unordered[column] and domain.levels[column] != 2
    }


def _departures(item: Input, cells: Sequence[Any]) -> Array:
    """(n, h): how each cell differs from a fixed input's value. h is 0 if none does.

    Numbers give one column of at most 1 in size, on the input's own scale. Each other word gets a
    column, as a choice does. A number counts as the value if a spreadsheet shows them alike.
    """
    same, value = np.isfinite(item.numbers(cells)), item.values[0]
    if isinstance(value, Real):
        x, held = (
            np.array([c if isinstance(c, Real) else math.nan for c in cells], float),
            float(value),
        )
        is_log = item.is_log and held > 0 and not (x <= 0).any()
        steps = np.log(x / held) if is_log else x - held
        steps[same | (abs(x - held) <= (ROUND_OFF if held.is_integer() else SHOWN) * abs(held))] = 0
        size = np.nanmax(abs(steps), initial=0) or 1
        return np.asarray(steps[:, None][:, : int(steps.any())] / size)
    words = np.array([str(cell) for cell in cells], dtype=object)
    return np.asarray(words[:, None] == np.unique(words[~same]), dtype=float)
