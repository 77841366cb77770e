"""The rows that a report shows a model with."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fewdim._columns.column import Column
from fewdim._columns.encoding import Encoding
from fewdim._columns.fingerprint import share_seen
from fewdim._columns.missing import Gaps
from fewdim._columns.models import encoding_of, on_encoded, on_table
from fewdim._columns.training import Training, without_summary
from fewdim._math.arrays import Array
from fewdim._tables.names import Names
from fewdim._tables.table import Table
from fewdim._tables.wording import counted, named
from fewdim._tools.outputs import class_names


@dataclass(frozen=True)
class Rows:
    """A model that takes its table's own columns, and complete rows, encoded.

    `notes` are on reading them, where that was not part of the fit. Only a fit's own rows have
    weights, groups and gradients.
    """

    model: Any
    X: Array
    y: Array
    source: str
    notes: tuple[str, ...] = ()
    weights: Array | None = None
    groups: Array | None = None
    gradients: Array | None = None

    @property
    def lacking(self) -> list[str]:
        """Which of weights, groups and gradients the fit had, and these rows do not."""
        return [name for name in self.model._fit.given if getattr(self, name) is None]

    @cached_property
    def seen(self) -> float:
        """About what share of the rows the model was fitted on; NaN if that cannot be told."""
        return share_seen(self.model._fingerprint, self.X)

    @cached_property
    def predicted(self) -> Array:
        return np.asarray(on_encoded(self.model).predict(self.X))

    def score(self) -> float:
        """R² or accuracy, as the model's own held-out score is defined. NaN if y is constant."""
        mean = partial(np.average, axis=0, weights=self.weights)
        if hasattr(self.model, "classes_"):
            return float(mean(self.predicted == self.y))
        Y = self.y.reshape(len(self.X), -1)
        errors, variances = (
            mean(np.square(Y - F)) for F in (self.predicted.reshape(Y.shape), mean(Y))
        )
        varies = np.ptp(Y, axis=0) > 0
        return float(1 - np.mean(errors[varies] / variances[varies])) if varies.any() else np.nan

    def missed(self, coverage: float) -> float:
        """The share of wrong classes, or else of true values outside their interval."""
        if hasattr(self.model, "classes_"):
            return 1 - self.score()
        errors = np.abs(self.predicted - self.y).reshape(len(self.X), -1)
        outside = errors > self.model._fit.error_bound(coverage)
        return float(np.average(outside.mean(axis=1), weights=self.weights))


def training_rows(model: Any, training: Training, gradients: Array | None, source: str) -> Rows:
    """The rows that a fit used: those of positive weight."""
    used = slice(None) if training.weights is None else training.weights > 0
    extras = (a if a is None else a[used] for a in (training.weights, training.groups, gradients))
    return Rows(model, training.X[used], training.y[used], source, (), *extras)


def read_rows(table: Table, model: Any) -> Rows:
    """A table's inputs and targets, matched by name. Incomplete rows are left out, with a note."""
    names, encoding = Names(table.names, table.source, table.has_header), encoding_of(model)
    inputs, note = encoding.locate(names)
    table.notes += filter(None, [note])
    encoding, targets = _with_targets(encoding, names, inputs, table.notes)
    cells = without_summary(table.without_empty(table.read()), table)
    if cells.empty:
        raise ValueError(f"{table.source} has no rows of data.")

    X = encoding.encode(cells, inputs, table.unit)
    if hasattr(model, "classes_"):
        column = Column(encoding.targets[0].name, categories=tuple(class_names(model)))
        codes = column.codes(cells[targets[0]], table.unit)
        y, lacking = model.classes_[codes], codes[:, None] < 0
    else:
        Y = Encoding(encoding.targets, ()).encode(cells, targets, table.unit)
        y, lacking = Y.reshape(len(Y), *model._fit.link.c.shape), np.isnan(Y)
    absent = {column.name: np.isnan(X[:, span.start]) for column, span in encoding.spans()}
    absent |= {column.name: mask for column, mask in zip(encoding.targets, lacking.T, strict=True)}
    gaps = Gaps(table)
    complete = gaps.add(cells.index, absent)
    if not complete.any():
        raise ValueError(f"No row of {table.source} is complete: it has {gaps}.")
    if gaps.rows.count:
        table.notes.append(f"Left out {gaps}.")
        X, y = X[complete], y[complete]
    description = (
        f"Read {counted(len(cells), 'row')} and {counted(len(table.names), 'column')} from "
        f"{table.source} ({table.form})."
    )
    return Rows(on_table(model, encoding), X, y, table.source, (description, *table.notes))


def _with_targets(
    encoding: Encoding, names: Names, inputs: list[int], notes: list[str]
) -> tuple[Encoding, list[int]]:
    """Where the table has the targets, and the encoding with the names that they have there."""
    wanted = [column.name for column in encoding.targets]
    found = [names.match(name) for name in wanted]
    positions = [at for at in found if at is not None and at not in inputs]
    if len(positions) == len(wanted):
        return encoding, positions
    # A fit in Python has no notes, and never learnt what its targets are called.
    nameless = not encoding.notes or encoding.numbered or not names.has_header
    others = [at for at in range(len(names.names)) if at not in inputs]
    if not nameless or len(others) != len(wanted):
        lacking = [name for name, at in zip(wanted, found, strict=True) if at not in positions]
        raise ValueError(f"A report needs the true values of the target. {names.unknown(lacking)}")
    taken = [names.names[at] for at in others]
    notes.append(f"Took {named(taken)} for the target, as no other column is left.")
    targets = (replace(c, name=name) for c, name in zip(encoding.targets, taken, strict=True))
    return replace(encoding, targets=tuple(targets)), others
