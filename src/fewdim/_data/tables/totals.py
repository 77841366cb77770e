"""The last rows of a table, where they only sum up the others."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from fewdim._text.cells import Cell, label
from fewdim._text.wording import where

# How a spreadsheet's last row says that it sums up the others.
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average|avg):?", re.IGNORECASE)

# How far a total may lie from the sum of its column, for the rounding of both.
TOTAL_TOLERANCE = 1e-3


def labelled_as_total(row: Iterable[Cell]) -> bool:
    return any(_SUMMARY.fullmatch(label(cell)) for cell in row)


def without_totals(
    blocks: Iterable[pd.DataFrame], unit: str, notes: list[str]
) -> Iterator[pd.DataFrame]:
    """Blocks of cells, without last rows that are labelled as totals or means, and are so."""
    held: list[pd.DataFrame] = []  # two blocks, since such rows may lie across a boundary
    sums = pd.DataFrame(dtype=float)
    for block in blocks:
        held.append(block)
        if len(held) > 2:
            sums = _with(sums, held[0])
            yield held.pop(0)
    if not held:
        return
    cells = pd.concat(held)
    end = len(cells)
    while end > 1 and labelled_as_total(cells.iloc[end - 1]):
        end -= 1
    if end < len(cells):
        last = cells.iloc[end:].select_dtypes(float)
        sums = _with(sums, cells.iloc[:end]).reindex(last.columns)
        figures = sums["total"], sums["total"] / sums["count"]
        matches = [np.isclose(last, figure, rtol=TOTAL_TOLERANCE, atol=0) for figure in figures]
        if np.any(matches, axis=(0, 2)).all():
            notes.append(f"Left out {where(last.index, unit)}: a total or mean of the rest.")
            cells = cells.iloc[:end].infer_objects()
    yield cells


def _with(sums: pd.DataFrame, block: pd.DataFrame) -> pd.DataFrame:
    """The total and the count of each column of numbers, with those of a further block."""
    numeric = block.select_dtypes(float)
    with np.errstate(over="ignore", invalid="ignore"):
        further = pd.DataFrame({"total": numeric.sum(), "count": numeric.count()})
        return further.add(sums, fill_value=0)
