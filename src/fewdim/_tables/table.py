"""A table that is being read, whatever its format."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from fewdim._text.wording import Tally, counted

# Cells in one block of rows. It bounds the memory of a streaming read, at some tens of megabytes.
BLOCK_CELLS = 2**19

# No table of runs is wider. A file that seems so has lost its line ends, or is no table.
MAX_COLUMNS = 100_000


@dataclass
class Table:
    """An open table. Its rows can be taken once, through `blocks` or `read`.

    Attributes
    ----------
    source : str
        The file's name, for messages.
    form : str
        How it was read, in words.
    names : list of str
        The columns' names, which may repeat. Without a header they are "0", "1", ...
    unit : str
        What the blocks' index counts: "line" or "row".
    blocks : iterator of data frames
        Cells, in columns numbered from 0.
    empty : list of int
        The rows so far that had nothing but separators. They are in the blocks too, as they
        matter where rows must line up with another file's.
    short : Tally
        The rows so far with too few cells to be lined up with the columns. They are all NaN.
    notes : list of str
        What was skipped or assumed. Reading the blocks can add to it.
    """

    source: str
    form: str
    names: list[str]
    has_header: bool
    unit: str
    blocks: Iterator[pd.DataFrame]
    empty: list[int] = field(default_factory=list)
    short: Tally = field(default_factory=Tally)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(f"It has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}.")

    def read(self) -> pd.DataFrame:
        """All the rows at once."""
        return pd.concat(self.blocks).rename_axis(self.unit)

    def description(self, n_rows: int) -> str:
        size = f"{counted(n_rows, 'row')} and {counted(len(self.names), 'column')}"
        return f"Read {size} from {self.source} ({self.form})."

    def without_empty(self, cells: pd.DataFrame) -> pd.DataFrame:
        """`cells` without the rows that had nothing but separators."""
        empty = cells.index.isin(self.empty)
        return cells[~empty] if empty.any() else cells
