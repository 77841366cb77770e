"""A table's predictions, a block of rows at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.choice import IncompleteRows
from fewdim._data.results import as_text
from fewdim._data.tables.table import Table
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._report.words import too_few
from fewdim._text.names import Names
from fewdim._text.wording import Tally, counted, quoted, where

# Share of an index's range by which round-off may carry a training row outside it.
RANGE_SLACK = 1e-6

# Last digits by which a constant input may move on its way through a logarithm and back.
LOG_ROUNDING = 4

# The rows of an existing output that are looked at before it is replaced.
JUDGED_ROWS = 100


@dataclass(frozen=True)
class Extras:
    """The columns that the flags ask for after the predictions, in their order."""

    coverage: float | None
    std: bool
    extrapolation: bool
    indices: bool


class Predictions:
    """What `fewdim predict` writes for a model."""

    def __init__(self, model: Any, extras: Extras, skip: bool) -> None:
        self.model, self.fitted = model, fitted_model(model)
        self.encoder, self.extras, self.skip = self.fitted.encoder, extras, skip
        self.coverage = extras.coverage
        if self.fitted.classes is not None and (self.coverage is not None or extras.std):
            flag = "--std" if extras.std else "--interval"
            raise ValueError(f"{flag} needs a numeric target, but this model predicts classes.")
        targets = [column.name for column in self.encoder.targets]
        ends = ("lower", "upper") * (self.coverage is not None)
        self.names = [
            *targets,
            *(f"{name}_{end}" for name in targets for end in ends),
            *(f"{name}_std" for name in targets if extras.std),
            *["extrapolates"] * extras.extrapolation,
            *(f"index_{k + 1}" for k in range(model.rank_) if extras.indices),
        ]

    def blocks(self, table: Table) -> Iterator[pd.DataFrame]:
        """One row of results for each row of `table`. Notes are added to the table's."""
        positions, note = self.encoder.locate(Names(table.names, table.source, table.has_header))
        table.notes += filter(None, [note])
        gaps, outside, total = IncompleteRows(table), Tally(), 0
        too_low: dict[int, Tally] = defaultdict(Tally)
        for cells in table.blocks:
            cells = cells if self.skip else table.without_empty(cells)
            values = self.encoder.values(cells[positions].rename_axis(table.unit))
            # A row whose cells could not be lined up has nothing to impute from.
            blank = np.asarray(np.isnan(values).all(axis=1))
            absent = self.encoder.unfilled(values) or dict.fromkeys(self.encoder.input_names, blank)
            complete = gaps.add(cells.index, absent)
            if gaps.rows.count and not self.skip:
                continue  # only to count them all
            total += len(cells)
            lines = cells.index[complete]
            results = pd.DataFrame(columns=self.names)
            if len(lines):
                X = self.encoder.completed(values[complete], lines)
                Z, predicted = self._predicted(X, lines, table)
                outside.add(lines[is_outside(self.model, Z)])
                on_tangent = self.encoder.knots > X
                for j in np.flatnonzero(on_tangent.any(axis=0)):
                    too_low[self.encoder.owners[j]].add(lines[on_tangent[:, j]])
                columns = self._columns(X, Z, predicted)
                results = pd.DataFrame(dict(enumerate(columns)), index=lines)
                results.columns = pd.Index(self.names)
            yield results if complete.all() else results.astype(object).reindex(cells.index)

        if gaps.rows.count and not self.skip:
            raise ValueError(
                f"{table.source} has {gaps}. Give such rows an empty result with --skip-missing."
            )
        if gaps.rows.count:
            table.notes.append(f"No result for {gaps}.")
        if (
            self.coverage is not None
            and np.isinf(self.fitted.numeric.error_bound(self.coverage)).any()
        ):
            table.notes.append(
                f"The model had {too_few(self.model)} to bound {self.coverage:g} of the true "
                "values, so the interval is infinite. Ask for a smaller share."
            )
        if table.empty and not self.skip:
            table.notes.append(
                f"Skipped {counted(len(table.empty), 'empty row')} "
                f"({where(table.empty, table.unit)}); --skip-missing keeps their places."
            )
        if outside.count:
            table.notes.append(
                f"Outside the range of the training indices, where the model extrapolates: "
                f"{outside.count:,} of {counted(total, 'row')} ({outside.where(table.unit)})."
            )
        for at, rows in sorted(too_low.items()):
            table.notes.append(
                f"{quoted(self.encoder.input_names[at])} is far below its training values on "
                f"{rows.where(table.unit)}. The model extrapolates there, and continues that "
                "input's logarithm in a straight line."
            )

    def _predicted(self, X: Array, lines: pd.Index, table: Table) -> tuple[Array, Array]:
        """The indices and the predictions, or an error that names a row where they overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            Z = self.fitted.numeric.indices(X)
        try:
            predicted = self.fitted.link(Z)
        except ValueError:
            worst = np.abs(Z).max(axis=1).argmax()
        else:
            if self.fitted.classes is not None or np.isfinite(predicted).all():
                return Z, predicted
            worst = np.isinf(predicted).reshape(len(Z), -1).any(axis=1).argmax()
        raise ValueError(
            f"The prediction for {table.unit} {lines[worst]} of {table.source} overflows: its "
            "inputs are far outside those of the training rows."
        )

    def _columns(self, X: Array, Z: Array, predicted: Array) -> Iterator[Array]:
        yield from predicted.reshape(len(Z), -1).T
        if self.coverage is not None:
            lower, upper = (
                end.reshape(len(Z), -1).T for end in self.fitted.interval(X, self.coverage)
            )
            for bounds in zip(lower, upper, strict=True):
                yield from bounds
        if self.extras.std:
            yield from self.fitted.deviation(X).reshape(len(X), -1).T
        if self.extras.extrapolation:
            yield self.fitted.extrapolates(X)
        if self.extras.indices:
            yield from Z.T


def is_outside(model: Any, Z: Array) -> Array:
    """Which rows of indices lie beyond those of the training rows."""
    return np.asarray(outside_range(Z, fitted_model(model).numeric.index_range).any(axis=1))


def outside_range(values: Array, ends: Array) -> Array:
    """Which of (n, m) values lie beyond their column's `ends`, of shape (2, m)."""
    low, high = ends
    slack = RANGE_SLACK * (high - low) + LOG_ROUNDING * np.spacing(np.abs(ends).max(axis=0) + 1)
    return np.asarray(np.clip(values, low - slack, high + slack) != values)


def holds_predictions(path: Path, targets: Sequence[str], classes: bool) -> bool:
    """Whether a file starts as these targets' predictions do, with any of the flags' columns."""
    try:
        start = pd.read_csv(path, nrows=JUDGED_ROWS, dtype=str)
        cells = [] if classes else start.iloc[:, 0].dropna()
        is_written = all(repr(float(cell)) == cell for cell in cells)
    except ValueError:
        return False
    names = [as_text(name) for name in targets]
    spreads = {f"{name}_{end}" for name in names for end in ("lower", "upper", "std")}
    rest = set(start.columns[len(names) :]) - spreads
    are_extras = all(re.fullmatch(r"extrapolates|index_\d+", name) for name in rest)
    return is_written and are_extras and list(start.columns[: len(names)]) == names
