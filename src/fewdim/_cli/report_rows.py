"""The rows of a table that a report shows a model with."""

from typing import Any

import numpy as np

from fewdim._data.columns.choice import IncompleteRows
from fewdim._data.columns.dates import date_columns, orders
from fewdim._data.columns.large import all_or_sample
from fewdim._data.columns.training import Training
from fewdim._data.encoding.column import Column, numbers
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.tables.table import Table
from fewdim._estimators.base import fitted_model, of_table
from fewdim._estimators.outputs import class_names
from fewdim._math.arrays import Array
from fewdim._memory import require_memory
from fewdim._report.rows import ReportRows
from fewdim._text.names import Names
from fewdim._text.wording import named


def training_rows(
    model: Any, training: Training, gradients: Array | None, source: str, title: str | None
) -> ReportRows:
    """The rows that a fit used: those of positive weight."""
    used = slice(None) if training.weights is None else training.weights > 0
    extras = training.weights, training.groups, gradients
    weights, groups, slopes = (a if a is None else a[used] for a in extras)
    X, y = training.X.iloc[used], training.y[used]
    dates = {name: order[used] for name, order in training.dates.items()}
    return ReportRows(model, X, y, source, (), weights, groups, slopes, title, dates=dates)


def read_rows(table: Table, model: Any) -> ReportRows:
    """A table's inputs and targets, matched by name. Incomplete rows are left out, with a note."""
    names, fitted = Names(table.names, table.source, table.has_header), fitted_model(model)
    encoder = fitted.encoder
    inputs, note = encoder.locate(names)
    table.notes += filter(None, [note])
    targets = _locate_targets(encoder, names, inputs, table.notes)
    cells, n_rows = all_or_sample(table)
    if is_sample := len(cells) < n_rows:
        table.notes.append(
            f"The report is on a random sample of {len(cells):,} of {n_rows:,} rows."
        )

    n, d = len(cells), len(encoder.encoded_names)
    require_memory(8 * n * d, f"A report on {n:,} rows and {d:,} inputs")
    X = cells[inputs].set_axis(encoder.input_names, axis=1)
    if fitted.classes is not None:
        ((name, at),) = targets.items()
        codes = Column(name, levels=tuple(class_names(model))).codes(cells[at])
        y, lacking = fitted.classes[codes], codes[:, None] < 0
    else:
        Y = np.column_stack([numbers(cells[at], name) for name, at in targets.items()])
        y, lacking = Y.reshape(len(Y), *fitted.numeric.link.c.shape), np.isnan(Y)
    absent = encoder.unfilled(encoder.values(X)) | dict(zip(targets, lacking.T, strict=True))
    gaps = IncompleteRows(table)
    complete = gaps.add(cells.index, absent)
    if not complete.any():
        raise ValueError(f"No row of {table.source} is complete: it has {gaps}.")
    if gaps.rows.count:
        table.notes.append(f"Left out{' of the sample' * is_sample} {gaps}.")
    notes = table.description(n_rows), *table.notes
    others = cells[complete].drop(columns=[*inputs, *targets.values()]).rename(columns=str)
    model, dates = of_table(model, list(targets)), orders(others, date_columns(others, ()))
    return ReportRows(model, X[complete], y[complete], table.source, notes, dates=dates)


def _locate_targets(
    encoder: Encoder, names: Names, inputs: list[int], notes: list[str]
) -> dict[str, int]:
    """What to call each target, and where the table has it."""
    called = encoder.target_names_in(names)
    wanted = called or encoder.target_names
    found = {name: names.match(name) for name in wanted}
    positions = {name: at for name, at in found.items() if at is not None and at not in inputs}
    if len(positions) == len(wanted):
        return positions
    nameless = called is None or not encoder.has_target_names or not names.has_header
    others = {name: at for at, name in enumerate(names.names) if at not in inputs}
    if not nameless or len(names.names) - len(inputs) != len(wanted) or len(others) != len(wanted):
        lacking = [name for name in wanted if name not in positions]
        raise ValueError(f"A report needs the true values of the target. {names.unknown(lacking)}")
    notes.append(f"Took {named(others)} for the target, as no other column is left.")
    return others
