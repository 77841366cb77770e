"""The designs that a suggestion may take, as a `Domain`.

Each continuous input is a range on the scale that the model gives it, so that the model's encoded
columns are linear in the cube's coordinates.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import lsq_linear

from fewdim._data.encoding.column import (
    Column,
    continued_exp,
    continued_log,
    level_label,
    numbers,
    spelling_key,
)
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._space.constraints import Constraint
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input, choice, fixed
from fewdim._space.space import Space, domain_of
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted

# The training rows keep a dependence within about this many of its standard deviations.
THICKNESS = 4.0
# The digits that a logarithm and its inverse keep. With all of them, 9 becomes 9.000000000000002.
LOGGED_DIGITS = 14


def bounded_domain(fitted: FittedModel, bounds: Any) -> Domain:
    """From a space, a table of limits or None. What is not given is as in the training rows."""
    encoder, names = fitted.encoder, fitted.encoder.input_names
    limits = _checked(None if isinstance(bounds, Space) else bounds, names, encoder.numbered)
    inputs = [
        _category(column, *ends)
        if column.levels
        else _bounded(column, ends, fitted.numeric.input_range[:, span])
        for (column, span), ends in zip(encoder.spans(), limits, strict=True)
    ]
    if not isinstance(bounds, Space):
        return Domain(inputs)
    space = domain_of(bounds)
    listed = Names([item.name for item in space.inputs], "The space", noun="input")
    lacking = [] if encoder.numbered else [i for i in inputs if listed.match(i.name) is None]
    inputs = space.inputs + lacking
    places = encoder.locate(Names([item.name for item in inputs], "The space", noun="input"))[0]
    columns = dict(zip(places, encoder.inputs, strict=True))
    ranges = [_as_range(item, columns.get(at, Column(item.name))) for at, item in enumerate(inputs)]
    return Domain(ranges, space.constraints)


def secants(surrogate: FittedSurrogate) -> tuple[Array, Array, Array]:
    """The least and greatest coordinates (2, d), the encoded row at the least, and its changes.

    Those are (d, encoded columns), as each input goes to its greatest. A choice has none.
    """
    domain = surrogate.domain
    ends = domain.snapped(np.outer([0, 1], np.ones(domain.dimension)))
    moved = np.where(np.diag(~domain.unordered), ends[1], ends[0])
    X = surrogate.encoded(np.vstack([ends[0], moved]))
    return ends, X[0], X[1:] - X[0]


def with_dependences(surrogate: FittedSurrogate) -> Domain:
    """The surrogate's cube, with the linear dependences among the training inputs as equalities.

    Where the bounds cannot meet one, it is held at the nearest value that they can.
    """
    domain, fitted, A = surrogate.domain, surrogate.fitted, surrogate.fitted.dependences
    if A is None or not domain.dimension:
        return domain
    ends, first, changes = secants(surrogate)
    rows = _related(fitted, np.vstack([first, first + changes]))
    first, changes = rows[0], rows[1:] - rows[0]
    left, spans, right = np.linalg.svd(A[:, :-1] @ changes.T, full_matrices=False)
    # A dependence that the cube can hardly break would only tie down inputs outside it.
    if not (binds := spans > THICKNESS).any():
        return domain
    normals = right[binds] * ~domain.unordered
    levels = -(A @ np.r_[first, 1]) @ left[:, binds] / spans[binds]
    nearest = lsq_linear(normals, levels, (0, 1), method="bvls", tol=1e-14).x.clip(0, 1)
    # Constraints are linear in the inputs' values, so a logged input stands for its coordinate.
    plain = {
        name for name, ok in zip(domain.names, domain.continuous & ~domain.tied, strict=True) if ok
    }
    if fitted.dependences_are_unlogged:
        pairs = zip(surrogate.columns, fitted.encoder.inputs, strict=True)
        plain -= {name for name, column in pairs if column.knot}
    inputs = [Input(i.name, "uniform", 0, 1) if i.name in plain else i for i in domain.inputs]
    low, high = Domain(inputs).values(ends)
    weights, anchor = normals / (high - low), low + nearest * (high - low)
    equalities = [Constraint("a dependence", w, w @ anchor, True) for w in weights]
    with suppress(ValueError):  # whole numbers or rules leave no design that meets them
        return Domain(inputs, domain.constraints, equalities)
    return domain


def keeps_dependences(fitted: FittedModel, X: Array) -> bool:
    """Whether the inputs of all these encoded rows depend on each other as in the training rows."""
    if (A := fitted.dependences) is None:
        return True
    misses = _related(fitted, X) @ A[:, :-1].T + A[:, -1]
    return bool(np.square(misses).mean(axis=1).max() <= THICKNESS**2)


def _related(fitted: FittedModel, X: Array) -> Array:
    """Encoded rows, on the scale on which the model's dependences are linear."""
    return fitted.encoder.unlogged(X) if fitted.dependences_are_unlogged else X


def _checked(bounds: Any, names: list[str], numbered: bool) -> Array:
    """(inputs, 2) objects, with None or NaN for a limit that is not given."""
    if isinstance(bounds, pd.DataFrame):
        bounds = _by_label(bounds, None if numbered else Names(names, "the model"))
    if bounds is None:
        return np.full((len(names), 2), None)
    array = np.array(bounds, dtype=object)
    if array.shape != (len(names), 2):
        raise ValueError(
            f"bounds must have shape ({len(names)}, 2), a lower and an upper limit for each of "
            f"{named(names)}, but has shape {array.shape}."
        )
    return array


def _by_label(bounds: pd.DataFrame, inputs: Names | None) -> pd.DataFrame:
    """A data frame in the order that its labels give, with inputs along either axis."""
    if inputs and all(isinstance(c, str) and inputs.match(c) is not None for c in bounds.columns):
        bounds = bounds.T
    if set(bounds.columns) == {"lower", "upper"}:
        bounds = bounds[["lower", "upper"]]
    if not inputs or not any(isinstance(name, str) for name in bounds.index):
        return bounds
    places = pd.Index([inputs.find(str(name)) for name in bounds.index])
    if places.has_duplicates:
        raise ValueError(
            f"bounds names {named(map(str, bounds.index[places.duplicated()]))} twice."
        )
    return bounds.set_axis(places).reindex(range(len(inputs.names)))


def _bounded(column: Column, ends: Array, encoded_range: Array) -> Input:
    """A numeric input between its limits. One that is not given is the training rows'."""
    name, trained = quoted(column.name), column.decode(encoded_range)
    if column.log:
        trained = np.array([float(f"{end:.{LOGGED_DIGITS}g}") for end in trained])
    for end in ends:
        if not pd.isna(end) and not (isinstance(end, Real) and np.isfinite(float(end))):
            raise ValueError(f"The bounds of {name} must be finite numbers, but one is {end!r}.")
    lower, upper = map(float, np.where(pd.isna(ends), trained, ends))
    if lower > upper:
        cause = " One of them is the training rows' own: give both." if pd.isna(ends).any() else ""
        raise ValueError(
            f"The lower bound of {name}, {lower:g}, is above its upper bound, {upper:g}.{cause}"
        )
    return _range(column.name, lower, upper, column)


def _as_range(item: Input, column: Column) -> Input:
    """An input of a space without its distribution, which says nothing of what is best."""
    if item.kind == "discrete":
        return Input(item.name, "levels", item.low, item.high, values=item.support)
    return item if item.step else _range(item.name, item.low, item.high, column)


def _range(name: str, lower: float, upper: float, column: Column) -> Input:
    """A range on the scale of `column`."""
    if column.log and not column.knot and lower <= 0:
        raise ValueError(
            f"{quoted(name)} was fitted on a logarithmic scale, so its bounds must be positive, "
            f"but the lower one is {lower:g}."
        )
    if lower == upper:
        return fixed(name, lower)
    if column.knot and lower < column.knot:
        return Input(name, "distribution", lower, upper, _ContinuedLog(lower, upper, column.knot))
    return Input(name, "log" if column.log else "uniform", lower, upper)


@dataclass(frozen=True)
class _ContinuedLog:
    """The distribution from `low` to `high` whose `continued_log` is uniform."""

    low: float
    high: float
    knot: float

    def support(self) -> Array:
        return np.array([self.low, self.high])

    def logpdf(self, x: Array) -> Array:
        width = np.ptp(continued_log(self.support(), self.knot))
        return np.asarray(-np.log(width * np.maximum(x, self.knot)))

    def ppf(self, u: Array) -> Array:
        least, greatest = continued_log(self.support(), self.knot)
        return np.where(u == 0, self.low, continued_exp(least + u * (greatest - least), self.knot))

    def cdf(self, x: Array) -> Array:
        least, greatest = continued_log(self.support(), self.knot)
        return np.asarray(np.clip((continued_log(x, self.knot) - least) / (greatest - least), 0, 1))


def _category(column: Column, lower: object, upper: object) -> Input:
    """A choice among every value of a category, or among those that its bounds name."""
    given = {level_label(end) for end in (lower, upper) if not pd.isna(end)}
    if not given:
        held = [True] * len(column.levels)
    elif column.is_boolean:  # its bounds may be numbers too
        ends = numbers(pd.Series([lower, upper], dtype=object).rename_axis("bound"), column.name)
        held = [not (level < ends[0] or level > ends[1]) for level in (0, 1)]
    else:
        held = [{text} == given for text in column.labels]
        if not any(held):
            held = [{spelling_key(text)} == set(map(spelling_key, given)) for text in column.labels]
    if not any(held):
        raise ValueError(
            f"{quoted(column.name)} is a category. To hold it fixed, give one of "
            f"{named(column.labels)} as both its bounds."
        )
    return choice(column.name, list(compress(column.levels, held)))
