"""Values as the cells of a table of runs."""

from pathlib import Path
from typing import Any

import pandas as pd

from fewdim._data.tables.grid import Value, empty_grid
from fewdim._data.writing import as_text, replacing
from fewdim._text.cells import label, parse_cell


def write_plan(runs: pd.DataFrame, path: Path) -> None:
    grid = empty_grid(path)
    for row, values in enumerate([runs.columns, *runs.itertuples(index=False)]):
        for column, value in enumerate(values):
            grid.put(row, column, cell_for(value))
    with replacing(path) as file:
        file.write(grid.content())


def cell_for(value: Any) -> Value:
    """What to write for a value. A choice that spells a number is one, for its decimal mark."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    cell = parse_cell(text := str(value), None)
    if isinstance(cell, float) and label(cell) == text != "nan":
        return int(text) if text.removeprefix("-").isdecimal() else cell
    return as_text(text)
