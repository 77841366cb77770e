"""The inputs that a suggestion may take, and their map to a model's indices."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column, level_label, numbers, spelling_key
from fewdim._design.suggestions.slab import Slab
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted


@dataclass(frozen=True)
class Choice:
    """A category: its encoded columns, and one row of their values for each allowed value."""

    span: slice
    rows: Array


class DesignBounds:
    """Bounds on a model's inputs.

    A design is a pair: `u` in the unit cube, for the numeric inputs that are free to move, and
    `codes`, one place in each of `choices`. Its indices are ``slopes @ u + offset(codes)``.
    Where the training inputs depend on each other, `u` must also lie in `slab`.
    """

    def __init__(self, model: Any, bounds: Any) -> None:
        fitted = fitted_model(model)
        self.encoder, self._numeric = fitted.encoder, fitted.numeric
        self._low, high = self._numeric.input_range.copy()
        # A design gives every input, so its missing indicators are 0.
        self._low[len(self.encoder.value_names) :] = high[len(self.encoder.value_names) :] = 0
        self._limits: dict[str, tuple[float, float]] = {}
        self.choices: list[Choice] = []
        names = self.encoder.input_names
        if isinstance(bounds, pd.DataFrame):
            bounds = _by_label(bounds, None if self.encoder.numbered else Names(names, "the model"))
        given = _checked(bounds, names)
        for (column, span), ends in zip(self.encoder.spans(), given, strict=True):
            if column.levels:
                self.choices.append(Choice(span, _allowed(column, *ends)))
                self._low[span] = high[span] = 0
            else:
                trained = column.decode(self._numeric.input_range[:, span])
                limits = self._limits[column.name] = _limits(column, ends, trained)
                self._low[span], high[span] = np.log(limits) if column.log else limits
        self._free = np.flatnonzero(high > self._low)
        self._width = (high - self._low)[self._free]
        self.slopes: Array = self._numeric.components[:, self._free] * self._width
        A = np.zeros((0, len(high) + 1)) if fitted.dependences is None else fitted.dependences
        self.slab = Slab(A[:, self._free] * self._width, A @ np.r_[self._low, 1])
        #: The allowed `u` nearest to the mean of the training rows.
        self.centre = self.slab.nearest(
            np.clip((self._numeric.mean - self._low)[self._free] / self._width, 0, 1)
        )

    def encoded(self, U: Array, codes: Array) -> Array:
        """Encoded rows, from one row of U and of `codes` for each."""
        X = np.tile(self._low, (len(U), 1))
        X[:, self._free] += U * self._width
        for choice, places in zip(self.choices, codes.T, strict=True):
            X[:, choice.span] = choice.rows[places]
        return X

    def indices(self, U: Array, codes: Array) -> Array:
        return np.asarray(self._numeric.indices(self.encoded(U, codes)))

    def offset(self, codes: Array) -> Array:
        return np.asarray(self.indices(np.zeros((1, len(self.centre))), codes[None])[0])

    def decoded(self, X: Array) -> pd.DataFrame:
        """Encoded rows in the user's columns, with no round-off past a bound."""
        frame = self.encoder.decode(X)
        for name, limits in self._limits.items():
            frame[name] = frame[name].clip(*limits)
        return frame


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


def _checked(bounds: Any, names: list[str]) -> Array:
    if bounds is None:
        return np.full((len(names), 2), None)
    array = np.array(bounds, dtype=object)
    if array.shape != (len(names), 2):
        raise ValueError(
            f"bounds must have shape ({len(names)}, 2), a lower and an upper limit for each of "
            f"{named(names)}, but has shape {array.shape}."
        )
    return array


def _limits(column: Column, ends: Array, trained: Array) -> tuple[float, float]:
    """A numeric input's limits in its own units. One that is not given is the training rows'."""
    name = quoted(column.name)
    for end in ends:
        if not pd.isna(end) and not (isinstance(end, Real) and np.isfinite(float(end))):
            raise ValueError(f"The bounds of {name} must be finite numbers, but one is {end!r}.")
    lower, upper = map(float, np.where(pd.isna(ends), trained, ends))
    if lower > upper:
        cause = " One of them is the training rows' own: give both." if pd.isna(ends).any() else ""
        raise ValueError(
            f"The lower bound of {name}, {lower:g}, is above its upper bound, {upper:g}.{cause}"
        )
    if column.log and lower <= 0:
        raise ValueError(
            f"{name} was fitted on a logarithmic scale, so its bounds must be positive, but the "
            f"lower one is {lower:g}."
        )
    return lower, upper


def _allowed(column: Column, lower: object, upper: object) -> Array:
    """The indicators of every value of a category, or of the one that its bounds name."""
    given = [level_label(end) for end in (lower, upper) if not pd.isna(end)]
    if not given:
        return column.indicators
    if column.is_boolean:  # its bounds may be numbers too
        ends = numbers(pd.Series([lower, upper], dtype=object).rename_axis("bound"), column.name)
        held = [not (level < ends[0] or level > ends[1]) for level in (0, 1)]
    else:
        held = [{text} == set(given) for text in column.labels]
        if not any(held):
            held = [{spelling_key(text)} == set(map(spelling_key, given)) for text in column.labels]
    if not any(held):
        raise ValueError(
            f"{quoted(column.name)} is a category. To hold it fixed, give one of "
            f"{named(column.labels)} as both its bounds."
        )
    return np.asarray(column.indicators[held])
