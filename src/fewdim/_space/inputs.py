"""One input of a space, and its map between the unit interval and its own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from fewdim._math.arrays import Array
from fewdim._space.grids import Levels, LogSteps, Steps, without_round_off
from fewdim._text.cells import folded, label, parse_cell
from fewdim._text.wording import named, quoted

Kind = Literal["uniform", "log", "distribution", "discrete", "integer", "levels", "choice", "fixed"]

# The probability at which an endless tail is cut: six standard deviations of a normal one.
TAIL = 1e-9
# A distribution's usual range leaves out this much probability at each end.
OUTER = 1e-3


@dataclass(frozen=True, eq=False)
class Input:
    """An input, whose coordinate u is its cumulative probability.

    "integer", "levels", "choice" and "fixed" have `values`, of which number k of m stands at
    (k + 0.5) / m. The other kinds have a frozen scipy `distribution`. A "discrete" one takes the
    values of its `support`, and each stands in the middle of its step of probability. A choice's
    number, its code, stands for it in `value` and `unit`.
    """

    name: str
    kind: Kind
    low: float
    high: float
    distribution: Any = None
    values: Sequence[Any] = ()
    support: Sequence[float] = ()
    is_log: bool = False  #: whether it has a logarithmic scale, or had one before it was fixed

    @cached_property
    def grid(self) -> Steps | Levels:
        """The numbers, or the codes, of an input that is not continuous."""
        values = self.values or self.support
        if self.kind in ("choice", "fixed"):
            values = range(len(values))
        if isinstance(values, range):
            return Steps(float(values.start), float(values.step), len(values))
        return values if isinstance(values, Steps) else Levels(np.array(values, dtype=float))

    @cached_property
    def step(self) -> float:
        """The least distance between neighbouring values, or 0 for a continuous input."""
        return self.grid.step if self.count < math.inf else 0.0

    @property
    def count(self) -> float:
        return len(self.values or self.support) or math.inf

    @cached_property
    def is_whole(self) -> bool:
        """Whether its values are ints. Those that the user listed as floats stay floats."""
        if isinstance(grid := self.values or self.support, Steps):
            return not (grid.first % 1 or grid.step % 1) and max(-self.low, self.high) < 2**63
        return isinstance(grid, range) or (bool(grid) and all(isinstance(x, int) for x in grid))

    def nearest(self, x: Array, shift: Array | int = 0) -> Array:
        """The values of the grid that are nearest to x, or those `shift` places above them."""
        return self.grid.at(np.clip(np.round(self.grid.position(x)) + shift, 0, self.count - 1))

    def span(self, x: Array) -> Array:
        """The width of a continuous input's range, on the scale that it has near x."""
        if self.kind == "log":
            return np.asarray(x * math.log(self.high / self.low))
        if self.kind == "uniform":
            return np.full(len(x), self.high - self.low)
        width = float(np.ptp(self.value(np.array([OUTER, 1 - OUTER]))))
        return np.asarray(np.where((self.low >= 0) & (x > 0), np.minimum(width, x), width))

    def value(self, u: Array) -> Array:
        """The inverse of the cumulative distribution, as floats that never pass a bound."""
        u = np.clip(u, 0, 1)
        if m := len(self.values):
            return self.grid.at(np.minimum(np.floor(u * m), m - 1))
        if self.kind == "uniform":
            x = self.low + u * (self.high - self.low)
        elif self.kind == "log":
            x = self.low * np.exp(u * math.log(self.high / self.low))
        else:
            x = self.distribution.ppf(u)
        return np.where(u == 1, self.high, np.clip(x, self.low, self.high))

    def unit(self, x: Array) -> Array:
        """The coordinates of values, continued past the bounds. NaN where a logarithm has none."""
        if m := len(self.values):
            return np.asarray((self.grid.position(x) + 0.5) / m)
        if self.kind == "log":
            positive = np.where(x > 0, x, np.nan)
            return np.asarray(np.log(positive / self.low) / math.log(self.high / self.low))
        linear = (x - self.low) / (self.high - self.low)
        if self.kind == "uniform":
            return np.asarray(linear)
        u = self.distribution.cdf(x)
        if self.kind == "discrete":
            u = u - self.distribution.pmf(x) / 2
        first, last = self.distribution.support()
        return np.where((x < first) | (x > last), linear, u)

    def snapped(self, u: Array) -> Array:
        """The coordinates at which the values that `u` selects stand."""
        return self.unit(self.value(u)) if self.step else np.clip(u, 0, 1)

    def unsnapped(self, u: Array, rng: np.random.Generator) -> Array:
        """Random coordinates among all those that select the same values as the snapped `u`."""
        if not self.step:
            return u
        chances = 1 / self.count if self.values else self.distribution.pmf(self.value(u))
        return np.asarray(u + chances * (rng.random(len(u)) - 0.5))

    def column(self, u: Array) -> Array:
        """The values that `u` selects, as `given` has them."""
        return self.given(self.value(u))

    def given(self, x: Array) -> Array:
        """Values as the user gave them: whole numbers as such, and choices by name."""
        if self.kind in ("choice", "fixed"):
            mixed = len(set(map(type, self.values))) > 1
            values = pd.Series(list(self.values), dtype=object if mixed else None)
            return np.asarray(values.to_numpy()[x.astype(int)])
        return x.astype(np.int64) if self.is_whole else x

    def numbers(self, cells: Sequence[Any] | Array) -> Array:
        """A table's cells as floats, with NaN for what is no number, or none of the choices."""
        if self.kind not in ("choice", "fixed"):
            return np.asarray(pd.to_numeric(np.asarray(cells), errors="coerce"), dtype=float)
        exact = {str(value): code for code, value in enumerate(self.values)}
        loose = {spelling(value): code for code, value in enumerate(self.values)}
        if (none := exact.get("None")) is not None and self.values[none] is None:
            exact = dict.fromkeys(("", "nan", "<NA>"), none) | exact  # as tables spell it
        codes = {t: exact.get(t, loose.get(spelling(t), math.nan)) for t in set(map(str, cells))}
        return np.array([codes[str(cell)] for cell in cells], dtype=float)

    def held(self, given: Any) -> "Input":
        """This input, fixed at a value or at the one that a text spells."""
        name, shown = quoted(self.name), quoted(str(given))
        if self.kind in ("choice", "fixed") and np.isfinite(code := self.numbers([given])[0]):
            return fixed(self.name, self.values[int(code)])
        if self.kind == "choice":
            raise ValueError(
                f"{name} has no choice {shown}. It has {named(map(str, self.values))}."
            )
        if self.kind == "fixed" and not isinstance(self.values[0], Real):
            return fixed(self.name, given)
        number = parse_cell(given, ".") if isinstance(given, str) else given
        if not isinstance(number, Real) or not math.isfinite(number):
            raise ValueError(f"{name} must be held at a number, not at {shown}.")
        x, is_int = float(number), self.is_whole
        if self.kind not in ("levels", "fixed") and is_int and not x.is_integer():
            raise ValueError(f"{name} is a whole number, so it cannot be held at {shown}.")
        return fixed(self.name, int(x) if is_int and x.is_integer() else x, self.is_log)


def spelling(value: object) -> str:
    """A key that survives a spreadsheet, which turns "7.0" into 7 and "True" into TRUE."""
    cell = parse_cell(str(value), None)
    return folded(str(value) if pd.isna(cell) else label(cell))


def input_from(name: str, given: Any) -> Input:
    """The input that an entry of a space's dictionary describes."""
    if isinstance(given, tuple):
        return _range(name, given)
    if isinstance(given, range):
        if not given:
            raise ValueError(f"{quoted(name)} has no values: {given} is empty.")
        if len(given) == 1:
            return fixed(name, given[0])
        values = given if given.step > 0 else given[::-1]
        return Input(name, "integer", values[0], values[-1], values=values)
    if isinstance(given, list | np.ndarray | pd.Series | pd.Index):
        listed = given if isinstance(given, list) else given.tolist()
        return (_levels if listed and all(map(_is_number, listed)) else choice)(name, listed)
    if isinstance(given, Steps | LogSteps):
        return _stepped(name, given)
    if hasattr(given, "ppf"):
        return _distribution(name, given)
    if isinstance(given, str) or (isinstance(given, Real) and math.isfinite(given)):
        return fixed(name, given)
    raise ValueError(
        f"{quoted(name)} must be a (lower, upper) tuple, a range, a list of values, a frozen "
        f"scipy distribution or one fixed value, but is {given!r}."
    )


def fixed(name: str, value: Any, is_log: bool = False) -> Input:
    return Input(name, "fixed", 0, 0, values=(value,), is_log=is_log)


def _range(name: str, ends: tuple[Any, ...]) -> Input:
    if len(ends) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
        raise ValueError(
            f"The range of {quoted(name)} must be two finite numbers, but is {ends!r}. Give "
            "choices as a list."
        )
    low, high = map(float, ends)
    if low > high:
        raise ValueError(
            f"The lower bound of {quoted(name)}, {low:g}, is above its upper bound, {high:g}."
        )
    if low == high:
        return fixed(name, ends[0])
    if math.isinf(high - low):
        raise ValueError(f"The range of {quoted(name)} is too wide to compute with.")
    return Input(name, "uniform", low, high, stats.uniform(low, high - low))


def choice(name: str, values: list[Any]) -> Input:
    """A choice among values that have no order, even if they are numbers."""
    if not values:
        raise ValueError(f"{quoted(name)} has no choices.")
    texts = [str(value) for value in values]
    if twice := [text for at, text in enumerate(texts) if text in texts[:at]]:
        raise ValueError(f"{quoted(name)} has the choice {quoted(twice[0])} twice.")
    if len(values) == 1:
        return fixed(name, values[0])
    return Input(name, "choice", 0, len(values) - 1, values=tuple(values))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _levels(name: str, numbers: list[Any]) -> Input:
    pairs = zip(numbers, without_round_off(numbers), strict=True)
    values = sorted(int(given) if isinstance(given, Integral) else x for given, x in pairs)
    if twice := [a for a, b in pairwise(values) if a == b]:
        raise ValueError(f"{quoted(name)} has the level {twice[0]} twice.")
    if len(values) == 1:
        return fixed(name, values[0])
    return Input(name, "levels", values[0], values[-1], values=tuple(values))


def _stepped(name: str, given: Steps | LogSteps) -> Input:
    steps = given if isinstance(given, Steps) else given.steps
    if isinstance(given, Steps):
        return Input(name, "levels", steps[0], steps[-1], values=steps)
    return Input(name, "discrete", steps[0], steps[-1], given, support=steps, is_log=True)


def _listed(name: str, numbers: Array, chances: Array) -> Input:
    """Levels with a chance for each."""
    levels, chances = _levels(name, numbers[chances > 0].tolist()), chances[chances > 0]
    if np.allclose(chances, chances[0], atol=0):
        return levels
    distribution = stats.rv_discrete(values=(levels.values, chances))
    return Input(name, "discrete", levels.low, levels.high, distribution, support=levels.values)


def _distribution(name: str, given: Any) -> Input:
    family = getattr(given, "dist", given)
    try:
        first, last = given.support()
        is_valid = np.ndim(first) == 0 and first <= last
    except TypeError:  # its shape is not given
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"The distribution of {quoted(name)} needs one valid value for each of its parameters, "
            "as in scipy.stats.norm(10, 2)."
        )
    low = float(first if np.isfinite(first) else given.ppf(TAIL))
    high = float(last if np.isfinite(last) else given.isf(TAIL))
    if family.name == "randint":
        return input_from(name, range(int(low), int(high) + 1))
    if isinstance(family, stats.rv_discrete):
        if hasattr(family, "xk"):  # its values were listed
            return _listed(name, family.xk + (first - family.xk[0]), family.pk)
        if low == high:
            return fixed(name, first)
        return Input(name, "discrete", low, high, given, support=Steps.between(low, high, 1.0))
    kinds: dict[str, Kind] = {"uniform": "uniform", "loguniform": "log", "reciprocal": "log"}
    kind = kinds.get(family.name, "distribution")
    if kind == "log" and not (low > 0 and math.isclose(given.median() ** 2, low * high)):
        kind = "distribution"  # it was shifted
    return Input(name, kind, low, high, given, is_log=kind == "log")
