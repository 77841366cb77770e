"""Where the table lies in its file: the header, the first row of data, and the columns."""

import re
from collections.abc import Iterable
from itertools import zip_longest

import pandas as pd

from fewdim._data.tables.dialect import Row, find_decimal
from fewdim._data.tables.header import Shape, shown
from fewdim._data.tables.options import SPACES, TableOptions
from fewdim._data.tables.table import HeaderOnlyError, Table
from fewdim._text.names import UNNAMED
from fewdim._text.wording import where

# The top of a file or sheet, on which its layout is judged.
HEAD_LINES = 1_000

# A setting which says that the values of one column follow each other.
_BY_COLUMN = re.compile(r"(packing|\bf)\s*=\s*\"?(fe)?block\b", re.IGNORECASE)
_VECTOR = re.compile(r"[(\[]\s*[-+.\d]\S* +[-+.\d]")


class Layout:
    """How a table that begins with `rows` is laid out; an error where that is in doubt.

    Its rows begin on line `start` and have `width` cells, of which those in `kept` are no empty
    margin. A row may end after `least` cells, as some programs leave out empty ones; a shorter row
    lacks a number, and may have had the others shifted.
    """

    def __init__(self, head: Iterable[Row], sep: str, options: TableOptions) -> None:
        rows = [row for row in head if any(row.cells)]
        if isinstance(options.header, int) and (not rows or rows[0].line != options.header):
            raise ValueError(f"--header names line {options.header}, but there is nothing on it.")
        if not rows:
            raise ValueError("It is empty.")
        self.sep, self.options, self.shape = sep, options, Shape(rows, sep, options.na)
        self.notes: list[str] = []
        self.header = None if options.header == "none" else rows[0]
        if options.header is None:
            self.header = self.shape.header()
        self._check_packing()
        names, data = self._under(self.header) if self.header else self._headless()
        if titles := [row for row in rows if row.line < (self.header or data[0]).line]:
            span = f"lines 1 to {titles[-1].end}" if titles[-1].end > 1 else "line 1"
            self.notes.insert(0, f"Skipped {span}, above the table.")
        self.width = len(names)
        last = 0 if options.ragged else max(self.shape.numeric, default=0)
        self.least = self.width if sep == SPACES else last + 1
        bodies = (row.cells[: self.width] for row in data)
        used = [n for n, cells in enumerate(zip_longest(names, *bodies)) if any(cells)]
        self.kept = slice(used[0], used[-1] + 1)
        prefix = UNNAMED if self.header else ""
        self.names = [name or f"{prefix}{n}" for n, name in enumerate(names[self.kept])]
        self.decimal = options.decimal or find_decimal(data, sep)

    def _headless(self) -> tuple[list[str], list[Row]]:
        shape, forced = self.shape, self.options.header == "none"
        first = shape.headless_start(forced)
        self.start = shape.rows[first].line
        if first and not forced:
            fitting = list(filter(shape.fits, shape.rows[:first]))
            row = (fitting or shape.rows[:first])[-1]
            advice = f"If it holds the names, give --header {row.line}."
            self.notes.append(
                f"Did not take line {shown(row)} for a header, so the columns are numbered from 0. "
                + (advice if fitting else "--header needs a line with a name for each column.")
            )
        return [""] * shape.width, shape.rows[first:]

    def _under(self, header: Row) -> tuple[list[str], list[Row]]:
        shape, names = self.shape, self.shape.names(header)
        data, self.start = [row for row in shape.rows if row.line > header.end], header.end + 1
        if not data and header.end > header.line:
            raise ValueError(f"A quotation mark on line {header.line} is never closed.")
        if not data:
            raise HeaderOnlyError(names)
        if len(names) < shape.filled or (self.sep == SPACES and len(names) > shape.width):
            advice = "Check --sep and --decimal, or name another line with --header."
            if self.sep == SPACES:
                advice = "Quote names that hold spaces, or number the columns with --header none."
            raise ValueError(
                f"Line {shown(header)} has {len(names)} names, but the rows have "
                f"{shape.filled} cells. {advice}"
            )
        if len(names) > len(header.cells):
            self.notes.append("The header is one name short: the first column numbers the rows.")
        if header.cells[0].startswith("%") and not names[0].startswith("%"):
            self.notes.append("Took the % that opens the header for a comment sign.")
        for row in data[:-1] if self.options.units else ():
            setting = shape.is_setting(row)
            if not setting and not (row is data[0] and shape.is_units(row)):
                break
            if setting and self.options.header is None:
                raise ValueError(
                    f"Line {shown(row)} has settings that may change how the numbers are laid out. "
                    f"If each line under it is one row, give --header {header.line}."
                )
            kind = "settings" if setting else "units"
            self.notes.append(f"Skipped line {shown(row)} as it looks like {kind}.")
            self.start = row.end + 1
        return names, [row for row in data if row.line >= self.start]

    def _check_packing(self) -> None:
        """Refuse numbers that are not one to a cell, and one run to a row."""
        for row in self.shape.rows[: self.shape.first]:
            if not row.is_comment and _BY_COLUMN.search(row.text):
                raise ValueError(
                    f"Line {shown(row)} says that the values come in blocks, one column after "
                    "another. Export them with one row for each point."
                )
        row = self.shape.typical[0]
        named = self.shape.fits(self.header) if self.header else self.options.header
        if self.sep.isspace() and _VECTOR.search(row.text) and not named:
            raise ValueError(
                f"Line {shown(row)} has several numbers in brackets. Remove the brackets, so that "
                "each number is a cell."
            )

    def table(self, source: str, form: list[str], unit: str) -> Table:
        """The table, as yet without its rows."""
        header = f"header on {unit} {self.header.line}" if self.header else "no header"
        table = Table(source, ", ".join([*form, header]), self.names, bool(self.header), unit)
        table.notes, table.decimal, table.na = self.notes, self.decimal, self.options.na
        return table

    def is_aside(self, row: Row) -> bool:
        """Whether `row` is blank or a comment. Text in a full row may begin with a comment sign."""
        full = 0 not in self.shape.numeric and len(row.cells) == self.width
        return not row.cells or (row.is_comment and not full)

    def sift(self, raw: pd.DataFrame, odd: Iterable[Row], table: Table) -> pd.DataFrame:
        """The table's part of a block, once those of its rows that may be no data are judged."""
        asides, short = [], []
        for row in odd:
            if self.is_aside(row):
                asides.append(row.line)
                table.comments.add([row.line] * bool(row.cells))
            elif not any(row.cells):
                table.empty.append(row.line)
            elif len(row.cells) < self.least:
                short.append(row.line)
            elif any(row.cells[self.width :]):
                raise ValueError(
                    f"{table.unit.capitalize()} {row.line} has {len(row.cells)} cells, but the "
                    f"table has {self.width}. Quote a cell with a separator, or check --sep."
                )
        table.short.add(short)
        if asides or short:  # a short row keeps its place, with nothing in it
            raw = raw.drop(index=[*asides, *short]).reindex(raw.index.drop(asides))
        margins = raw.drop(columns=raw.columns[self.kept]).notna().any(axis=1)
        if margins.any():
            place = where([margins.idxmax()], table.unit).capitalize()
            raise ValueError(f"{place} has a value outside the table's columns.")
        return raw.iloc[:, self.kept]
