"""From a table and the user's choice of columns to the arrays that a fit takes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fewdim._columns import kinds
from fewdim._columns.advice import advise
from fewdim._columns.column import Column, numbers
from fewdim._columns.encoding import Encoding
from fewdim._columns.missing import Gaps
from fewdim._math.arrays import Array
from fewdim._tables.cells import is_number, label
from fewdim._tables.layout import UNNAMED
from fewdim._tables.names import Names
from fewdim._tables.table import Table
from fewdim._tables.wording import counted, named, quoted, where

# How a spreadsheet's last row says that it sums up the others.
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average|avg):?", re.IGNORECASE)

# How far a total may lie from the sum of its column, for the rounding of both.
TOTAL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Request:
    """The columns that the user named, as typed. `inputs`, `drop` and `log` hold lists."""

    targets: Sequence[str]
    inputs: Sequence[str] = ()
    drop: Sequence[str] = ()
    log: Sequence[str] = ()
    weights: str | None = None
    groups: str | None = None
    drop_missing: bool = False
    classify: bool = False


@dataclass(frozen=True)
class Training:
    """The complete rows of a table, encoded.

    `kept` marks them among the table's rows, and `description` says what was read.
    """

    X: Array
    y: Array
    weights: Array | None
    groups: Array | None
    classify: bool
    encoding: Encoding
    kept: Array
    description: str


def prepare(table: Table, request: Request) -> Training:
    """Read the table and encode it. Notes on what was assumed are added to the table's."""
    names = Names(table.names, table.source, table.has_header)
    roles = _Roles(names, request)  # first, so that a wrong name does not wait for a long read
    cells = table.without_empty(table.read())
    cells = without_summary(cells, table)
    if cells.empty:
        raise ValueError(f"{table.source} has no rows of data.")
    inputs = roles.inputs or _default_inputs(cells, roles.free, table)
    classify = request.classify or _is_class(cells[roles.targets[0]], roles, table)
    if classify and len(roles.targets) > 1:
        raise ValueError("A fit takes one target of classes, or any number of numeric ones.")

    textual = {at for at in inputs if not kinds.holds_numbers(cells[at])}
    for at in textual.intersection(roles.inputs):
        kinds.refuse_dressed_numbers(cells[at], table.names[at], table.unit)
    textual |= {*roles.groups, *(roles.targets if classify else [])}
    roles.check(inputs, textual)
    used = [*roles.targets, *inputs, *roles.weights, *roles.groups]
    for at in used:
        if at not in textual and cells[at].dtype.kind != "f":
            cells[at] = numbers(cells[at], table.names[at], table.unit)
    kept = _complete_rows(cells, used, table, request.drop_missing)
    cells = cells if kept.all() else cells[kept]

    def column(at: int) -> Column:
        if at not in textual:
            return Column(table.names[at], log=at in roles.log)
        categories, notes = kinds.find_categories(cells[at], table.names[at])
        table.notes += notes
        return Column(table.names[at], categories=categories)

    encoding = Encoding(
        tuple(map(column, inputs)), tuple(map(column, roles.targets)), not table.has_header
    )
    if categories := [column.name for column in encoding.inputs if column.categories]:
        table.notes.append(f"Took the text in {named(categories)} as categories.")
    X = encoding.encode(cells, inputs, table.unit)
    y = _targets(cells, roles.targets, encoding, table.unit)
    weights = _weights(cells[roles.weights[0]], table) if roles.weights else None
    groups = pd.factorize(cells[roles.groups[0]])[0] if roles.groups else None
    if groups is not None:
        name, count = quoted(table.names[roles.groups[0]]), counted(groups.max() + 1, "group")
        table.notes.append(f"Kept rows with the same {name} together: {count}.")
    table.notes += advise(encoding, X, y, classify)
    description = (
        f"Read {counted(len(kept), 'row')} and {counted(len(table.names), 'column')} from "
        f"{table.source} ({table.form})."
    )
    return Training(X, y, weights, groups, classify, encoding, kept, description)


class _Roles:
    """The positions of the columns that the user named, and of those that are still `free`."""

    def __init__(self, names: Names, request: Request) -> None:
        self.names = names.names
        self.targets = names.find_all(request.targets)
        self.weights = [] if request.weights is None else [names.find(request.weights)]
        self.groups = [] if request.groups is None else [names.find(request.groups)]
        self.log = set(names.find_all(request.log))
        inputs, drop = names.find_all(request.inputs), names.find_all(request.drop)
        if not self.targets or (request.inputs and not inputs):
            raise ValueError(f"{'--inputs' if self.targets else '--target'} names no column.")
        others = {"inputs": inputs, "drop": drop, "weights": self.weights, "groups": self.groups}
        for flag, positions in others.items():
            if both := set(positions) & set(self.targets):
                raise ValueError(f"{self._named(both)} cannot be in both --target and --{flag}.")
        if both := set(inputs) & set(drop):
            raise ValueError(f"{self._named(both)} cannot be in both --inputs and --drop.")
        self.inputs = inputs
        taken = {*self.targets, *drop, *self.weights, *self.groups}
        self.free = [at for at in range(len(self.names)) if at not in taken]

    def _named(self, positions: set[int]) -> str:
        return named(self.names[at] for at in sorted(positions))

    def check(self, inputs: list[int], textual: set[int]) -> None:
        if wrong := self.log - ({*inputs, *self.targets} - textual):
            raise ValueError(f"--log takes numeric inputs and targets, not {self._named(wrong)}.")
        counts = Counter(self.names[at] for at in inputs + self.targets)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Several columns are called {named(twice)}. Give each its own name.")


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


def _default_inputs(cells: pd.DataFrame, free: list[int], table: Table) -> list[int]:
    reasons = {at: kinds.reason_to_leave_out(cells[at], table.names[at], table.unit) for at in free}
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


def _is_class(cells: pd.Series, roles: _Roles, table: Table) -> bool:
    """Whether the first target has text and no number."""
    if kinds.holds_numbers(cells) or any(map(is_number, cells.unique())):
        return False
    name = table.names[roles.targets[0]]
    kinds.refuse_dressed_numbers(cells, name, table.unit)
    table.notes.append(f"The target {quoted(name)} is text, so its values are taken as classes.")
    return True


def _complete_rows(cells: pd.DataFrame, used: list[int], table: Table, drop: bool) -> Array:
    gaps = Gaps(table)
    kept = gaps.add(cells.index, {table.names[at]: cells[at].isna().to_numpy() for at in used})
    if not kept.any():
        raise ValueError(f"No row of {table.source} is complete: it has {gaps}.")
    if gaps.rows.count and not drop:
        raise ValueError(f"{table.source} has {gaps}. Leave such rows out with --drop-missing.")
    if gaps.rows.count:
        table.notes.append(f"Dropped {gaps}.")
    return kept


def _targets(cells: pd.DataFrame, positions: list[int], encoding: Encoding, unit: str) -> Array:
    first, values = encoding.targets[0], cells[positions[0]]
    if not first.categories:
        pairs = zip(encoding.targets, positions, strict=True)
        y = np.hstack([column.encode(cells[at], unit) for column, at in pairs])
        return y[:, 0] if len(positions) == 1 else y
    if all(re.fullmatch(r"-?\d{1,15}", text, re.ASCII) for text in first.categories):
        return np.asarray(values, dtype=np.int64)
    return np.asarray(np.array(first.categories)[first.codes(values, unit)])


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
