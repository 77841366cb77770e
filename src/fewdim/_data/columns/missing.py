"""Keeping count of the rows that lack a value."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fewdim._data.tables.table import Table
from fewdim._math.arrays import Array
from fewdim._text.wording import Tally, counted, named


@dataclass
class Gaps:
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
