"""A model as an Excel workbook with live formulas and no macro.

The sheet Model has the inputs and the outputs, and Choices has the labels of categories. On Steps,
each value and each constant runs down a column, and a matrix has its columns end to end. So a
formula is short however large the network is. An error, such as #N/A, stands for NaN.
"""

import re
from collections.abc import Sequence
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from fewdim._export.arithmetic import Arithmetic, Greatest, Map, MatMul, Operation, Take, Value
from fewdim._export.routine import credit, routine, start_values
from fewdim._math.arrays import Array
from fewdim._math.network import LARGEST_SQUARED
from fewdim._text.wording import quoted

# Excel's limits on a sheet, less a row for the headings, and on the text in a cell.
MAX_ENTRIES, MAX_COLUMNS, MAX_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1

# The row of the sheet Model that holds the first input and the first output.
TOP = 7

# What a note beside an input may say.
OUTSIDE, FILLED_IN = "Outside the range", "Filled in"
NO_NUMBER, NO_CHOICE = "Enter a number", "Choose from the list"

_FORMULAS = {
    "add": "={}+{}",
    "subtract": "={}-{}",
    "multiply": "={}*{}",
    "divide": "={}/{}",
    "abs": "=ABS({})",
    "hypot": f"=IF(ABS({{0}})>{LARGEST_SQUARED:.0E},ABS({{0}}),SQRT({{0}}*{{0}}+{{1}}*{{1}}))",
    "exp": "=EXP({})",
    "log": "=LN({})",
    "equal": "=IFERROR(IF({}={},1,0),0)",
    "isnan": "=IF(ISERROR({}),1,0)",
    "where": "=IF({}<>0,{},{})",
}

# What a cell's text spells as _xHHHH_: what XML cannot hold, and what looks like such an escape.
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

_FONT = {"name": "Calibri", "size": 11}
_BOLD, _QUIET = Font(bold=True, **_FONT), Font(color="595959", **_FONT)
_ALERT = Font(color="B3261E", bold=True, **_FONT)
_LEFT, _RIGHT = (Alignment(horizontal=side, indent=1) for side in ("left", "right"))


def emit(model: Arithmetic, stem: str) -> bytes:
    steps, y, outputs = routine(model)
    _check_size(model, [*steps.values()])
    book = Workbook()
    book.active.title = "Model"
    front = _Front(book.active, book.create_sheet("Choices"), model)
    columns = _Columns(book.create_sheet("Steps"))
    columns.add(model.x, [front.add_input(at, x) for at, x in enumerate(start_values(model))])
    for value, operation in steps.items():
        columns.add(value, columns.formulas(operation, value.width))
    for at, name in enumerate(outputs):
        front.add_output(at, name, f"Steps!{columns.entry(y, at)}")
    front.finish(stem, outputs)
    if not model.categories and model.classes is None:
        book.remove(front.choices)
    return _saved(book)


def _check_size(model: Arithmetic, operations: list[Operation]) -> None:
    largest = max(step.matrix.size for step in operations if isinstance(step, MatMul))
    if largest > MAX_ENTRIES:
        raise ValueError(
            f"This model has a matrix of {largest:,} numbers, and a column of a workbook holds "
            f"{MAX_ENTRIES:,}. Choose another format."
        )
    if len(model.categories) >= MAX_COLUMNS:
        raise ValueError(
            f"{len(model.categories):,} inputs are categories, and a workbook has room for the "
            f"lists of {MAX_COLUMNS - 1:,}. Choose another format."
        )


class _Columns:
    """The sheet Steps. Each column has its name in row 1, and its entries below that."""

    def __init__(self, sheet: Worksheet) -> None:
        self.sheet, self.count = sheet, 0
        self.letters: dict[Value, str] = {}

    def add(self, value: Value, formulas: list[str]) -> None:
        self.letters[value] = self._start(value.name)
        for row, formula in enumerate(formulas, 2):
            self.sheet.cell(row, self.count, formula)

    def entry(self, value: Value, at: int) -> str:
        return f"{self.letters[value]}{2 + at if value.width > 1 else 2}"

    def formulas(self, operation: Operation, width: int) -> list[str]:
        match operation:
            case Map(function, operands):
                rows = [x if isinstance(x, Value) else self._constant(x) for x in operands]
                entries = ([self.entry(row, at) for row in rows] for at in range(width))
                return [_FORMULAS[function].format(*cells) for cells in entries]
            case MatMul(row, matrix):
                n, weights = row.width, self._constant(matrix.T)
                spans = (self._span(weights, j * n, n) for j in range(width))
                return [f"=SUMPRODUCT({self._span(row, 0, n)},{span})" for span in spans]
            case Take():
                return [f"={self.entry(*entry)}" for entry in operation.entries()]
            case Greatest(row):
                return [f"=MAX({self._span(row, 0, row.width)})"]

    def _span(self, value: Value, start: int, count: int) -> str:
        return f"{self.entry(value, start)}:{self.entry(value, start + count - 1)}"

    def _constant(self, entries: Array) -> Value:
        value = Value(f"c{self.count}", entries.size)
        self.letters[value] = self._start(value.name)
        for row, number in enumerate(entries.ravel().tolist(), 2):
            _put_number(self.sheet.cell(row, self.count), number)
        return value

    def _start(self, heading: str) -> str:
        self.count += 1
        self.sheet.cell(1, self.count, heading).font = _BOLD
        return str(get_column_letter(self.count))


class _Front:
    """The sheets that a person reads. No formula on them holds a user's text."""

    def __init__(self, sheet: Worksheet, choices: Worksheet, model: Arithmetic) -> None:
        self.sheet, self.choices, self.model, self.n_lists = sheet, choices, model, 0
        self.notes = f"$E${TOP}:$E${TOP + model.x.width - 1}"
        self.n_wrong = f"{self._count(NO_NUMBER)}+{self._count(NO_CHOICE)}"

    def add_input(self, at: int, start: float) -> str:
        """Lay out an input's row, and return the formula that gives its entry of x."""
        name, row = self.model.inputs[at], TOP + at
        title, cell, least, greatest, note = (self.sheet[f"{letter}{row}"] for letter in "ABCDE")
        given = f"Model!B{row}"
        _put_text(title, name)
        if labels := self.model.categories.get(name):
            listed = self._list(name, labels)
            _put_text(cell, labels[0])
            self._allow(cell, DataValidation("list", listed, error=f"{NO_CHOICE}."))
            matches = f"EXACT({listed},{given})"  # MATCH would ignore case, and take * as a pattern
            verdict, wrong = f'IF(SUMPRODUCT({matches}*1)=1,"","{NO_CHOICE}")', NO_CHOICE
            entry = f"=IF(ISBLANK({given}),NA(),SUMPRODUCT({matches}*ROW({listed}))-2)"
        else:
            for place, number in zip(
                (cell, least, greatest), (start, *self.model.ranges[name]), strict=True
            ):
                _put_number(place, number)
            # The ends of a range that went through a logarithm are rounded.
            beyond = f"OR(B{row}<C{row}-ABS(C{row})*1E-12,B{row}>D{row}+ABS(D{row})*1E-12)"
            verdict = f'IF(ISNUMBER(B{row}),IF({beyond},"{OUTSIDE}",""),"{NO_NUMBER}")'
            wrong, entry = NO_NUMBER, f"=IF(ISNUMBER({given}),{given},NA())"
        note.value = (
            f'=IF(ISBLANK(B{row}),"{FILLED_IN if self.model.imputes else wrong}",{verdict})'
        )
        cell.fill, cell.alignment = PatternFill("solid", fgColor="FFF4CC"), _RIGHT
        note.font, note.alignment = _ALERT, _LEFT
        for end in least, greatest:
            end.font, end.alignment = _QUIET, _RIGHT
        return entry

    def add_output(self, at: int, name: str, entry: str) -> None:
        title, cell = self.sheet[f"F{TOP + at}"], self.sheet[f"G{TOP + at}"]
        _put_text(title, name)
        if at == 0 and (labels := self.model.class_labels):
            entry = f"INDEX({self._list(name, labels)},{entry}+1)"
        cell.value = f"=IF({self.n_wrong}>0,NA(),IFERROR({entry},NA()))"
        cell.font, cell.alignment = _BOLD, _RIGHT

    def finish(self, title: str, outputs: list[str]) -> None:
        """Add the headings and the warning, and fit the columns and the printed page to them."""
        sheet, model = self.sheet, self.model
        _put_text(sheet["A1"], title)
        sheet["A1"].font = Font(name=_FONT["name"], size=16, bold=True)
        sheet["A2"] = "Change the yellow cells, and the predictions follow." + (
            " An empty one is filled in from the others." if model.imputes else ""
        )
        sheet["A3"] = f"{credit()} If there are no predictions, enable editing."
        sheet["A4"] = (
            f'=IF(ISERROR(G{TOP}),"There is no prediction for these inputs.",'
            f'IF({self._count(OUTSIDE)}>0,"An input is outside the range that the model was fitted '
            'on, so the predictions may be far off.",""))'
        )
        sheet["A2"].font, sheet["A3"].font, sheet["A4"].font = _QUIET, _QUIET, _ALERT

        labels = [text for labels in model.categories.values() for text in labels]
        headings = {
            "Input": _width(model.inputs),
            "Value": _width(labels),
            "Least": _width([]),
            "Greatest": _width([]),
            "": _width([NO_CHOICE]),
            "Output": _width(outputs),
            "Prediction": _width(model.class_labels),
        }
        for letter, (text, width) in zip("ABCDEFG", headings.items(), strict=True):
            cell = sheet[f"{letter}{TOP - 1}"]
            cell.value, cell.font, cell.border = text or None, _BOLD, Border(bottom=Side("thin"))
            if letter in "BCDG":
                cell.alignment = _RIGHT
            sheet.column_dimensions[letter].width = width
        sheet.sheet_view.showGridLines = False
        sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
        sheet.sheet_properties.pageSetUpPr.fitToPage = True

    def _list(self, name: str, labels: list[str]) -> str:
        """Write the labels down a column of Choices, from row 2, and return their range."""
        self.n_lists += 1
        letter = get_column_letter(self.n_lists)
        for row, text in enumerate([name, *labels], 1):
            _put_text(self.choices[f"{letter}{row}"], text)
        self.choices[f"{letter}1"].font = _BOLD
        self.choices.column_dimensions[letter].width = _width([name, *labels])
        return f"Choices!${letter}$2:${letter}${len(labels) + 1}"

    def _allow(self, cell: Cell, validation: DataValidation) -> None:
        validation.showErrorMessage = validation.allowBlank = True
        validation.add(cell)
        self.sheet.add_data_validation(validation)

    def _count(self, note: str) -> str:
        return f'COUNTIF({self.notes},"{note}")'


def _width(texts: Sequence[str]) -> int:
    """A column's width in characters: enough for a number, and not so much as to hide the next."""
    return min(max([11, *map(len, texts)]), 40) + 3


def _put_number(cell: Cell, number: float) -> None:
    """Given a float, openpyxl would write 16 digits of the 17 that it needs."""
    cell.value, cell.data_type = repr(number), "n"


def _put_text(cell: Cell, text: str) -> None:
    """Text that is no formula, and does not become one when a person edits or chooses it."""
    escaped = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(escaped) > MAX_CHARACTERS:
        raise ValueError(
            f"{quoted(text)} is longer than the {MAX_CHARACTERS:,} characters that a cell of a "
            "workbook holds. Choose another format."
        )
    cell.value, cell.data_type, cell.number_format = escaped, "s", "@"


def _saved(book: Workbook) -> bytes:
    """The file, with its author first and uncompressed, where a later export looks for it."""
    book.properties.creator, properties = "fewdim export", "docProps/core.xml"
    book.save(draft := BytesIO())
    with ZipFile(draft) as parts, ZipFile(whole := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr(properties, parts.read(properties), ZIP_STORED)
        for name in parts.namelist():
            if name != properties:
                archive.writestr(name, parts.read(name))
    return whole.getvalue()
