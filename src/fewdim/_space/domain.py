"""A space as the unit cube of its free inputs, on which searches and integrals work."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from fewdim._math.arrays import Array
from fewdim._sampling.designs import (
    DECIMALS,
    distinct,
    latin_hypercube,
    normal_scores,
    representatives,
    sobol,
)
from fewdim._space.constraints import Constraint, parse_constraints
from fewdim._space.copula import Copula, Pairs
from fewdim._space.inputs import Input
from fewdim._space.region import Region
from fewdim._space.rounding import Rounding
from fewdim._text.names import Names
from fewdim._text.wording import named

# Under constraints, a plan of up to `MAX_CHOSEN` rows is chosen from a pool of at least `POOL`.
POOL = 512
MAX_CHOSEN = 512
# Points of the cube tried for each one that is needed, before a walk is the quicker way.
TRIES = 16
# Rounds of drawing that find no new design, after which there is taken to be none.
IDLE_ROUNDS = 3
# A run this near to an allowed one may have been rounded from it.
ROUNDED = 1e-3


class Domain:
    """The d inputs that are not fixed, each as its cumulative probability. Rows U are (n, d).

    Attributes
    ----------
    inputs : every `Input`, in the space's order. `free` has the d that are not fixed.
    names, dimension : of the free inputs
    levels : (d,), 0 if continuous, or else the number m of values. Value k is at (k + 0.5) / m.
        A discrete distribution has uneven steps, so it has 0 here, and `repair` snaps it.
    unordered : (d,), whether each is a choice
    continuous, tied : (d,), whether each has no steps, and whether a constraint names it
    equalities : whether each constraint is one
    constraints, constrained : their texts, and whether any binds the inputs
    correlation, copula, correlated : the pairs as given, the law that they give the free inputs'
        coordinates, and whether any two of those are correlated. A fixed input says nothing about
        the others. Constraints cut the correlated distribution.
    dependent : whether the inputs are constrained or correlated
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        constraints: Sequence[str] = (),
        derived: Sequence[Constraint] = (),
        correlation: Pairs | None = None,
    ) -> None:
        """`derived` are further constraints, which were computed and so have no text to parse."""
        self.inputs, self.constraints = list(inputs), list(constraints)
        self.free = [item for item in inputs if item.kind != "fixed"]
        self.names = [item.name for item in self.free]
        self.dimension = len(self.free)
        self.levels = np.array([len(item.values) for item in self.free], dtype=np.int64)
        self.unordered = np.array([item.kind == "choice" for item in self.free], dtype=bool)
        self.continuous = np.array([not item.step for item in self.free], dtype=bool)
        self.correlation = dict(correlation or {})
        self.copula = Copula.of(self.correlation, self.names)
        self.correlated = bool(self.copula.linked.any())
        parsed = [*parse_constraints(constraints, inputs), *derived]
        region = Region(self.free, parsed, self.copula) if parsed else None
        if region and region.is_empty:
            raise ValueError(_why_empty(self.free, parsed))
        self._rounding = Rounding(self.free, parsed)
        self._region = region if region and len(region.columns) else None
        self.constrained = self._region is not None
        self.dependent = self.constrained or self.correlated
        self.tied = np.isin(range(self.dimension), region.columns if region else [])
        self.equalities = self._region.equal if self._region else np.zeros(0, dtype=bool)

    def holding(self, values: Mapping[str, Any]) -> "Domain":
        """The domain with these inputs fixed, at values or at their texts, and its rules kept.

        A number may lie outside the input's range.
        """
        inputs = list(self.inputs)
        names = Names([item.name for item in inputs], "The space", noun="input")
        for name, value in values.items():
            at = names.find(str(name))
            inputs[at] = self.inputs[at].held(value)
        try:
            return Domain(inputs, self.constraints, correlation=self.correlation)
        except ValueError as error:
            held = ", ".join(f"{name}={value}" for name, value in values.items())
            raise ValueError(f"Cannot hold {held}. {error}") from None

    @cached_property
    def size(self) -> float:
        """The number of designs, or inf. An upper bound where they are too many to list."""
        counts = np.array([item.count for item in self.free], dtype=float)
        if self._region is None or self._region.listed is None:
            return float(math.prod(counts.tolist()))
        others = np.delete(counts, self._region.columns)
        return float(math.prod(others.tolist()) * len(self._region.listed))

    def to_unit(self, frame: pd.DataFrame) -> Array:
        """Coordinates, which pass [0, 1] for a row outside the space. NaN where there is none."""
        U = np.empty((len(frame), self.dimension))
        for at, item in enumerate(self.free):
            U[:, at] = item.unit(item.numbers(frame[item.name].to_numpy()))
        return U

    def from_normal(self, E: Array) -> Array:
        """Coordinates that follow the space, rules aside, from independent standard normals (n, d).

        `copula.correlated` does the same from independent points of the cube, but snaps no level.
        """
        return self.snapped(self.copula.correlated(ndtr(E)))

    def to_normal(self, U: Array) -> Array:
        """The inverse of `from_normal`."""
        return normal_scores(self.copula.independent(U))

    def from_unit(self, U: Array) -> pd.DataFrame:
        """Every input in its own units, the fixed ones too, with all of its digits."""
        return self._frame(self.values(U))

    def designs(self, U: Array, precise: bool = False) -> pd.DataFrame:
        """`from_unit` for runs that a user is given: few digits, or some more if `precise`.

        Allowed rows obey the rules exactly as they were written.
        """
        return self._frame(self._rounding(self.values(U), self.meets_constraints(U), precise))

    def _frame(self, X: Array) -> pd.DataFrame:
        free, zeros = dict(zip(self.names, X.T, strict=True)), np.zeros(len(X))
        columns = {}
        for item in self.inputs:
            cells = item.given(free.get(item.name, zeros))
            # Among words, pandas would make NaN of None.
            has_none = item.kind in ("choice", "fixed") and any(v is None for v in item.values)
            columns[item.name] = pd.Series(cells, dtype=object if has_none else None)
        return pd.DataFrame(columns)

    def values(self, U: Array) -> Array:
        """(n, d) floats in the inputs' own units. A choice gives its code."""
        X = np.empty(U.shape)
        for at, item in enumerate(self.free):
            X[:, at] = item.value(U[:, at])
        return X

    def allowed(self, U: Array) -> Array:
        """Whether each row is in the cube, stands at levels, and meets the constraints."""
        at_levels = (abs(self.snapped(U) - U) <= 10.0**-DECIMALS).all(axis=1)
        return np.asarray(at_levels & self.meets_constraints(U))

    def meets_constraints(self, U: Array) -> Array:
        """Whether the values that each row selects do."""
        region = self._region
        return region.allowed(U[:, region.columns]) if region else np.ones(len(U), dtype=bool)

    def nearly_allowed(self, U: Array) -> Array:
        """Whether each row is allowed, or could have been before someone rounded it."""
        return np.asarray((abs(self.repair(U) - U) <= ROUNDED).all(axis=1))

    def slack(self, U: Array) -> Array:
        """(n, constraints): the room that each leaves, which is negative where it is broken."""
        region = self._region
        return region.slack(U[:, region.columns]) if region else np.zeros((len(U), 0))

    def repair(self, U: Array, hold_whole: bool = False) -> Array:
        """The nearest allowed rows. Under constraints, nearness is in the inputs' own values.

        With `hold_whole`, whole numbers change only if the other inputs cannot make up for them.
        """
        U = self.snapped(U)
        if (region := self._region) is not None:
            wrong = np.ix_(~self.meets_constraints(U), region.columns)
            if wrong[0].size:
                U[wrong] = region.repair(U[wrong], hold_whole)
        return U

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """n allowed and distinct rows that fill the space, or all there are if those are fewer."""
        n = int(min(n, self.size))
        if not n or not self.dimension:
            return np.zeros((n, self.dimension))
        if self._region is None:
            U = distinct(self.snapped(self.copula.paired(latin_hypercube(n, self.dimension, rng))))
        else:
            U = distinct(self.draw(max(POOL, 4 * n) if n <= MAX_CHOSEN else n, rng))
            if n <= MAX_CHOSEN and n < len(U):
                U = U[representatives(self.embedded(U), n)]
        idle = 0
        while len(U) < n and idle < IDLE_ROUNDS:
            more = distinct(np.vstack([U, self.draw(max(POOL, 4 * n), rng)]))
            U, idle = more, idle + (len(more) == len(U))
        return U[:n]

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """n allowed rows that follow the inputs' distributions, and so may repeat."""
        latent = self.copula.correlated(sobol(n, self.dimension, rng))
        U = self.snapped(latent)
        if (region := self._region) is None:
            return U
        kept = [U[self.meets_constraints(U)]]
        if len(kept[0]) * TRIES < n:
            tied = region.draw(max(n, POOL), rng)[:n]
            if self.correlated:
                known = region.unsnapped(tied, rng)
                U = self.snapped(self.copula.given(latent, region.columns, known))
            U[:, region.columns] = tied
            return U
        while sum(map(len, kept)) < n:
            U = self.snapped(self.copula.correlated(sobol(n, self.dimension, rng)))
            kept.append(U[self.meets_constraints(U)])
        return np.vstack(kept)[:n]

    def embedded(self, U: Array) -> Array:
        """Coordinates for distances, in which any two values of a choice are 1 apart."""
        parts = [U[:, ~self.unordered]]
        for u, m in zip(U[:, self.unordered].T, self.levels[self.unordered], strict=True):
            parts.append((np.floor(u * m)[:, None] == np.arange(m)) / math.sqrt(2))
        return np.hstack(parts)

    def snapped(self, U: Array) -> Array:
        """Each row within the cube, and at the levels that it selects."""
        U = np.clip(np.asarray(U, dtype=float), 0, 1)
        for at, item in enumerate(self.free):
            if item.step:
                U[:, at] = item.snapped(U[:, at])
        return np.asarray(U)


def _why_empty(inputs: Sequence[Input], constraints: Sequence[Constraint]) -> str:
    """A message that names only the rules which conflict: without any one, there is a design."""
    needed = list(dict.fromkeys(constraint.text for constraint in constraints))
    for text in needed.copy():
        rest = [each for each in constraints if each.text in needed and each.text != text]
        if rest and Region(inputs, rest).is_empty:
            needed.remove(text)
    return (
        f"No values within the inputs' ranges meet {named(needed)}{' at once' * (len(needed) > 1)}."
    )
