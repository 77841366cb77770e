"""A study's table, as a fit reads it: which columns are its inputs, and which runs have results."""

import re

import numpy as np
import pandas as pd

from fewdim._data.columns.roles import ColumnRequest, Roles
from fewdim._data.tables.table import Table
from fewdim._math.arrays import Array
from fewdim._text.cells import FAILED, folded, is_word, label
from fewdim._text.wording import counted, named, where

# The columns that a study adds. In a frame, STATUS stands between the inputs and the outputs. A
# file's columns are in the user's order, so there INPUTS holds the inputs' names, with BAR between.
STATUS, ERROR, INPUTS, BAR = "run_status", "run_error", "run_inputs", "|"
# Where a run's files are, from the table's own folder.
FOLDER = "run_folder"
# In the file of a study with scatter, the inputs that scatter. It marks the runs as single parts.
SCATTER = "run_scatter"
OWN_COLUMNS = STATUS, ERROR, INPUTS, FOLDER, SCATTER

# What people write in place of a result. Any other word may be a mistyped number, and is refused.
FAILURE = re.compile(r"fail|error|crash|diverg|abort|time[d -]*out|invalid", re.IGNORECASE)

# How the reason begins for a run that failed, and yet may have given some of its outputs.
_PARTLY_FAILED = ("It gave", "'", '"')


def own_columns(table: Table) -> dict[str, int]:
    """Where the table has the columns that a study adds. It has none unless it is a study's."""
    return {name: at for at, name in enumerate(table.names) if name in OWN_COLUMNS}


def possible_inputs(
    cells: pd.DataFrame, roles: Roles, table: Table, request: ColumnRequest
) -> list[int]:
    """The free columns, without those that a study's table shows to be no inputs of the study."""
    if not (own := own_columns(table)):
        return roles.free
    free = [at for at in roles.free if at not in own.values()]
    inputs = _stated_inputs(cells, roles, table, own)
    if inputs is None or inputs.intersection(roles.targets):
        inputs = _inputs_of_crashes(cells, own)
    if inputs is None or inputs.intersection(roles.targets):
        doubt = (
            f"{table.name} is a study's table, but does not tell its inputs from its outputs. "
            "Give the study's space with --space FILE, or list the inputs with --inputs."
        )
        if len(free) > 1 and not request.drop:
            raise ValueError(doubt)
        table.notes += [doubt] * (len(free) > 1)
        return free
    inputs |= roles.categorical
    if others := [table.names[at] for at in free if at not in inputs]:
        table.notes.append(f"Left out {named(others)}: not among the study's inputs.")
    return [at for at in free if at in inputs]


def _stated_inputs(
    cells: pd.DataFrame, roles: Roles, table: Table, own: dict[str, int]
) -> set[int] | None:
    if INPUTS in own and len(lists := cells[own[INPUTS]].dropna()):
        listed = BAR + BAR.join(folded(label(cell)) for cell in lists.unique()) + BAR
        exact = BAR + BAR.join(map(label, lists.unique())) + BAR
        found = {at for at, name in enumerate(table.names) if BAR + name + BAR in exact}
        spelled = {folded(table.names[at]) for at in found}  # an input t is not the output T
        keys = {at: key for at, n in enumerate(table.names) if (key := folded(n)) not in spelled}
        return found | {at for at, key in keys.items() if BAR + key + BAR in listed}
    if STATUS in own and own[STATUS] <= min(roles.targets):
        return set(range(own[STATUS]))
    return None


def _inputs_of_crashes(cells: pd.DataFrame, own: dict[str, int]) -> set[int] | None:
    """A run that crashed has values for its inputs alone."""
    if ERROR not in own:
        return None
    reasons = cells[own[ERROR]]
    crashes = cells[[is_word(r) and not r.startswith(_PARTLY_FAILED) for r in reasons]]
    has_value = (crashes.notna() & (crashes != FAILED)).all()
    return set(has_value.index[has_value]) if len(crashes) else None


def finished_runs(cells: pd.DataFrame, roles: Roles, table: Table, request: ColumnRequest) -> Array:
    """The mask of rows that have not failed and are not pending. Any other table keeps them all."""
    own, targets = own_columns(table), cells[roles.targets]
    if not own and not request.space:
        return np.ones(len(cells), dtype=bool)
    lost = targets.isna().any(axis=1)
    if not request.classify and own.get(STATUS) not in roles.targets:  # else failure is a class
        words = targets.select_dtypes(object)
        lost |= words.map(lambda cell: is_word(cell) and bool(FAILURE.search(cell))).any(axis=1)
        lost |= (cells[roles.free].drop(columns=roles.inputs, errors="ignore") == FAILED).any(
            axis=1
        )
    if lost.all():
        raise ValueError(f"Every run in {table.source} has failed or is pending.")
    if lost.any():
        places = where(cells.index[lost], table.unit)
        table.notes.append(f"Left out {counted(lost.sum(), 'failed or pending run')} ({places}).")
    return np.asarray(~lost)
