"""A table of cheap runs, whose columns are found by the names of the costly runs' own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fewdim._data.columns.roles import ColumnRequest
from fewdim._data.columns.runs import finished_runs
from fewdim._data.columns.training import roles_in
from fewdim._data.encoding.column import numbers
from fewdim._data.tables.dialect import bare_name
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions
from fewdim._text.cells import folded, tidy
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted


def read_cheap(
    path: Path,
    reading: TableOptions,
    inputs: Mapping[str, bool],
    outputs: Sequence[str],
    optional: Mapping[str, bool] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The finished runs' inputs and outputs under the names given, and notes that name the file.

    `inputs` and the `optional` ones say whether each is a category. Absent outputs are left out.
    """
    is_category = {**inputs, **(optional or {})}
    with open_table(path, reading) as table:
        names = Names(table.names, table.source, table.has_header)
        places = cheap_columns(names, list(inputs), outputs, list(optional or ()))
        cells = table.read_observations()
        found = {name: at for name, at in places.items() if name in is_category}
        targets = {n: places[n] for n in outputs if n in places and cells[places[n]].notna().any()}
        if not targets:
            raise ValueError(f"Every run in {table.source} has failed or is pending.")
        request = ColumnRequest(
            [table.names[at] for at in targets.values()],
            space={table.names[at]: is_category[name] for name, at in found.items()},
        )
        cells = cells[finished_runs(cells, roles_in(table, request), table, request)]
        try:
            columns = {
                name: cells[at] if is_category.get(name) else numbers(cells[at], table.names[at])
                for name, at in (found | targets).items()
            }
        except ValueError as error:
            raise ValueError(f"{table.source}: {error}") from None
    frame = pd.DataFrame(columns, cells.index).infer_objects()
    if absent := [name for name in outputs if name not in targets]:
        table.notes.append(f"The cheap runs have no {named(absent)}.")
    return frame[list(found)], frame[list(targets)], [f"{table.name}: {n}" for n in table.notes]


def cheap_columns(
    names: Names, inputs: Sequence[str], outputs: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, int]:
    """The column of every input, of at least one output, and of any of the `optional` inputs.

    Exact names come first, so 't' and 'T' may differ. A unit may be left out of either name.
    """
    places: dict[str, int] = {}
    for key in (tidy, folded, bare_name):
        keys = [None if at in places.values() else key(n) for at, n in enumerate(names.names)]
        for name in (*inputs, *optional, *outputs):
            if name not in places and key(name) in keys:
                if keys.count(key(name)) > 1:
                    raise ValueError(f"Several columns of {names.source} could be {quoted(name)}.")
                places[name] = keys.index(key(name))
                keys[places[name]] = None
    if missing := [name for name in inputs if name not in places]:
        raise ValueError(f"{names.unknown(missing)} Cheap runs need every input.")
    for name in places.keys() - set(outputs):
        ours, theirs = folded(name), folded(column := names.names[places[name]])
        if ours != theirs and bare_name(name) not in (ours, theirs):
            raise ValueError(
                f"{names.source} has {quoted(column)} for the input {quoted(name)}. Give both the "
                "same units."
            )
    if not places.keys() & set(outputs):
        raise ValueError(f"{names.unknown(outputs)} Cheap runs need at least one of the outputs.")
    return places
