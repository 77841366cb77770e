"""A user's table as cells that can be filled in, while all else in its file stays as it is."""

import codecs
import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol

from fewdim._data.tables.dialect import find_separator, header_row, read_records, split_rows
from fewdim._data.tables.layout import HEAD_LINES, lacks_first_name
from fewdim._data.tables.opening import OTHER_FORMATS
from fewdim._data.tables.options import SPACES
from fewdim._data.tables.text import find_encoding
from fewdim._text.cells import TWO_WAYS

Value = str | int | float

# Endings that promise a format which cannot be filled in.
OTHER_SUFFIXES = {".parquet", ".pq", ".xls", ".xlsm", ".ods", ".json", ".gz", ".zip", ".fewdim"}
_FORMATS = "A table of runs must be CSV, TSV or .xlsx."
_NO_SHEETS = "It is not an .xlsx workbook, so it has no sheets. Leave out --sheet."
_LINE = re.compile(r"[^\r\n]*+(?:\r*\n|\r)|[^\r\n]+")


class Grid(Protocol):
    """Rows and columns count from 0, and `rows` has every one, whether it is data or not."""

    rows: list[list[str]]
    top: int  # the header's row
    sep: str
    decimal: str | None  # the mark with which numbers are written, once it is known
    formulas: Mapping[tuple[int, int], str]  # by row and column

    def place(self, row: int) -> str:
        """Where the user finds a row, such as "line 3"."""

    def put(self, row: int, column: int, value: Value | None) -> None:
        """Set a cell, and make room for it. None only makes room."""

    def content(self) -> bytes: ...


def read_grid(data: bytes, path: Path, names: Sequence[str], sheet: str | None = None) -> Grid:
    """The cells in a file's `data`, whose header is the row with the most of `names`."""
    if not data.strip():
        return empty_grid(path, sheet)
    if data.startswith(b"PK\x03\x04"):
        from fewdim._data.tables.sheet_grid import SheetGrid  # openpyxl is slow to import

        return SheetGrid(data, names, sheet)
    if sheet is not None:
        raise ValueError(_NO_SHEETS)
    if any(re.match(start, data) for start in (*OTHER_FORMATS, b"PAR1\x15")):
        raise ValueError(_FORMATS)
    if (encoding := find_encoding(data)) == "utf_16":  # with its order named, the mark is kept
        encoding += "_be" if data.startswith(codecs.BOM_UTF16_BE) else "_le"
    try:
        return TextGrid(data.decode(encoding), encoding, path, names)
    except UnicodeError:
        raise ValueError("It is not UTF-8, UTF-16 or Windows-1252 text.") from None


def empty_grid(path: Path, sheet: str | None = None) -> Grid:
    """No cells, in the format that the file's name asks for."""
    if (suffix := path.suffix.lower()) in OTHER_SUFFIXES:
        raise ValueError(_FORMATS)
    if suffix == ".xlsx":
        from fewdim._data.tables.sheet_grid import SheetGrid, empty_workbook

        return SheetGrid(empty_workbook(sheet), [])
    if sheet is not None:
        raise ValueError(_NO_SHEETS)
    return TextGrid("", "utf_8", path, [])


class TextGrid:
    """Separated text. Each cell is kept as it was written, and each row with its own line end."""

    def __init__(self, text: str, encoding: str, path: Path, names: Sequence[str]) -> None:
        self._encoding, self._mark = encoding, "\ufeff" * text.startswith("\ufeff")
        lines = _LINE.findall(text.removeprefix(self._mark))
        self.sep = find_separator(lines[:HEAD_LINES], names)
        if self.sep == SPACES or self.sep not in text:  # it has one column, or none yet
            self.sep = "\t" if path.suffix.lower() == ".tsv" else ","
        self.decimal: str | None = None
        self.formulas: Mapping[tuple[int, int], str] = {}
        self.rows: list[list[str]] = []
        self._written: list[list[str]] = []
        self._ends: list[str] = []
        # A quotation that is open at the end runs on into the added line.
        for start, end, cells in read_records([*lines, "\n"], self.sep):
            if end - start > 1:
                self._check_closed(lines[start:end], start + 1)
            if record := "".join(lines[start:end]):
                body = record.rstrip("\r\n")
                pieces = iter(body.split(self.sep))
                spans = (islice(pieces, cell.count(self.sep) + 1) for cell in cells)
                self._written.append([self.sep.join(span) for span in spans])
                self._ends.append(record[len(body) :])
                self.rows.append([cell.replace("\0", " ").strip() for cell in cells])
        self.top = header_row(self.rows[:HEAD_LINES], names)
        if lacks_first_name(split_rows(lines[self.top : HEAD_LINES], self.sep), self.sep):
            for cells in self.rows[self.top], self._written[self.top]:
                cells.insert(0, "")  # new rows have no name, so the file must show its columns

    def _check_closed(self, lines: list[str], number: int) -> None:
        """Refuse a stray quotation mark, which would swallow the rows under it."""
        unpadded = (re.sub('" +', '"', line) for line in lines)
        try:
            next(csv.reader(unpadded, delimiter=self.sep, skipinitialspace=True, strict=True))
        except csv.Error:
            raise ValueError(f"A quotation mark on line {number} is never closed.") from None

    def place(self, row: int) -> str:
        breaks = sum(cell.count("\n") for cells in self._written[:row] for cell in cells)
        return f"line {row + 1 + breaks}"

    def put(self, row: int, column: int, value: Value | None) -> None:
        while len(self.rows) <= row:
            newline = next(filter(None, self._ends), "\n")
            self._ends[-1:] = [end or newline for end in self._ends[-1:]] + [newline]
            self.rows.append([])
            self._written.append([])
        for cells in (self.rows[row], self._written[row]):
            cells += [""] * (column + 1 - len(cells))
        if value is None:
            return
        text = value if isinstance(value, str) else self._spelt(value)
        csv.writer(written := io.StringIO(), delimiter=self.sep).writerow([text] if text else [])
        self.rows[row][column] = text
        self._written[row][column] = written.getvalue().removesuffix("\r\n")

    def _spelt(self, number: float) -> str:
        """Where 1,234 might be over a thousand, it is written as 1,2340."""
        text = str(number).replace(".", self.decimal or ".")
        return text + "0" * bool(("," in text or self.sep == ";") and TWO_WAYS.fullmatch(text))

    def content(self) -> bytes:
        lines = zip(self._written, self._ends, strict=True)
        text = "".join(self.sep.join(cells) + end for cells, end in lines)
        try:
            return (self._mark + text).encode(self._encoding)
        except UnicodeError:  # a new cell has a letter that Windows-1252 lacks
            return text.encode("utf_8_sig", "backslashreplace")
