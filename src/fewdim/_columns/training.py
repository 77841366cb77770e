"""From a table and the user's choice of columns to what an estimator is given."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fewdim._columns import kinds
from fewdim._columns.missing import Gaps
from fewdim._columns.roles import Request, Roles
from fewdim._encoding.column import Column, categorical_column, holds_durations, numbers
from fewdim._encoding.encoder import Encoder
from fewdim._encoding.learning import AUTO, FROM_DTYPE
from fewdim._math.arrays import Array
from fewdim._tables.table import Table
from fewdim._text.cells import UNCALCULATED, holds_numbers, is_number, is_word, label
from fewdim._text.names import UNNAMED, Names
from fewdim._text.wording import counted, named, quoted, where

# How a spreadsheet's last row says that it sums up the others.
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average|avg):?", re.IGNORECASE)

# How far a total may lie from the sum of its column, for the rounding of both.
TOTAL_TOLERANCE = 1e-3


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

    @property
    def named_y(self) -> pd.Series | pd.DataFrame:
        """y with the targets' names, for the fit's messages."""
        if self.y.ndim == 1:
            return pd.Series(self.y, name=self.targets[0])
        return pd.DataFrame(self.y, columns=self.targets)


def prepare(table: Table, request: Request) -> Training:
    """Read the table and choose its columns. Notes on what was assumed are added to the table's."""
    names = Names(table.names, table.source, table.has_header)
    roles = Roles(names, request)  # first, so that a wrong name does not wait for a long read
    table.notes += roles.notes
    table.identifiers = [at for at in roles.groups if at not in roles.inputs]
    cells = table.without_empty(table.read())
    cells = without_summary(cells, table)
    if cells.empty:
        raise ValueError(f"{table.source} has no rows of data.")
    for at in {*roles.inputs, *([] if request.classify else roles.targets)} - roles.categorical:
        if holds_durations(cells[at]):
            cells[at] = numbers(cells[at], table.names[at])
            table.notes.append(f"Read the durations in {quoted(table.names[at])} as seconds.")
    inputs = roles.inputs or _default_inputs(cells, roles, table)
    classify = request.classify or _is_class(cells[roles.targets[0]], roles, table)
    if classify and len(roles.targets) > 1:
        raise ValueError("A fit takes one target of classes, or any number of numeric ones.")

    text = {at for at in inputs if not holds_numbers(cells[at])} - roles.categorical
    for at in text.intersection(roles.inputs):
        kinds.refuse_dressed_numbers(cells[at], table.names[at], table.unit)
    labels = {*text, *roles.categorical, *roles.groups, *(roles.targets if classify else [])}
    roles.check(inputs, labels)
    others = [*roles.targets, *roles.weights, *roles.groups]
    for at in inputs + others:
        if cells[at].dtype.kind != "f" and (at not in labels or (cells[at] == UNCALCULATED).any()):
            cells[at] = numbers(cells[at], table.names[at])
    kept = _usable_rows(cells, inputs, others, table, request)
    cells = cells if kept.all() else cells[kept]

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
    weights = _weights(cells[roles.weights[0]], table) if roles.weights else None
    groups = pd.factorize(cells[roles.groups[0]])[0] if roles.groups else None
    if groups is not None:
        name, count = quoted(table.names[roles.groups[0]]), counted(groups.max() + 1, "group")
        table.notes.append(f"Kept rows with the same {name} together: {count}.")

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
            "missing": "impute" if request.impute else "error",
            **(_with_auto(logs, classify) if roles.auto_log else logs.log_arguments),
        },
        classify=classify,
        numbered=not table.has_header,
        kept=kept,
        description=table.description(len(kept)),
    )


def _with_auto(logs: Encoder, classify: bool) -> dict[str, Any]:
    """The arguments that ask for these logarithms, and leave the others to the fit."""
    arguments = {
        name: [AUTO, *forced] if isinstance(forced, list) else forced or AUTO
        for name, forced in logs.log_arguments.items()
    }
    return arguments | {"log_target": False} if classify else arguments


def without_summary(cells: pd.DataFrame, table: Table) -> pd.DataFrame:
    """`cells` without last rows that are labelled as totals or means, and are so."""
    end = len(cells)
    while end > 1 and any(_SUMMARY.fullmatch(label(cell)) for cell in cells.iloc[end - 1]):
        end -= 1
    if end == len(cells):
        return cells
    numeric = cells.select_dtypes(float)
    body, last = numeric.iloc[:end], numeric.iloc[end:]
    sums = np.zeros(last.shape, dtype=bool)
    for figure in (body.sum(), body.mean()):
        sums |= np.isclose(last, figure, rtol=TOTAL_TOLERANCE, atol=0)
    if not sums.any(axis=1).all():
        return cells
    table.notes.append(f"Left out {where(last.index, table.unit)}: a total or mean of the rest.")
    cells = cells.iloc[:end]
    return cells.infer_objects()


def _default_inputs(cells: pd.DataFrame, roles: Roles, table: Table) -> list[int]:
    free = roles.free
    reasons = {
        at: None
        if at in roles.categorical
        else kinds.reason_to_leave_out(cells[at], table.names[at], table.unit)
        for at in free
    }
    for at in free:  # a dash for a missing number must not hide a run number
        if cells[at].dtype.kind != "f" and not any(map(is_word, cells[at].unique())):
            cells[at] = (
                cells[at] if at in roles.categorical else numbers(cells[at], table.names[at])
            )
    numeric = [at for at in free if reasons[at] is None and cells[at].dtype.kind == "f"]
    for at in numeric:
        name, chosen = table.names[at], at in roles.categorical
        if not chosen and kinds.is_run_number(cells, at, name, numeric, roles.targets):
            reasons[at] = "a run number"
    if table.has_header:
        points, note = roles.unnamed_points([at for at in free if reasons[at] is None])
        reasons |= dict.fromkeys(points, "numbered like the targets")
        table.notes += note
    inputs = [at for at in free if reasons[at] is None]
    for reason in dict.fromkeys(filter(None, reasons.values())):
        left_out = [table.names[at] for at in free if reasons[at] == reason]
        if reason == "empty":
            left_out = [name for name in left_out if not name.startswith(UNNAMED)]
        if left_out:
            advice = "" if reason == "empty" else " To use it, list the inputs with --inputs."
            table.notes.append(f"Left out {named(left_out)}: {reason}.{advice}")
    if not inputs:
        raise ValueError(f"No column of {table.source} is left as an input ({table.form}).")
    return inputs


def _is_class(cells: pd.Series, roles: Roles, table: Table) -> bool:
    """Whether the first target has text and no number."""
    if holds_numbers(cells) or any(map(is_number, cells.unique())):
        return False
    name = table.names[roles.targets[0]]
    kinds.refuse_dressed_numbers(cells, name, table.unit)
    kinds.refuse_dates(cells, name)
    table.notes.append(f"The target {quoted(name)} is text, so its values are taken as classes.")
    return True


def _usable_rows(
    cells: pd.DataFrame, inputs: list[int], others: list[int], table: Table, request: Request
) -> Array:
    """The mask of rows that lack nothing, or with --impute nothing but some of their inputs."""
    missing, gaps = cells[list(dict.fromkeys(inputs + others))].isna(), Gaps(table)
    needed = others if request.impute else others + inputs
    kept = gaps.add(cells.index, {table.names[at]: missing[at].to_numpy() for at in needed})
    if not kept.any():
        raise ValueError(f"No row of {table.source} is complete: it has {gaps}.")
    if gaps.rows.count and not request.drop_missing:
        can_impute = not missing[others].any(axis=None)
        raise ValueError(
            f"{table.source} has {gaps}. Leave such rows out with --drop-missing"
            f"{', or fill them in with --impute' * can_impute}."
        )
    if gaps.rows.count:
        table.notes.append(f"Dropped {gaps}.")
    imputed = Gaps(table)
    imputed.add(cells.index, {table.names[at]: missing[at].to_numpy() & kept for at in inputs})
    if imputed.rows.count:
        table.notes.append(f"Imputed the inputs of {imputed}.")
    return kept


def _classes(cells: pd.Series, name: str) -> Array:
    """Whole numbers as integers, and any other labels as text."""
    column = categorical_column(cells, name)
    if all(re.fullmatch(r"-?\d{1,15}", text, re.ASCII) for text in column.labels):
        return np.asarray(cells, dtype=np.int64)
    return np.asarray(np.array(column.labels)[column.codes(cells)])


def _weights(cells: pd.Series, table: Table) -> Array:
    if (cells < 0).any():
        raise ValueError(
            f"Weights must not be negative, but {quoted(table.names[cells.name])} is on "
            f"{where(cells.index[cells < 0], table.unit)}."
        )
    table.notes.append(f"Weighted the rows by {quoted(table.names[cells.name])}.")
    if len(idle := cells.index[cells == 0]):
        table.notes.append(
            f"Left out {counted(len(idle), 'row')} of weight 0 ({where(idle, table.unit)})."
        )
    return np.asarray(cells)
