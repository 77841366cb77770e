"""From the runs so far to the next ones, and to the best. Every kind of study goes through here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fewdim._design.goal import Goal
from fewdim._design.learning.selection import informative_runs
from fewdim._design.optimiser.search import improving_runs
from fewdim._design.policy import History, Policy, Request
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input

# Two runs are the same if no coordinate differs by more. A spreadsheet keeps about ten digits.
SAME = 1e-10
# Designs beyond those already run, among which a repeated proposal's replacement is chosen.
SPARE = 64
# After this many failures and no success, the fault is likelier the program's than the design's.
# Where half of a space fails, they happen once in 256 studies.
HOPELESS = 8


@dataclass(frozen=True)
class Campaign:
    """What stays the same throughout a study."""

    domain: Domain
    goal: Goal
    budget: int | None
    seed: int

    def __post_init__(self) -> None:
        if not self.domain.dimension:
            raise ValueError("Every input of the space is fixed, so there is nothing to choose.")

    def coordinates(self, columns: Mapping[str, Sequence[Any]]) -> Array:
        """`History.U` for these cells. A run with another value of a fixed input has no place."""
        U = np.column_stack([i.unit(i.numbers(columns[i.name])) for i in self.domain.free])
        for item in self.domain.inputs:
            if item.kind == "fixed" and item.name in columns:
                U[~_is_at_value(item, columns[item.name])] = np.nan
        return U

    def propose(self, history: History, count: int) -> Array:
        """`count` allowed runs that are new, or as many as the space still holds."""
        seen = history.U[history.placed]
        if math.isfinite(self.domain.size):
            inside = np.unique(seen[self.domain.allowed(seen)].round(9), axis=0)
            count = int(min(count, self.domain.size - len(inside)))
        if count <= 0:
            return seen[:0]
        request, new = self._request(history, count), seen[:0]
        policy: Policy = informative_runs if self.goal.learns else improving_runs
        with one_thread():
            proposed = self.domain.repair(np.vstack([new, *islice(policy(request), count)]))
        for u in chain(proposed, self._farthest(np.vstack([seen, proposed]), count)):
            if not (abs(np.vstack([seen, new]) - u).max(axis=1) <= SAME).any():
                new = np.vstack([new, u])
            if len(new) == count:
                break
        return new

    def eligible(self, history: History) -> Array:
        """Whether each run succeeded, lies in the space, and is within the limits."""
        good = history.done & history.placed & self.goal.within_limits(history.Y)
        good[good] = self.domain.nearly_allowed(history.U[good])
        return np.asarray(good)

    def best(self, history: History) -> int | None:
        """The position of the best eligible run. A study that only learns has none."""
        if self.goal.learns or not (eligible := self.eligible(history)).any():
            return None
        return int(np.argmin(np.where(eligible, self.goal.costs(history.Y)[:, 0], np.inf)))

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
        pool = self.domain.sample(len(seen) + count + SPARE, rng)
        gaps = cdist(pool, seen).min(axis=1, initial=np.inf)
        while gaps.max() > SAME:
            yield (u := pool[gaps.argmax()])
            gaps = np.minimum(gaps, cdist(pool, u[None])[:, 0])


def _is_at_value(item: Input, cells: Sequence[Any]) -> Array:
    """Whether each cell holds a fixed input's value, to the digits that a spreadsheet shows."""
    same, value = np.isfinite(item.numbers(cells)), item.values[0]
    if isinstance(value, Real):
        near = [isinstance(c, Real) and math.isclose(c, value, rel_tol=1e-4) for c in cells]
        same |= np.array(near, dtype=bool)
    return np.asarray(same)
