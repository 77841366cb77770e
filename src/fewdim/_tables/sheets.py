"""Tables in Excel workbooks."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import openpyxl

from fewdim._tables.options import TableOptions
from fewdim._tables.table import Table
from fewdim._tables.text import HEAD_LINES, text_table
from fewdim._text.cells import TWO_WAYS, folded, spells_number
from fewdim._text.wording import named, quoted

# Unpacked size of the largest workbook. One this large already takes minutes to read.
MAX_UNPACKED_BYTES = 2**30

# A sheet with fewer rows of numbers is a cover or a summary, if another has more.
TABLE_ROWS = 3

UNREADABLE = "It is not a readable .xlsx workbook. Save it again as .xlsx or CSV."


def open_sheet(file: IO[bytes], source: str, options: TableOptions) -> Table:
    """The table on the sheet that `options` names, or else on the first that has one."""
    try:
        size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        if size <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except Exception:  # a damaged workbook fails in the zip, XML or spreadsheet layer
        raise ValueError(UNREADABLE) from None
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"It unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}. "
            "Save it as CSV or Parquet."
        )
    if options.sheet is None:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in visible if _has_table(sheet)] or visible
    else:
        sheets = [s for s in book.worksheets if folded(s.title) == folded(options.sheet)]
    if not sheets:
        raise ValueError(f"Choose one of its sheets with --sheet: {named(book.sheetnames)}.")

    sheet, *others = sheets
    width = max(map(len, islice(_rows(sheet), HEAD_LINES)), default=0)
    lines = (_line(row, width, options.decimal or ".") for row in _rows(sheet))
    table, _ = text_table(lines, source, replace(options, sep="\t"), "row")
    table.form = f"sheet {quoted(sheet.title)}, {table.form}"
    if others:
        table.notes.append(
            f"Read the sheet {quoted(sheet.title)}, and not {named(s.title for s in others)}. "
            "Choose another with --sheet."
        )
    return table


def _rows(sheet: Any) -> Iterator[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs state too small a range, which would lose rows
    try:
        yield from sheet.iter_rows(values_only=True)
    except Exception:
        raise ValueError(UNREADABLE) from None


def _has_table(sheet: Any) -> bool:
    rows = islice(_rows(sheet), HEAD_LINES)
    numeric = (row for row in rows if sum(spells_number(str(cell)) for cell in row) > 1)
    return len(list(islice(numeric, TABLE_ROWS))) == TABLE_ROWS


def _line(row: tuple[object, ...], width: int, decimal: str) -> str:
    """A row as a line of tab-separated text, so that sheets and text share one reader."""
    cells = [_text(value, decimal) for value in row]
    while cells and not cells[-1]:
        cells.pop()
    line = io.StringIO()
    csv.writer(line, delimiter="\t", lineterminator="\n").writerow(
        cells + [""] * (width - len(cells))
    )
    return line.getvalue()


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        text = repr(value).replace(".", decimal)
        # An exponent keeps 1.234 from being taken for over a thousand.
        return f"{text}e0" if TWO_WAYS.fullmatch(text) else text
    return "" if value is None else " ".join(str(value).split())
