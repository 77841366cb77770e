"""Tables in Excel workbooks, whose cells keep their types."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from fewdim._data.tables.dialect import Row
from fewdim._data.tables.layout import HEAD_LINES, Layout
from fewdim._data.tables.options import TableOptions
from fewdim._data.tables.table import BLOCK_CELLS, Table
from fewdim._text.cells import UNCALCULATED, folded, spells_number, tidy
from fewdim._text.wording import named, quoted

# The largest workbook, unpacked, and the largest sheet. They already take minutes to read.
MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 2**25

# A sheet with fewer rows of numbers is a cover or a summary, if another has more.
TABLE_ROWS = 3

# What openpyxl leaves out when it streams a sheet's values: the places of the formulas that give
# no text, the merged ranges, and whether the workbook asks to be calculated when it is opened.
# A study asks for that too, in the first attribute, but keeps the values that Excel worked out.
_FORMULA = re.compile(rb'<(?:\w+:)?c(?=[^>]*+>\s*<(?:\w+:)?f\b)(?![^>]* t="[^n])[^>]* r="(\w+)"')
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_STALE = re.compile(rb'(?<!calcPr )fullCalcOnLoad="1"|fullCalcOnLoad="true"')

Values = dict[int, list[object]]


def open_sheet(file: IO[bytes], source: str, options: TableOptions) -> Table:
    """The table on the sheet that `options` names, or else on the first that has one."""
    reader = open_workbook(file)
    book = reader.wb
    sheets = [s for s in book.worksheets if folded(s.title) == folded(options.sheet or "")]
    if options.sheet is None or (options.any_sheet and not sheets):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = (visible[1:] and [s for s in visible if _has_table(reader, s)]) or visible
    if not sheets:
        raise ValueError(f"Choose one of its sheets with --sheet: {named(book.sheetnames)}.")

    sheet, *others = sheets
    values = sheet_values(reader, sheet)
    first = (
        options.header if isinstance(options.header, int) else next(filter(values.get, values), 1)
    )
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


def open_workbook(file: IO[bytes]) -> Any:
    with _parsing():
        size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
    if size > MAX_UNPACKED_BYTES:
        raise _too_large(f"It unpacks to {size:,} bytes", MAX_UNPACKED_BYTES)
    with _parsing():
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
    return reader


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
            yield
    except MemoryError:
        raise
    except Exception:  # a damaged workbook fails in the zip, XML or spreadsheet layer
        raise ValueError(
            "It is not a readable .xlsx workbook. Save it again as .xlsx or CSV."
        ) from None


def sheet_values(reader: Any, sheet: Any, last: int | None = None) -> Values:
    """The rows by number, as far as the `last`, and each up to its last value."""
    rows: Values = {}
    size = 0
    sheet.reset_dimensions()  # some programs state too small a range, which would lose rows
    with _parsing():
        for number, cells in enumerate(sheet.iter_rows(max_row=last, values_only=True), 1):
            row = [tidy(unescape(v)) or None if isinstance(v, str) else v for v in cells]
            while row and row[-1] is None:
                row.pop()
            rows[number] = row
            if (size := size + len(row)) > MAX_CELLS:
                break
        else:
            return _completed(rows, reader, sheet.title)
    raise _too_large(f"It has {size:,} cells by row {number:,}", MAX_CELLS)


def _completed(rows: Values, reader: Any, title: str) -> Values:
    """`rows` with a mark for each formula that has no value, and with merged values repeated."""

    def get(number: int, column: int) -> object:
        return rows[number][column - 1] if column <= len(rows.get(number, ())) else None

    def put(number: int, column: int, value: object) -> None:
        rows[number] += [None] * (column - len(rows[number]))
        rows[number][column - 1] = value

    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    xml = reader.archive.read(parts[title])
    formulas = [coordinate_to_tuple(place.decode()) for place in _FORMULA.findall(xml)]
    stale = _STALE.search(reader.archive.read(reader.parser.workbook_part_name))
    stand_ins = stale and not any(get(*place) for place in formulas)  # some programs write 0
    for number, column in formulas:
        if number in rows and (stand_ins or get(number, column) is None):
            put(number, column, UNCALCULATED)
    for merged in _MERGE.findall(xml):  # down only: what is merged across is a title or a group
        column, top, _, bottom = range_boundaries(merged.decode())
        for number in filter(rows.get, range(top + 1, bottom + 1)):
            put(number, column, get(top, column))
    return rows


def _too_large(size: str, limit: int) -> ValueError:
    return ValueError(f"{size}; the limit is {limit:,}. Save it as CSV or Parquet.")


def _has_table(reader: Any, sheet: Any) -> bool:
    rows = sheet_values(reader, sheet, HEAD_LINES).values()
    counts = (sum(cell == UNCALCULATED or spells_number(str(cell)) for cell in row) for row in rows)
    return len(list(islice((n for n in counts if n > 1), TABLE_ROWS))) == TABLE_ROWS


def _row(number: int, values: list[object], width: int) -> Row:
    """A row as it reads, for judging what it is."""
    cells = ["" if value is None else str(value) for value in values]
    return Row(number, number, cells + [""] * (width - len(cells)))


def _blocks(values: Values, layout: Layout, table: Table) -> Iterator[pd.DataFrame]:
    width, end = layout.width, max(values) + 1
    for first in range(layout.start, end, step := max(BLOCK_CELLS // width, 1)):
        rows = {n: values.get(n, []) for n in range(first, min(first + step, end))}
        padded = [row[:width] + [None] * (width - len(row)) for row in rows.values()]
        odd = (n for n, row in rows.items() if len(row) != width or isinstance(row[0], str))
        raw = pd.DataFrame(padded, index=list(rows), dtype=object)
        raw = layout.sift(raw, (_row(n, rows[n], width) for n in odd), table)
        yield raw if table.identifiers else raw.infer_objects()
