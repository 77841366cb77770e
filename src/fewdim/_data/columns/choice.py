"""Which of a table's columns a fit takes, and which of its rows."""

from collections import Counter
from dataclasses import dataclass, field, fields

import numpy as np
import pandas as pd

from fewdim._data.columns import kinds
from fewdim._data.columns.roles import ColumnRequest, Roles
from fewdim._data.columns.runs import possible_inputs
from fewdim._data.encoding.column import holds_durations, numbers
from fewdim._data.tables.table import Table
from fewdim._math.arrays import Array
from fewdim._text.cells import UNCALCULATED, holds_numbers, is_number, is_word
from fewdim._text.names import UNNAMED
from fewdim._text.wording import Tally, counted, named, quoted


@dataclass
class IncompleteRows:
    """The incomplete rows of a table so far, and the columns in which their gaps are."""

    table: Table
    rows: Tally = field(default_factory=Tally)
    columns: Counter[str] = field(default_factory=Counter)

    def add(self, lines: pd.Index, absent: dict[str, Array]) -> Array:
        """Count rows by each column's mask of missing cells. Returns the mask of complete rows."""
        return count_gaps(self.rows, self.columns, lines, absent)

    def __str__(self) -> str:
        columns = named(name for name, _ in self.columns.most_common())
        unit, short = self.table.unit, self.table.short
        cause = f"; too few cells on {short.where(unit)}" if short.count else ""
        return (
            f"{counted(self.rows.count, 'row')} with a missing or infinite value in {columns} "
            f"({self.rows.where(unit)}{cause})"
        )


def count_gaps(
    rows: Tally, columns: Counter[str], lines: pd.Index, absent: dict[str, Array]
) -> Array:
    """Add the incomplete `lines` to the two counts, and return the mask of the others."""
    incomplete = np.zeros(len(lines), dtype=bool)
    for name, mask in absent.items():
        if mask.any():
            columns[name] += int(mask.sum())
            incomplete |= mask
    rows.add(lines[incomplete])
    return ~incomplete


@dataclass(frozen=True)
class ColumnChoice:
    """The positions of the inputs, and of those among them that are categories for being text."""

    roles: Roles
    request: ColumnRequest
    inputs: list[int]
    text: set[int]
    classify: bool
    #: The columns that are no inputs, but may say in which order the rows were observed.
    dates: list[int]

    @property
    def others(self) -> list[int]:
        return [*self.roles.targets, *self.roles.weights, *self.roles.groups]

    @property
    def labels(self) -> set[int]:
        """The columns whose values are names, even where they are spelled as numbers."""
        roles = self.roles
        return {*self.text, *roles.categorical, *roles.groups, *roles.targets * self.classify}

    def screen(self, cells: pd.DataFrame) -> tuple[Array, "Census"]:
        """The mask of rows that lack nothing, or with --impute nothing but some of their inputs.

        It turns the columns of `cells` that have to be numbers into numbers.
        """
        names, labels, used = self.roles.names, self.labels, self.inputs + self.others
        is_float = dict(zip(cells.columns, cells.dtypes == "float64", strict=True))
        for at in used:
            if not is_float[at] and (at not in labels or (cells[at] == UNCALCULATED).any()):
                cells[at] = numbers(cells[at], names[at])
        missing = dict(zip(cells.columns, cells.isna().to_numpy().T, strict=True))
        needed = self.others if self.request.impute else self.others + self.inputs
        census, lines = Census(n_rows=len(cells)), cells.index
        absent = {names[at]: missing[at] for at in needed}
        kept = count_gaps(census.lacking, census.lacking_in, lines, absent)
        absent = {names[at]: missing[at] & kept for at in self.inputs if self.request.impute}
        count_gaps(census.imputed, census.imputed_in, lines, absent)
        for at in self.roles.weights:
            census.negative.add(lines[kept & (cells[at].to_numpy() < 0)])
            census.idle.add(lines[kept & (cells[at].to_numpy() == 0)])
        return kept, census


@dataclass(frozen=True)
class Census:
    """The rows that lack a value, that get one imputed, and whose weight is negative or 0."""

    n_rows: int = 0
    lacking: Tally = field(default_factory=Tally)
    lacking_in: Counter[str] = field(default_factory=Counter)
    imputed: Tally = field(default_factory=Tally)
    imputed_in: Counter[str] = field(default_factory=Counter)
    negative: Tally = field(default_factory=Tally)
    idle: Tally = field(default_factory=Tally)

    def __add__(self, later: "Census") -> "Census":
        return Census(*(getattr(self, f.name) + getattr(later, f.name) for f in fields(self)))

    @property
    def n_usable(self) -> int:
        return self.n_rows - self.lacking.count

    def report(self, table: Table, choice: ColumnChoice) -> None:
        """Note the missing values, or refuse them if the user has not said what to do."""
        gaps = IncompleteRows(table, self.lacking, self.lacking_in)
        if not self.n_usable:
            raise ValueError(f"No row of {table.source} is complete: it has {gaps}.")
        if self.lacking.count and not choice.request.drop_missing:
            can_impute = not any(self.lacking_in[table.names[at]] for at in choice.others)
            raise ValueError(
                f"{table.source} has {gaps}. Leave such rows out with --drop-missing"
                f"{', or fill them in with --impute' * can_impute}."
            )
        if self.lacking.count:
            table.notes.append(f"Dropped {gaps}.")
        if self.imputed.count:
            imputed = IncompleteRows(table, self.imputed, self.imputed_in)
            table.notes.append(f"Imputed the inputs of {imputed}.")

    def report_weights(self, table: Table, name: str) -> None:
        if self.negative.count:
            raise ValueError(
                f"Weights must not be negative, but {quoted(name)} is on "
                f"{self.negative.where(table.unit)}."
            )
        table.notes.append(f"Weighted the rows by {quoted(name)}.")
        if count := self.idle.count:
            places = self.idle.where(table.unit)
            table.notes.append(f"Left out {counted(count, 'row')} of weight 0 ({places}).")


def choose_columns(
    cells: pd.DataFrame,
    roles: Roles,
    table: Table,
    request: ColumnRequest,
    in_order: pd.DataFrame | None = None,
    whole: pd.DataFrame | None = None,
) -> ColumnChoice:
    """Tell what each column is from `cells`, and note what was assumed.

    If they are a sample, a run number is told from `in_order`, most of whose rows are neighbours.
    If they are a study's finished runs, its inputs are told from the `whole` table.
    """
    for at in {*roles.inputs, *([] if request.classify else roles.targets)} - roles.categorical:
        if holds_durations(cells[at]):
            cells[at] = numbers(cells[at], table.names[at])
            table.notes.append(f"Read the durations in {quoted(table.names[at])} as seconds.")
    inputs = roles.inputs or _default_inputs(
        cells,
        possible_inputs(cells if whole is None else whole, roles, table, request),
        roles,
        table,
        in_order,
    )
    classify = request.classify or _is_class(cells[roles.targets[0]], roles, table)
    if classify and len(roles.targets) > 1:
        raise ValueError("A fit takes one target of classes, or any number of numeric ones.")

    text = {at for at in inputs if not holds_numbers(cells[at])} - roles.categorical
    for at in text.intersection(roles.inputs):
        kinds.refuse_dressed_numbers(cells[at], table.names[at], table.unit)
    unused = sorted({*roles.free, *roles.dropped}.intersection(cells.columns) - {*inputs})
    dates = [at for at in unused if kinds.orders_rows(cells[at], table.names[at])]
    choice = ColumnChoice(roles, request, inputs, text, classify, dates)
    roles.check(inputs, choice.labels)
    return choice


def _default_inputs(
    cells: pd.DataFrame, free: list[int], roles: Roles, table: Table, in_order: pd.DataFrame | None
) -> list[int]:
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
    if in_order is not None:
        for at in numeric:
            in_order[at] = numbers(in_order[at], table.names[at])
    runs = cells if in_order is None else in_order
    for at in numeric:
        name, chosen = table.names[at], at in roles.categorical
        if not chosen and kinds.is_run_number(runs, at, name, numeric, roles.targets):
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
            them = "it" if len(left_out) == 1 else "them"
            advice = f" To use {them}, list the inputs with --inputs." * (reason != "empty")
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
