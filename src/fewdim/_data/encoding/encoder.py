"""The encoder: what a model does to the user's columns before its network sees them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column, continued_exp
from fewdim._data.encoding.frames import as_frame, column_names, row_index, rows_text
from fewdim._data.encoding.imputer import Imputer
from fewdim._math.arrays import Array, row_blocks
from fewdim._text.cells import tidy
from fewdim._text.names import UNNAMED, Names
from fewdim._text.wording import counted, named, quoted


def stand_in_names(count: int) -> list[str]:
    """What targets are called that came without names."""
    return ["y"] if count == 1 else [f"y_{k + 1}" for k in range(count)]


@dataclass(frozen=True, eq=False)
class Encoder:
    """The encoded columns are the values of each input in turn, and then the missing indicators.

    Attributes
    ----------
    inputs, targets : tuples of Column
    numbered : bool
        Whether the inputs had no names, and are called by their numbers.
    imputer : Imputer or None
        None if a missing input is an error.
    flagged : tuple of int
        The inputs that were missing in some training row. Each has a missing indicator.
    by_name : bool
        Whether columns are always found by name, as in a table's file, where a number is one too.
    """

    inputs: tuple[Column, ...]
    targets: tuple[Column, ...] = ()
    numbered: bool = False
    imputer: Imputer | None = None
    flagged: tuple[int, ...] = ()
    by_name: bool = False

    def __post_init__(self) -> None:
        """Drop the targets' names unless each is its own: pandas calls ``2 * X.load`` load too."""
        if self.by_name or not self.targets:
            return
        own = {tidy(column.name) for column in self.targets} - {"", *map(tidy, self.input_names)}
        if len(own) < len(self.targets):
            pairs = zip(self.targets, stand_in_names(len(self.targets)), strict=True)
            object.__setattr__(self, "targets", tuple(replace(c, name=name) for c, name in pairs))

    @property
    def has_names(self) -> bool:
        """Whether the inputs have names. If not, they are known by position alone."""
        return self.by_name or not self.numbered

    @property
    def has_target_names(self) -> bool:
        """Whether the user named the targets."""
        if self.by_name:
            return not self.numbered
        return self.target_names != stand_in_names(len(self.targets))

    @cached_property
    def target_names(self) -> list[str]:
        return [column.name for column in self.targets]

    @cached_property
    def input_names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @cached_property
    def value_names(self) -> list[str]:
        """The encoded columns without the missing indicators."""
        return [name for column in self.inputs for name in column.encoded_names]

    @cached_property
    def encoded_names(self) -> list[str]:
        """The names of the columns of `components_`."""
        return self.value_names + [f"missing({self.inputs[at].name})" for at in self.flagged]

    @cached_property
    def is_identity(self) -> bool:
        """Whether the encoded columns are the inputs themselves."""
        return self.encoded_names == self.input_names

    @cached_property
    def owners(self) -> Array:
        """For each encoded column, the position of the input that it comes from."""
        widths = [len(column.encoded_names) for column in self.inputs]
        return np.array([*np.repeat(range(len(widths)), widths), *self.flagged], dtype=np.intp)

    @cached_property
    def starts(self) -> Array:
        """For each input, its first encoded column."""
        return np.asarray(np.unique(self.owners, return_index=True)[1])

    @cached_property
    def logged(self) -> Array:
        """Which encoded columns are logarithms."""
        logs = [column.log for column in self.inputs for _ in column.encoded_names]
        return np.array(logs + [False] * len(self.flagged))

    @cached_property
    def knots(self) -> Array:
        """For each encoded column, the value under which it is a logarithm's tangent, or -inf."""
        knots = [column.knot for column in self.inputs for _ in column.encoded_names]
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(knots + [0.0] * len(self.flagged)))

    @property
    def log_names(self) -> list[str]:
        """The targets, and then the inputs, that are fitted on a logarithmic scale."""
        return [column.name for column in self.targets + self.inputs if column.log]

    @property
    def log_arguments(self) -> dict[str, Any]:
        """The estimator's arguments that ask for these logarithms."""
        inputs = [column.name for column in self.inputs if column.log]
        targets = [at for at, column in enumerate(self.targets) if column.log]
        partly = 0 < len(targets) < len(self.targets)
        return {"log_features": inputs or None, "log_target": targets if partly else bool(targets)}

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each input, and the encoded columns that hold its value."""
        for column, start in zip(self.inputs, self.starts.tolist(), strict=True):
            yield column, slice(start, start + len(column.encoded_names))

    def by_input(self, shares: Array) -> dict[str, float]:
        """Shares of the encoded columns, such as importances, summed under each input's name."""
        return dict(zip(self.input_names, np.bincount(self.owners, shares).tolist(), strict=True))

    def locate(self, names: Names) -> tuple[list[int], str | None]:
        """Where a table has each input, and a note if that could not be told by name."""
        wanted = self.input_names
        own = {column.name for column in self.inputs + self.targets}
        found = [names.match(name) for name in wanted]
        # A table's T is not the input t, if the model has a T of its own.
        positions = [
            at
            for name, at in zip(wanted, found, strict=True)
            if at is not None and (names.names[at] == name or names.names[at] not in own)
        ]
        if len(positions) == len(wanted):
            return positions, None
        if self.numbered or not names.has_header:
            usable = [at for at, name in enumerate(names.names) if not name.startswith(UNNAMED)]
            if self.numbered and max(map(int, wanted)) < len(usable):
                usable = [usable[int(name)] for name in wanted]
            if len(usable) == len(wanted):
                taken = named(names.names[at] for at in usable)
                return usable, f"Matched the inputs by position, to the columns {taken}."
            raise ValueError(
                f"The model has {counted(len(wanted), 'input')} ({named(wanted)}), but "
                f"{names.source} has {counted(len(usable), 'column')}, and no names to match "
                "them by."
            )
        taken_at = set(positions)
        raise names.unknown([n for n, at in zip(wanted, found, strict=True) if at not in taken_at])

    def select(self, X: Any) -> pd.DataFrame:
        """The inputs among the columns of a frame, or those of an array, under their own names."""
        frame = as_frame(X)
        is_named = self.by_name or any(isinstance(name, str) for name in frame.columns)
        in_order = list(frame.columns) == self.input_names and frame.columns.is_unique
        if hasattr(X, "columns") and self.has_names and is_named and not in_order:
            names = Names(list(map(str, frame.columns)), "X")
            frame = frame.iloc[:, self.locate(names)[0]]
        elif frame.shape[1] != len(self.inputs):
            raise ValueError(
                f"X has {frame.shape[1]} features, but the model is expecting {len(self.inputs)} "
                f"features as input: {named(self.input_names)}."
            )
        return frame.set_axis(self.input_names, axis=1)

    def values(self, inputs: pd.DataFrame) -> Array:
        """What `select` gave, as numbers: shape (n, values), with NaN for a missing cell."""
        X = np.empty((len(inputs), len(self.value_names)))
        for (column, span), (_, cells) in zip(self.spans(), inputs.items(), strict=True):
            X[:, span] = column.encode(cells)
        return X

    def missing(self, values: Array) -> Array:
        """Which inputs each row of `values` lacks: shape (n, inputs)."""
        return np.asarray(np.isnan(values)[:, self.starts])

    def unfilled(self, values: Array) -> dict[str, Array]:
        """For each input, the rows that cannot be encoded for lack of it: none, with an imputer."""
        masks = self.missing(values).T
        return dict(zip(self.input_names, masks, strict=True)) if self.imputer is None else {}

    def completed(self, values: Array, index: pd.Index) -> Array:
        """The encoded rows: `values` with their missing cells imputed and flagged, or refused."""
        if not self.flagged and not np.isnan(values.min(initial=0)):
            return values
        missing = self.missing(values)
        if self.imputer is None:
            at = int(missing.any(axis=0).argmax())
            raise ValueError(
                f"{quoted(self.inputs[at].name)} is NaN or infinite in "
                f"{rows_text(index, missing[:, at])} of X. To fill in missing inputs, fit with "
                'missing="impute".'
            )
        X = np.empty((len(values), len(self.owners)))
        for rows in row_blocks(len(X), X.shape[1] + len(self.imputer.neighbours)):
            X[rows] = np.c_[self.imputer.filled(values[rows]), missing[rows, list(self.flagged)]]
        return X

    def encode(self, X: Any) -> Array:
        """A frame with the user's own columns, or an array of the inputs in their order."""
        inputs = self.select(X)
        return self.completed(self.values(inputs), inputs.index)

    def decode(self, X: Array) -> pd.DataFrame:
        """Encoded rows as a frame of the user's own columns."""
        return pd.DataFrame({column.name: column.decode(X[:, at]) for column, at in self.spans()})

    def unlogged(self, X: Array) -> Array:
        """Encoded rows, or their `values`, without the logarithms that the fit chose."""
        X = X.astype(np.float64)
        for column, span in self.spans():
            if column.knot:
                X[:, span] = continued_exp(X[:, span], column.knot)
        return X

    def target_names_in(self, names: Names) -> list[str] | None:
        """What a table calls the targets, or None if they can only be told by their order.

        Those of a fit in Python also answer to their stand-in names.
        """
        if self.by_name:
            return self.target_names
        for called in self.target_names, stand_in_names(len(self.targets)):
            found = (names.names[at] for at in map(names.match, called) if at is not None)
            if any(name not in self.input_names for name in found):
                return called
        return None

    def target_places(self, y: Any) -> list[int] | None:
        """Where a frame y has each target, or None if y is to be taken as it is."""
        names = column_names(y)
        if names is None or len(names) < 2 or (self.by_name and self.numbered):
            return None
        if (called := self.target_names_in(columns := Names(names, "y"))) is not None:
            return [columns.find(name) for name in called]
        if len(names) == len(self.targets):
            self.warn_of_order(names, self.target_names)
        return None

    def warn_of_order(self, taken: list[str], targets: list[str]) -> None:
        """Say that columns of other names stand for these targets, if the user named those."""
        if self.has_target_names:
            message = f"Took {named(taken)} for {named(targets)}, as no column is named so."
            warnings.warn(message, stacklevel=4)

    def select_targets(self, y: Any) -> Any:
        """A frame's columns in the order of the targets, if both have names. Else y as it is."""
        if (places := self.target_places(y)) is None:
            return y
        return np.column_stack([y[y.columns[at]] for at in places])

    def encode_targets(self, y: Array, index: pd.Index | None = None) -> Array:
        """Numeric targets, of shape (n,) or (n, outputs), on the scale that they are fitted on."""
        if not any(column.log_link for column in self.targets):
            return y
        index = row_index(None, len(y)) if index is None else index
        pairs = zip(self.targets, y.reshape(len(y), -1).T, strict=True)
        encoded = [column.encode(pd.Series(values, index)) for column, values in pairs]
        return np.hstack(encoded).reshape(y.shape)

    def slope_factors(self, X: Array, y: Array) -> Array | float:
        """What turns slopes between encoded columns into the user's units: (n, outputs, d).

        X and y are encoded. By the chain rule, a logged target brings a factor of its own value,
        and a logged input one over its value, or over its knot if that is greater.
        """
        targets = [column.log_link for column in self.targets]
        if not any(targets) and not self.logged.any():
            return 1.0
        log_y = np.where(targets, y.reshape(len(X), -1), 0)
        return np.asarray(np.exp(log_y[:, :, None] - self.log_divisors(X)[:, None, :]))

    def log_divisors(self, X: Array) -> Array:
        """``log(dx / dX)`` at encoded rows X, for the user's own values x."""
        return np.where(self.logged, np.maximum(X, self.knots), 0)

    def encode_gradients(self, G: Array, X: Array, y: Array, missing: Array) -> Array:
        """Slopes (n, outputs, inputs) in the user's units, as slopes between encoded columns.

        A category, a missing indicator and a cell that was `missing` (n, inputs) have none.
        """
        if not self.is_identity or missing.any():
            sloped = np.array([not column.levels or column.is_boolean for column in self.inputs])
            G = np.where((sloped & ~missing)[:, None, :], G, np.nan)[:, :, self.owners]
            G[:, :, len(self.value_names) :] = np.nan
        return np.asarray(G / self.slope_factors(X, y))
