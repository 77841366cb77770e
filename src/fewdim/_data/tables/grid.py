"""A user's table as cells that can be filled in, while all else in its file stays as it is."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from fewdim._data.tables.dialect import DELIMITERS
from fewdim._data.tables.layout import HEAD_LINES
from fewdim._data.tables.opening import OTHER_FORMATS
from fewdim._data.tables.text import find_encoding

Value = str | int | float

# How well a row's cells do as the header: 0 if not at all.
Score = Callable[[list[str]], int]

# Endings that promise a format which cannot be filled in.
OTHER_SUFFIXES = {".parquet", ".pq", ".xls", ".xlsm", ".ods", ".json", ".gz", ".zip", ".fewdim"}
_FORMATS = "A table of runs must be CSV, TSV or .xlsx."


class Grid(Protocol):
    """Rows and columns count from 0, and `rows` has every one, whether it is data or not."""

    rows: list[list[str]]
    sep: str
    decimal: str | None  # the mark with which numbers are written, once it is known

    def place(self, row: int) -> str:
        """Where the user finds a row, such as "line 3"."""

    def put(self, row: int, column: int, value: Value | None) -> None:
        """Set a cell, and make room for it. None only makes room."""

    def content(self) -> bytes: ...


def read_grid(path: Path, score: Score) -> Grid:
    """The file's cells, on the sheet or with the separator that gives the best header."""
    data = path.read_bytes() if path.exists() else b""
    if not data.strip():
        return empty_grid(path)
    if data.startswith(b"PK\x03\x04"):
        from fewdim._data.tables.sheet_grid import SheetGrid  # openpyxl is slow to import

        return SheetGrid(data, score)
    if any(re.match(start, data) for start in (*OTHER_FORMATS, b"PAR1\x15")):
        raise ValueError(_FORMATS)
    if (encoding := find_encoding(data)) == "utf_16":  # with its order named, the mark is kept
        encoding += "_be" if data.startswith(codecs.BOM_UTF16_BE) else "_le"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise ValueError("It is not UTF-8, UTF-16 or Windows-1252 text.") from None
    separators = [sep for sep in reversed(DELIMITERS) if sep in text] or [","]
    grids = [TextGrid(text, sep, encoding) for sep in separators]
    grid = max(grids, key=lambda grid: best_score(grid.rows, score))
    if grid.unclosed is not None:
        raise ValueError(f"A quotation mark on {grid.place(grid.unclosed)} is never closed.")
    return grid


def empty_grid(path: Path) -> Grid:
    """No cells, in the format that the file's name asks for."""
    if (suffix := path.suffix.lower()) in OTHER_SUFFIXES:
        raise ValueError(_FORMATS)
    if suffix == ".xlsx":
        from fewdim._data.tables.sheet_grid import SheetGrid, empty_workbook

        return SheetGrid(empty_workbook(), len)
    return TextGrid("", "\t" if suffix == ".tsv" else ",", "utf_8")


def best_score(rows: list[list[str]], score: Score) -> int:
    return max(map(score, rows[:HEAD_LINES]), default=0)


class TextGrid:
    """Separated text. Each cell is kept as it was written, and each row with its own line end."""

    def __init__(self, text: str, sep: str, encoding: str) -> None:
        self.sep, self._encoding = sep, encoding
        self.decimal: str | None = None
        self.unclosed: int | None = None  # the first row with a quotation that never ends
        self._mark = "\ufeff" * text.startswith("\ufeff")
        self.rows: list[list[str]] = []
        self._written: list[list[str]] = []
        self._ends: list[str] = []
        s, text = re.escape(sep), text.removeprefix(self._mark)
        cell = rf' *"((?:[^"]|"")*+)" *|[^{s}\r\n]*'
        for match in re.finditer(rf"({cell})({s}|\r*\n|\r|\Z)", text):
            written, quotation, end = match.groups()
            if len(self._ends) == len(self.rows):
                if not match[0]:
                    break
                self.rows.append([])
                self._written.append([])
            if quotation is None and self.unclosed is None and _is_open(written):
                self.unclosed = len(self.rows) - 1
            self._written[-1].append(written)
            value = written if quotation is None else quotation.replace('""', '"')
            self.rows[-1].append(value.replace("\0", " ").strip())
            if end != sep:
                self._ends.append(end)

    def line(self, row: int) -> int:
        return row + 1 + sum(cell.count("\n") for cells in self._written[:row] for cell in cells)

    def place(self, row: int) -> str:
        return f"line {self.line(row)}"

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
        text = value if isinstance(value, str) else repr(value).replace(".", self.decimal or ".")
        is_plain = not {self.sep, '"', "\r", "\n"} & set(text)
        self.rows[row][column] = text
        self._written[row][column] = text if is_plain else '"' + text.replace('"', '""') + '"'

    def content(self) -> bytes:
        lines = zip(self._written, self._ends, strict=True)
        text = "".join(self.sep.join(cells) + end for cells, end in lines)
        try:
            return (self._mark + text).encode(self._encoding)
        except UnicodeError:  # a new cell has a letter that Windows-1252 lacks
            return text.encode("utf_8_sig", "backslashreplace")


def _is_open(written: str) -> bool:
    return written.lstrip(" ").startswith('"') and written.count('"') % 2 == 1
