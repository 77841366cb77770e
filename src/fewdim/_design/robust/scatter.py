"""A space of designs and a space of scatter, joined into the space of what is simulated."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from fewdim._math.arrays import Array
from fewdim._space.constraints import parse_constraints
from fewdim._space.domain import Domain
from fewdim._space.inputs import OUTER, Input, fixed, input_from
from fewdim._text.names import Names
from fewdim._text.wording import quoted

# Scatter changes an output less than the design does. So its usual range takes only one part in
# this many of its side of the cube, across which a process expects a few turns.
WIDENING = 2.0
# The step on the cube of the differences that give a simulated value's slope in the design's.
STEP = 1e-6
# A run that is this near on the cube to the nominal part was rounded from it.
NOMINAL = 1e-3
# Runs that spread less than this in some direction differ there only by rounding.
UNVARIED = 1e-4


class Scatter:
    """How a design u (d,) and a part (D,) make a run (D,) on the cube of `simulated`.

    A part holds the coordinates of the inputs that the design leaves open. For a free input of the
    design it holds the deviation, in the input's own units.
    """

    def __init__(self, design: Domain, parts: Domain) -> None:
        if parts.constraints:
            raise ValueError("The scatter cannot have constraints. Give it a correlation instead.")
        self.design, self.parts = design, parts
        designed, drawn = ({item.name: item for item in each.inputs} for each in (design, parts))
        shared = [name for name in designed if name in drawn]
        inputs = {name: _alone(item) for name, item in drawn.items()}
        inputs = designed | inputs | {name: _sum(designed[name], drawn[name]) for name in shared}
        # A rule binds the design. A deviation may take a part past it.
        deviates = np.isin(design.names, shared)
        parsed = parse_constraints(design.constraints, design.inputs)
        passed = {rule.text for rule in parsed if rule.weights[deviates].any()}
        # Parsing puts a number in a fixed input's place, so any rule may have named one.
        is_held = any(designed[name].kind == "fixed" for name in shared)
        rules = [] if is_held else design.constraints
        self.simulated = Domain(list(inputs.values()), [r for r in rules if r not in passed])
        #: Where the design's free inputs are among those of `simulated`.
        self.columns = np.array([self.simulated.names.index(n) for n in design.names], dtype=int)
        self._deviating = np.flatnonzero(deviates).tolist()
        self._constants = {
            name: sum(
                float(i.values[0]) for i in (designed[name], drawn[name]) if i.kind == "fixed"
            )
            for name in shared
        }
        self.nominal = self.drawn(np.zeros((1, parts.dimension)))[0]

    def holding(self, values: Mapping[str, Any]) -> "Scatter":
        """With these inputs fixed. One that is in both spaces keeps its deviation."""
        names = [item.name for item in self.simulated.inputs]
        known = Names(names, "The space with its scatter", noun="input")
        held = {names[known.find(str(name))]: value for name, value in values.items()}
        designed = {i.name: held.pop(i.name) for i in self.design.inputs if i.name in held}
        return Scatter(self.design.holding(designed), self.parts.holding(held))

    def drawn(self, E: Array) -> Array:
        """Parts (n, D), from independent standard normal scores (n, s)."""
        values = dict(
            zip(self.parts.names, self.parts.values(self.parts.from_normal(E)).T, strict=True)
        )
        parts = np.zeros((len(E), self.simulated.dimension))
        for at, item in enumerate(self.simulated.free):
            parts[:, at] = values.get(item.name, 0) + self._constants.get(item.name, 0)
            if at not in self.columns:
                parts[:, at] = item.unit(parts[:, at])
        return parts

    def placed(self, u: Array, parts: Array) -> Array:
        """(n, D): the runs that these parts of the design u are."""
        X = parts.copy()
        X[:, self.columns] = u
        for at in self._deviating:
            column, value = self.columns[at], _between(self.design.free[at], u[at])
            X[:, column] = self.simulated.free[column].unit(value + parts[:, column])
        return X

    def stretch(self, u: Array, parts: Array, X: Array) -> Array:
        """(n, d): the slope in each of the design's inputs of its column of ``X = placed``."""
        steps = np.where(u > 0.5, -STEP, STEP)  # into the cube
        return np.asarray((self.placed(u + steps, parts) - X)[:, self.columns] / steps)

    def split(self, X: Array) -> tuple[Array, Array]:
        """Runs as designs whose deviations are nominal, and how far the rest is from nominal."""
        U = X[:, self.columns]
        for at in self._deviating:
            column = self.columns[at]
            values = self.simulated.free[column].value(X[:, column]) - self.nominal[column]
            U[:, at] = np.nan_to_num(self.design.free[at].unit(values))
        rest = np.delete(X - self.nominal, self.columns, axis=1)
        rest[abs(rest) < NOMINAL] = 0
        return U, rest[:, rest.any(axis=0)]

    def is_tried(self, X: Array) -> bool:
        """Whether the runs X could tell the effect of each input that scatters from all others'."""
        X = X - X.mean(axis=0)
        steady = np.delete(self.columns, self._deviating)
        ranks = [(np.linalg.svdvals(A) > UNVARIED).sum() for A in (X, X[:, steady])]
        return bool(ranks[0] - ranks[1] == X.shape[1] - len(steady))


def _between(item: Input, u: float) -> float:
    """The value at u. It goes straight from one level to the next, so that it has a slope."""
    if not item.values:
        return float(item.value(np.array(u)))
    position = min(max(u * item.count - 0.5, 0), item.count - 1)
    low, high = item.grid.at(np.array([math.floor(position), math.ceil(position)]))
    return float(low + position % 1 * (high - low))


def _reach(item: Input) -> tuple[float, float, bool]:
    """The ends of the values that parts are given, and whether they lie evenly in logarithms."""
    if item.kind == "fixed":
        return float(item.values[0]), float(item.values[0]), False
    if item.step:
        return item.low, item.high, False
    low, middle, high = usual = item.value(np.array([OUTER, 0.5, 1 - OUTER]))
    if low > 0 and abs(middle - math.sqrt(low * high)) < abs(middle - (low + high) / 2):
        low, _, high = middle * (usual / middle) ** WIDENING
        return float(low), float(high), True
    low, _, high = middle + (usual - middle) * WIDENING
    return float(low), float(high), False


def _ranging(name: str, low: float, high: float, is_log: bool) -> Input:
    return input_from(name, stats.loguniform(low, high) if is_log and low > 0 else (low, high))


def _alone(item: Input) -> Input:
    """An input of the scatter as a range. Outputs are smoother in its value than in its rank."""
    return item if item.step or item.kind == "fixed" else _ranging(item.name, *_reach(item))


def _sum(designed: Input, deviation: Input) -> Input:
    for item in designed, deviation:
        if item.kind == "choice" or (item.kind == "fixed" and not isinstance(item.values[0], Real)):
            raise ValueError(
                f"{quoted(item.name)} is in the space and in the scatter, so the scatter's value "
                "is added to the design's. Both must be numbers."
            )
    least, most, _ = _reach(deviation)
    low, high = designed.low, designed.high
    if designed.kind == "fixed":
        low = high = designed.values[0]
    if low + least == high + most:
        return fixed(designed.name, low + least)
    return _ranging(designed.name, low + least, high + most, designed.is_log)
