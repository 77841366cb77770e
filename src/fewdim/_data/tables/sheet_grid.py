"""Filling in cells of an Excel workbook.

Only the sheet's XML is edited. Saving with openpyxl would drop charts and the values of formulas.
"""

import io
import re
import zipfile
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from xml.dom import minidom

from openpyxl import Workbook
from openpyxl.utils import column_index_from_string, get_column_letter

from fewdim._data.tables.dialect import count_names, header_row
from fewdim._data.tables.grid import Value
from fewdim._data.tables.layout import HEAD_LINES
from fewdim._data.tables.sheets import open_workbook, sheet_values

# Asks Excel to work out the formulas again, as some may depend on the new cells.
_CALCULATION = re.compile(rb"(<(?:\w+:)?calcPr\b)(?![^>]*fullCalcOnLoad)")


def empty_workbook() -> bytes:
    Workbook().save(file := io.BytesIO())
    return file.getvalue()


class SheetGrid:
    """The sheet of a workbook that has the best header."""

    sep = "\t"
    decimal: str | None = "."

    def __init__(self, data: bytes, names: Sequence[str]) -> None:
        self._reader = reader = open_workbook(io.BytesIO(data))
        sheets = sorted(reader.wb.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        texts = {sheet.title: _texts(sheet_values(reader, sheet)) for sheet in sheets}
        title = max(texts, key=lambda title: count_names(texts[title][:HEAD_LINES], names))
        self.rows, self.top = texts[title], header_row(texts[title][:HEAD_LINES], names)
        self._part = next(to.target for s, to in reader.parser.find_sheets() if s.name == title)

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def put(self, row: int, column: int, value: Value | None) -> None:
        self.rows += [[] for _ in range(row + 1 - len(self.rows))]
        self.rows[row] += [""] * (column + 1 - len(self.rows[row]))
        if value is None:
            return
        name = f"{get_column_letter(column + 1)}{row + 1}"
        cell = self._child(self._child(self._data, "row", str(row + 1)), "c", name)
        if cell.getElementsByTagNameNS("*", "f"):
            raise ValueError(f"The cell {name} is to be filled in, but holds a formula.")
        cell.childNodes[:] = []
        cell.setAttribute("t", "inlineStr" if isinstance(value, str) else "n")
        for tag in ("is", "t") if isinstance(value, str) else ("v",):
            cell = cell.appendChild(self._element(tag))
        cell.appendChild(self._data.ownerDocument.createTextNode(str(value)))
        self.rows[row][column] = str(value)

    def content(self) -> bytes:
        old, workbook = self._reader.archive, self._reader.parser.workbook_part_name
        edited = {
            self._part: self._data.ownerDocument.toxml("UTF-8", standalone=True),
            workbook: _CALCULATION.sub(rb'\1 fullCalcOnLoad="1"', old.read(workbook)),
        }
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
            for part in old.namelist():
                new.writestr(part, edited.get(part) or old.read(part))
        return file.getvalue()

    @cached_property
    def _data(self) -> Any:
        """The element that holds the rows, in which every row and cell names its place."""
        document: Any = minidom.parseString(self._reader.archive.read(self._part))
        for size in document.getElementsByTagNameNS("*", "dimension"):  # it would be too small
            size.parentNode.removeChild(size)
        data, number = document.getElementsByTagNameNS("*", "sheetData")[0], 0
        for row in data.getElementsByTagNameNS("*", "row"):
            number, column = int(row.getAttribute("r") or number + 1), 0
            row.setAttribute("r", str(number))
            if row.hasAttribute("spans"):
                row.removeAttribute("spans")
            for cell in row.getElementsByTagNameNS("*", "c"):
                column = _order(cell.getAttribute("r")) if cell.hasAttribute("r") else column + 1
                cell.setAttribute("r", f"{get_column_letter(column)}{number}")
        return data

    def _child(self, parent: Any, tag: str, name: str) -> Any:
        """The row or cell with this name, which is made in its place if there is none."""
        later = None
        for node in (node for node in reversed(parent.childNodes) if node.localName == tag):
            if node.getAttribute("r") == name:
                return node
            if _order(node.getAttribute("r")) < _order(name):
                break
            later = node
        child = parent.insertBefore(self._element(tag), later)
        child.setAttribute("r", name)
        return child

    def _element(self, tag: str) -> Any:
        data = self._data
        name = f"{data.prefix}:{tag}" if data.prefix else tag
        return data.ownerDocument.createElementNS(data.namespaceURI, name)


def _order(name: str) -> int:
    """The number of a row such as "3", or of the column of a cell such as "B3"."""
    return int(name if name.isdecimal() else column_index_from_string(name.rstrip("0123456789")))


def _texts(values: dict[int, list[object]]) -> list[list[str]]:
    rows = (values.get(number, []) for number in range(1, max(values, default=0) + 1))
    return [["" if value is None else str(value) for value in row] for row in rows]
