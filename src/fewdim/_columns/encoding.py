"""The encoding of a whole table, which a model file keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fewdim._columns.column import Column
from fewdim._math.arrays import Array
from fewdim._tables.cells import as_cells
from fewdim._tables.layout import UNNAMED
from fewdim._tables.names import Names
from fewdim._tables.wording import counted, named, quoted, where


@dataclass(frozen=True)
class Encoding:
    """What was done to a table's columns before a model saw them.

    Attributes
    ----------
    inputs, targets : tuples of Column
    numbered : bool
        Whether the inputs had no names, and are called by their numbers.
    notes : tuple of str
        What was read, assumed and left out.
    """

    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]
    numbered: bool = False
    notes: tuple[str, ...] = ()

    @property
    def encoded_names(self) -> list[str]:
        """The names of the columns of `components_`."""
        return [name for column in self.inputs for name in column.encoded_names]

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each input, and the encoded columns that stand for it."""
        start = 0
        for column in self.inputs:
            stop = start + len(column.encoded_names)
            yield column, slice(start, stop)
            start = stop

    def by_input(self, shares: Array) -> dict[str, float]:
        """Shares of the encoded columns, such as importances, summed under each input's name."""
        return {column.name: float(shares[span].sum()) for column, span in self.spans()}

    def locate(self, names: Names) -> tuple[list[int], str | None]:
        """Where a table has each input, and a note if that could not be told by name."""
        wanted = [column.name for column in self.inputs]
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

    def encode(self, cells: pd.DataFrame, positions: list[int], unit: str) -> Array:
        """The inputs at `positions` among `cells`, encoded. A missing cell gives NaN."""
        X = np.empty((len(cells), len(self.encoded_names)))
        for (column, span), at in zip(self.spans(), positions, strict=True):
            X[:, span] = column.encode(cells[at], unit)
        return X

    def encode_frame(self, X: Any) -> Array:
        """A data frame with the table's own columns, or an array of the inputs in their order."""
        if hasattr(X, "columns"):
            positions, _ = self.locate(Names([str(name) for name in X.columns], "X"))
            if isinstance(X, pd.DataFrame):
                frame = X.iloc[:, positions]
            else:
                frame = pd.DataFrame({at: list(X[X.columns[at]]) for at in positions})
        else:
            array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
            if array.ndim != 2 or array.shape[1] != len(self.inputs):
                raise ValueError(
                    f"X must be a data frame, or have shape (n, {len(self.inputs)}) for the inputs "
                    f"{named(column.name for column in self.inputs)}, but has shape {array.shape}."
                )
            frame = pd.DataFrame(array)
        cells = as_cells(frame.reset_index(drop=True))
        encoded = self.encode(cells, list(cells.columns), "row")
        for column, span in self.spans():
            if len(rows := np.flatnonzero(np.isnan(encoded[:, span.start]))):
                raise ValueError(
                    f"{quoted(column.name)} is NaN or infinite in {where(list(rows), 'row')} of X."
                )
        return encoded

    def decode(self, X: Array) -> pd.DataFrame:
        """Encoded rows as a data frame with the table's own columns."""
        return pd.DataFrame({column.name: column.decode(X[:, at]) for column, at in self.spans()})

    def decode_targets(self, y: Array) -> Array:
        """Predictions or their bounds, of shape (n,) or (n, outputs), in the user's units."""
        logged = [column.log for column in self.targets]
        if not any(logged):
            return y
        with np.errstate(over="ignore"):
            return np.where(logged, np.exp(y), y)

    def slope_factors(self, X: Array, y: Array) -> Array:
        """What turns slopes between encoded columns into the user's units: (n, outputs, d).

        X and y are encoded. By the chain rule, a logged target brings a factor of its own value,
        and a logged input one over its value.
        """
        inputs = [column.log for column in self.inputs for _ in column.encoded_names]
        targets = [column.log for column in self.targets]
        log_y = np.where(targets, y.reshape(len(X), -1), 0)
        return np.asarray(np.exp(log_y[:, :, None] - np.where(inputs, X, 0)[:, None, :]))
