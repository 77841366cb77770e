"""A table that is being read, whatever its format."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath
from typing import Protocol

import numpy as np
import pandas as pd

from fewdim._text.cells import Cell, as_cells, is_number, label, parse_cell
from fewdim._text.wording import Tally, counted, quoted, where

# Cells in one block of rows. It bounds the memory of a streaming read, at some tens of megabytes.
BLOCK_CELLS = 2**19

# Cells that one task of a pass over a table reads: a second's work or less.
PIECE_CELLS = 2**24

# No table of runs is wider. A file that seems so has lost its line ends, or is no table.
MAX_COLUMNS = 100_000

# How a spreadsheet's last row says that it sums up the others.
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average|avg):?", re.IGNORECASE)

# How far a total may lie from the sum of its column, for the rounding of both.
TOTAL_TOLERANCE = 1e-3


class Piece(Protocol):
    """Consecutive rows of a table, which can be read again and again, in any process."""

    @property
    def n_rows(self) -> int: ...

    def blocks(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        """The cells of these columns, which keep their numbers."""


@dataclass
class Table:
    """An open table. Its rows can be taken once, in one of the ways below, which add notes."""

    source: str  # the file's name, for messages
    form: str  # how it was read, in words
    names: list[str]  # which may repeat; "0", "1", ... without a header
    has_header: bool
    unit: str  # what the blocks' index counts: "line" or "row"
    raw: Iterable[pd.DataFrame] = ()  # the blocks as the format's library gives them
    decimal: str | None = None
    na: tuple[str, ...] = ()  # the user's own marks for a missing value
    identifiers: list[int] = field(default_factory=list)  # columns in which every digit counts
    empty: list[int] = field(default_factory=list)  # rows of nothing but separators, so far
    short: Tally = field(default_factory=Tally)  # rows with too few cells, which are all NaN
    comments: Tally = field(default_factory=Tally)
    notes: list[str] = field(default_factory=list)
    n_rows: int | None = None  # if it is known before they are read

    def __post_init__(self) -> None:
        check_width(len(self.names))

    @property
    def blocks(self) -> Iterator[pd.DataFrame]:
        """Cells, in columns numbered from 0. Empty rows keep their places among them."""
        rows = 0
        with reading(self.source):
            for raw in filter(len, self.raw):
                rows += len(raw)
                yield self.cells(raw.set_axis(range(raw.shape[1]), axis=1))
            if not rows:
                raise ValueError("It has no rows of data.")
        if count := self.comments.count:
            self.notes.append(
                f"Skipped {counted(count, 'comment')} ({self.comments.where(self.unit)})."
            )

    @property
    def observations(self) -> Iterator[pd.DataFrame]:
        """The blocks without empty rows, and without last rows that sum up the others."""
        filled = filter(len, map(self.without_empty, self.blocks))
        if (first := next(filled, None)) is None:
            raise ValueError(f"{self.source} has no rows of data.")
        yield from without_totals(chain([first], filled), self.unit, self.notes)

    def pieces(self) -> list[Piece] | None:
        """The `observations` in pieces, unless they can only be read from first to last."""
        return None

    def cells(self, raw: pd.DataFrame) -> pd.DataFrame:
        """A block as the format's library gave it, in columns numbered from 0, as cells."""
        na = [parse_cell(text, mark) for text in self.na for mark in (None, self.decimal)]
        if na and (raw.dtypes == np.float32).any():  # as they are stored in single precision
            na += [float(np.float32(cell)) for cell in na if is_number(cell)]
        cells = as_cells(raw, self.decimal, na)
        for at in self.identifiers:  # a float holds only 15 digits, so longer ones stay text
            texts = raw[at].astype(str).str.strip()
            long = texts.str.fullmatch(r"-?\d{16,}", na=False) & ~texts.isin(self.na)
            cells[at] = cells[at].astype(object).mask(long, texts) if long.any() else cells[at]
        for at in (at for at, dtype in enumerate(raw.dtypes) if dtype.kind in "Om"):
            note = f"Read the durations in {quoted(self.names[at])} as seconds."
            if pd.api.types.infer_dtype(raw[at]).startswith("timedelta") and note not in self.notes:
                self.notes.append(note)
        return cells

    def read(self) -> pd.DataFrame:
        """All the rows at once."""
        return pd.concat(self.blocks).rename_axis(self.unit)

    def read_observations(self) -> pd.DataFrame:
        return pd.concat(self.observations).rename_axis(self.unit)

    @property
    def name(self) -> str:
        """The `source` without its folders, for a note that a model file or a page may keep."""
        return PurePath(self.source).name or self.source

    def description(self, n_rows: int) -> str:
        size = f"{counted(n_rows, 'row')} and {counted(len(self.names), 'column')}"
        return f"Read {size} from {self.source} ({self.form})."

    def without_empty(self, cells: pd.DataFrame) -> pd.DataFrame:
        """`cells` without the rows that had nothing but separators."""
        empty = cells.index.isin(self.empty)
        return cells[~empty] if empty.any() else cells


class HeaderOnlyError(ValueError):
    """A file has these names, and no row under them."""

    def __init__(self, names: list[str]) -> None:
        super().__init__("It has no rows of data.")
        self.names = names


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"It has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Make errors name the file."""
    try:
        yield
    except HeaderOnlyError as error:
        error.args = (f"Cannot read {source}. {error}",)
        raise
    except ValueError as error:
        raise ValueError(f"Cannot read {source}. {error}") from None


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
