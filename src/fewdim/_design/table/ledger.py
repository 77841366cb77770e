"""A study's table in memory: which told row answers which asked one, and what became of each."""

import math
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from fewdim._design.campaign import Campaign, History
from fewdim._design.goal import ERROR, STATUS
from fewdim._design.table.outcomes import output_number
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import quoted

Row = dict[Any, Any]

# However few digits a told value has, it is no rounding of one this far away on the unit cube.
FARTHEST_ROUNDING = 0.05
# What single precision does to a number, with room to spare.
SINGLE_PRECISION = 1e-6


class Ledger:
    """Rows as they were asked or told, beside the arrays that the search reads."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._domain = campaign, campaign.domain
        self._outputs = campaign.goal.outputs
        self.rows: list[Row] = []
        self._X = np.zeros((0, self._domain.dimension))  # the free inputs in their own units
        self.history = History(self._X, np.zeros((0, len(self._outputs))), np.zeros(0, dtype=bool))

    @property
    def table(self) -> pd.DataFrame:
        first = [item.name for item in self._domain.inputs] + self._outputs
        columns = dict.fromkeys([*first, *(name for row in self.rows for name in row)])
        table = pd.DataFrame(self.rows, columns=list(columns))
        table[self._outputs] = self.history.Y
        finished = np.where(self.history.done, "done", "failed")
        table[STATUS] = np.where(self.history.pending, "pending", finished)
        return table

    def add_pending(self, frame: pd.DataFrame) -> None:
        self._enter(_records(frame), np.ones(len(frame), dtype=bool), answers=False)

    def tell(self, frame: pd.DataFrame) -> int:
        """Enter rows, all or none, and return how many have no place in the space."""
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"The rows have two columns called {quoted(str(twice))}.")
        if missing := [name for name in self._domain.names + self._outputs if name not in frame]:
            raise Names(list(map(str, frame.columns)), "The table").unknown(missing)
        rows = _records(frame)
        for label, row in zip(frame.index, rows, strict=True):
            try:
                self._check(row)
            except ValueError as error:
                raise ValueError(f"Row {label!r}: {error}") from None
        pending = np.array([_is_pending(row, self._outputs) for row in rows], dtype=bool)
        return self._enter(rows, pending, answers=True)

    def _check(self, row: Row) -> None:
        """Make numbers of a row's outputs, and give its inputs as the space would."""
        for item in self._domain.inputs:
            cell = row.get(item.name)
            if item.kind == "fixed":
                row[item.name] = item.values[0] if _is_blank(cell) else cell
            elif item.kind == "choice":
                code = item.numbers([cell])[0]
                row[item.name] = cell if math.isnan(code) else item.values[int(code)]
            elif math.isfinite(number := _number(cell)):
                row[item.name] = int(number) if item.step and number.is_integer() else number
            else:
                raise ValueError(f"{quoted(item.name)} must be a number, but is {cell!r}.")
        for name in self._outputs:
            row[name] = output_number(name, row[name])

    def _enter(self, rows: list[Row], pending: Array, answers: bool) -> int:
        columns = {item.name: [row[item.name] for row in rows] for item in self._domain.inputs}
        X = np.column_stack([item.numbers(columns[item.name]) for item in self._domain.free])
        U = self._campaign.coordinates(columns)
        Y = np.array([[row.get(name, np.nan) for name in self._outputs] for row in rows])
        places = self._places(X, U, STATUS in rows[0]) if answers else np.full(len(rows), -1)
        new, old = places < 0, self.history
        places[new] = len(self.rows) + np.arange(new.sum())

        def merged(before: Array, told: Array) -> Array:
            after = np.concatenate([before, told[new]])
            after[places[entered]] = told[entered]
            return after

        # An old copy of the table must not undo a result that has come since.
        entered = ~pending | np.r_[old.pending, pending[new]][places]
        self._X = merged(self._X, X)
        self.history = History(merged(old.U, U), merged(old.Y, Y), merged(old.pending, pending))
        self.rows += [{} for _ in range(new.sum())]
        for at in np.flatnonzero(entered):
            row = self.rows[places[at]]
            row |= rows[at]
            row.pop(STATUS, None)
            if np.isfinite(Y[at]).all() and ERROR in row:
                row[ERROR] = np.nan
        return int((new & np.isnan(U).any(axis=1)).sum())

    def _places(self, X: Array, U: Array, from_table: bool) -> Array:
        """The row that each told one replaces, or -1. The nearest pairs are matched first.

        That is a pending row of which the told one may be a rounding or, if the told rows come
        from a study's table, any row with the same inputs.
        """
        old, pairs = self.history, []
        for at in np.flatnonzero(old.pending | from_table):
            asked = self._X[at]
            gaps = np.where(np.isnan(X) & np.isnan(asked), 0, abs(X - asked))
            moves = np.nan_to_num(abs(U - old.U[at])).max(axis=1)
            near = (moves <= FARTHEST_ROUNDING) & (np.isnan(U) == np.isnan(old.U[at])).all(axis=1)
            if not old.pending[at]:  # reading a CSV file may change the last digit
                near &= (gaps <= 1e-12 * np.nan_to_num(abs(asked))).all(axis=1)
            for told in np.flatnonzero(near):
                if not old.pending[at] or (gaps[told] <= self._rounding(X[told])).all():
                    pairs.append((moves[told], told, at))
        places, taken = np.full(len(X), -1), set()
        for _, told, at in sorted(pairs):
            if places[told] < 0 and at not in taken:
                places[told] = at
                taken.add(at)
        return places

    def _rounding(self, x: Array) -> Array:
        """How far each value may be from the one that was rounded to it."""
        x = np.nan_to_num(x)
        powers = [Decimal(repr(value)).normalize().as_tuple().exponent for value in x.tolist()]
        halves = 10.0 ** np.array(powers, dtype=float) / 2 + SINGLE_PRECISION * abs(x)
        return np.where([item.step for item in self._domain.free], 0, halves)


def _records(frame: pd.DataFrame) -> list[Row]:
    return [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def _is_pending(row: Row, outputs: list[str]) -> bool:
    return str(row.get(STATUS)) == "pending" and any(math.isnan(row[name]) for name in outputs)


def _is_blank(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return math.nan
