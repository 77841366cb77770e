"""Tables in Excel workbooks, whose cells keep their types."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from fewdim._tables.dialect import Row
from fewdim._tables.layout import HEAD_LINES, Layout
from fewdim._tables.options import TableOptions
from fewdim._tables.table import BLOCK_CELLS, Table
from fewdim._text.cells import UNCALCULATED, folded, spells_number, tidy
from fewdim._text.wording import named, quoted

# The largest workbook, unpacked, and the largest sheet. They already take minutes to read.
MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 2**25

# A sheet with fewer rows of numbers is a cover or a summary, if another has more.
TABLE_ROWS = 3

UNREADABLE = "It is not a readable .xlsx workbook. Save it again as .xlsx or CSV."


def open_sheet(file: IO[bytes], source: str, options: TableOptions) -> Table:
    """The table on the sheet that `options` names, or else on the first that has one."""
    try:
        archive = zipfile.ZipFile(file)
        size = sum(part.file_size for part in archive.infolist())
        if size <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            settings = [archive.read(n) for n in archive.namelist() if n.endswith("workbook.xml")]
    except Exception:  # a damaged workbook fails in the zip, XML or spreadsheet layer
        raise ValueError(UNREADABLE) from None
    if size > MAX_UNPACKED_BYTES:
        raise _too_large(f"It unpacks to {size:,} bytes", MAX_UNPACKED_BYTES)
    if options.sheet is None:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = (visible[1:] and list(filter(_has_table, visible))) or visible
    else:
        sheets = [s for s in book.worksheets if folded(s.title) == folded(options.sheet)]
    if not sheets:
        raise ValueError(f"Choose one of its sheets with --sheet: {named(book.sheetnames)}.")

    sheet, *others = sheets
    stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', b"".join(settings)))
    values = _Sheet(sheet).values(stale)
    first = options.header if isinstance(options.header, int) else min(values, default=1)
    head = range(first, min(first + HEAD_LINES, max(values, default=0)) + 1)
    width = max((len(values.get(n, ())) for n in head), default=0)
    layout = Layout((_row(n, values.get(n, []), width) for n in head), "\t", options)
    table = layout.table(source, [f"sheet {quoted(sheet.title)}"], "row")
    table.raw = _blocks(values, layout, table)
    if others:
        table.notes.append(
            f"Read the sheet {quoted(sheet.title)}, and not {named(s.title for s in others)}. "
            "Choose another with --sheet."
        )
    return table


class _Sheet(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's parser, which alone gives values, formulas and merged ranges in one pass."""

    def __init__(self, sheet: Any) -> None:
        book = sheet.parent
        formats = book._date_formats, book._timedelta_formats
        super().__init__(sheet._get_source(), sheet._shared_strings, True, book.epoch, *formats)
        self.formulas: list[tuple[int, int, object]] = []

    def parse_cell(self, element: Any) -> tuple[int, object]:
        cell = super().parse_cell(element)
        value = cell["value"]
        if element.find(FORMULA_TAG) is not None and element.get("t", "n") == "n":
            value = UNCALCULATED if value is None else value
            self.formulas.append((cell["row"], cell["column"], value))
        return cell["column"], tidy(unescape(value)) or None if isinstance(value, str) else value

    def rows(self) -> Iterator[tuple[int, list[object]]]:
        """The number and the values of each row, up to its last value."""
        try:
            for number, cells in self.parse():
                filled = {column: value for column, value in cells if value is not None}
                yield number, [*map(filled.get, range(1, max(filled, default=0) + 1))]
        except Exception:
            raise ValueError(UNREADABLE) from None

    def values(self, stale: bool) -> dict[int, list[object]]:
        """The rows by number. A `stale` workbook asks to be calculated when it is opened."""
        rows, size = {}, 0
        with warnings.catch_warnings(action="ignore"):  # about features, which do not matter
            for number, row in self.rows():
                rows[number] = row
                if (size := size + len(row)) > MAX_CELLS:
                    raise _too_large(f"It has {size:,} cells by row {number:,}", MAX_CELLS)
        if stale and not any(value for *_, value in self.formulas):  # the writer's stand-in is 0
            for number, column, _ in self.formulas:
                rows[number][column - 1] = UNCALCULATED
        for merged in self.merged_cells.mergeCell if self.merged_cells else ():
            at, top = merged.min_col - 1, rows.get(merged.min_row, [])
            for row in (rows.get(n, []) for n in range(merged.min_row + 1, merged.max_row + 1)):
                if row and at < len(top):  # down only: what is merged across is a title or a group
                    row[at : at + 1] = [None] * (at - len(row)) + [top[at]]
        return rows


def _too_large(size: str, limit: int) -> ValueError:
    return ValueError(f"{size}; the limit is {limit:,}. Save it as CSV or Parquet.")


def _has_table(sheet: Any) -> bool:
    rows = (row for _, row in islice(_Sheet(sheet).rows(), HEAD_LINES))
    counts = (sum(cell == UNCALCULATED or spells_number(str(cell)) for cell in row) for row in rows)
    return len(list(islice((n for n in counts if n > 1), TABLE_ROWS))) == TABLE_ROWS


def _row(number: int, values: list[object], width: int) -> Row:
    """A row as it reads, for judging what it is."""
    cells = ["" if value is None else str(value) for value in values]
    return Row(number, number, cells + [""] * (width - len(cells)))


def _blocks(
    values: dict[int, list[object]], layout: Layout, table: Table
) -> Iterator[pd.DataFrame]:
    width, end = layout.width, max(values) + 1
    for first in range(layout.start, end, step := max(BLOCK_CELLS // width, 1)):
        rows = {n: values.get(n, []) for n in range(first, min(first + step, end))}
        padded = [row[:width] + [None] * (width - len(row)) for row in rows.values()]
        odd = (n for n, row in rows.items() if len(row) != width or isinstance(row[0], str))
        raw = pd.DataFrame(padded, index=list(rows), dtype=object)
        raw = layout.sift(raw, (_row(n, rows[n], width) for n in odd), table)
        yield raw if table.identifiers else raw.infer_objects()
