"""From a table and the user's choice of columns to what an estimator is given."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.choice import Census, ColumnChoice, choose_columns
from fewdim._data.columns.dates import chronology
from fewdim._data.columns.roles import ColumnRequest, Roles
from fewdim._data.columns.runs import finished_runs
from fewdim._data.encoding.column import Column, categorical_column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.learning import AUTO, FROM_DTYPE
from fewdim._data.streaming.streamed import Streamed
from fewdim._data.tables.table import Table
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted, where


@dataclass(frozen=True)
class Training:
    """The usable rows of a table, as an estimator's `fit` takes them.

    `arguments` are the estimator's that speak of columns. `kept` marks the rows among the table's,
    and `description` says what was read.
    """

    X: pd.DataFrame
    y: Array
    weights: Array | None
    groups: Array | None
    targets: list[str]
    categories: list[str]
    arguments: dict[str, Any]
    classify: bool
    numbered: bool
    kept: Array
    description: str
    #: For each column of dates, numbers in their order.
    dates: dict[str, Array]
    #: The table that these rows are a weighted sample of, if it is too large for memory.
    streamed: Streamed | None = None

    @property
    def n_rows(self) -> int:
        return self.streamed.n_rows if self.streamed else len(self.X)

    @property
    def dated_X(self) -> pd.DataFrame | Streamed:
        """X, or the streamed table, with a column of times in the order of each of `dates`."""
        times = {name: order.astype("datetime64[s]") for name, order in self.dates.items()}
        X = self.X.assign(**{name: times[name] for name in times if name not in self.X})
        return replace(self.streamed, sample=X) if self.streamed else X

    @property
    def named_y(self) -> pd.Series | pd.DataFrame:
        """y with the targets' names, for the fit's messages."""
        if self.y.ndim == 1:
            return pd.Series(self.y, name=self.targets[0])
        return pd.DataFrame(self.y, columns=self.targets)


def prepare(table: Table, request: ColumnRequest) -> Training:
    """Read the table and choose its columns. Notes on what was assumed are added to the table's."""
    roles = roles_in(table, request)  # first, so that a wrong name does not wait for a long read
    return from_cells(table.read_observations(), roles, table, request)


def roles_in(table: Table, request: ColumnRequest) -> Roles:
    """The roles of the table's columns. It tells the table which of them are identifiers."""
    roles = Roles(Names(table.names, table.source, table.has_header), request)
    table.notes += roles.notes
    table.identifiers = [at for at in roles.groups if at not in roles.inputs]
    return roles


def from_cells(cells: pd.DataFrame, roles: Roles, table: Table, request: ColumnRequest) -> Training:
    """`prepare`, for a table whose observations have all been read."""
    kept = finished_runs(cells, roles, table, request).copy()
    runs = cells if kept.all() else cells[kept].infer_objects()
    choice = choose_columns(runs, roles, table, request, whole=cells)
    complete, census = choice.screen(runs)
    census.report(table, choice)
    kept[kept.copy()] = complete
    training = assembled(runs if complete.all() else runs[complete], choice, census, table, kept)
    return replace(training, description=table.description(len(cells)))


def assembled(
    cells: pd.DataFrame, choice: ColumnChoice, census: Census, table: Table, kept: Array
) -> Training:
    """The usable rows `cells` as the estimator takes them. `census` counted the whole table."""
    roles, inputs, text, classify = choice.roles, choice.inputs, choice.text, choice.classify
    X = cells[inputs].set_axis([table.names[at] for at in inputs], axis=1)
    targets = [table.names[at] for at in roles.targets]
    y = (
        _classes(cells[roles.targets[0]], targets[0])
        if classify
        else cells[roles.targets].to_numpy()
    )
    categories = [table.names[at] for at in inputs if at in text | roles.categorical]
    if text:
        names_of_text = named(table.names[at] for at in inputs if at in text)
        table.notes.append(f"Took the text in {names_of_text} as categories.")
    weights = np.asarray(cells[roles.weights[0]]) if roles.weights else None
    if weights is not None:
        census.report_weights(table, table.names[roles.weights[0]])
    groups = pd.factorize(cells[roles.groups[0]])[0] if roles.groups else None
    if groups is not None:
        name, count = quoted(table.names[roles.groups[0]]), counted(groups.max() + 1, "group")
        among = " in the sample" * (len(cells) < census.n_usable - census.idle.count)
        table.notes.append(f"Kept rows with the same {name} together: {count}{among}.")

    def logged(positions: list[int]) -> tuple[Column, ...]:
        return tuple(Column(table.names[at], log=at in roles.log) for at in positions)

    logs = Encoder(logged(inputs), logged(roles.targets))
    if not classify:  # here the error can name the target
        logs.encode_targets(y, cells.index)
    chosen = roles.categorical or text.intersection(roles.inputs)
    return Training(
        X=X,
        y=y.ravel() if len(targets) == 1 else y,
        weights=weights,
        groups=groups,
        targets=targets,
        categories=categories,
        arguments={
            "categorical_features": categories if chosen else FROM_DTYPE,
            "missing": "impute" if choice.request.impute else "error",
            **(_with_auto(logs, classify) if roles.auto_log else logs.log_arguments),
        },
        classify=classify,
        numbered=not table.has_header,
        kept=kept,
        description=table.description(census.n_rows),
        dates={table.names[at]: chronology(cells[at]) for at in choice.dates},
    )


def _with_auto(logs: Encoder, classify: bool) -> dict[str, Any]:
    """The arguments that ask for these logarithms, and leave the others to the fit."""
    arguments = {
        name: [AUTO, *forced] if isinstance(forced, list) else forced or AUTO
        for name, forced in logs.log_arguments.items()
    }
    return arguments | {"log_target": False} if classify else arguments


def _classes(cells: pd.Series, name: str) -> Array:
    """Whole numbers as integers, and any other labels as text."""
    column = categorical_column(cells, name)
    if all(re.fullmatch(r"-?\d{1,15}", text, re.ASCII) for text in column.labels):
        return np.asarray(cells, dtype=np.int64)
    return np.asarray(np.array(column.labels)[column.codes(cells)])


def read_gradients(table: Table, training: Training) -> Array:
    """The slopes in the table's own units: shape (n, inputs).

    A category has NaN, and so has the whole of a row with a gap.
    """
    if training.classify or len(training.targets) > 1:
        raise ValueError("--gradients needs a single numeric target.")
    numeric = ~training.X.columns.isin(training.categories)
    slopes = Encoder(tuple(map(Column, training.X.columns[numeric])), numbered=training.numbered)
    positions, note = slopes.locate(Names(table.names, table.source, table.has_header))
    table.notes += filter(None, [note])

    cells = table.read()
    if len(cells) != len(training.kept):  # else its empty rows are runs without a gradient
        cells = table.without_empty(cells)
    if len(cells) != len(training.kept):
        raise ValueError(
            f"{table.source} has {counted(len(cells), 'row')} of gradients, but the table has "
            f"{len(training.kept):,}. For a run without a gradient, write a row of NaN."
        )
    cells = cells[training.kept]
    G = slopes.values(cells[positions])
    missing = np.isnan(G).any(axis=1)
    if missing.all():
        raise ValueError(f"No row of {table.source} holds a complete gradient.")
    if missing.any():
        G[missing] = np.nan
        table.notes.append(
            f"No complete gradient on {where(cells.index[missing], table.unit)}; the values of "
            "those rows are still used."
        )
    whole = np.full(training.X.shape, np.nan)
    whole[:, numeric] = G
    return whole
