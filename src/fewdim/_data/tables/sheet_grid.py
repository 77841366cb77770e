"""Filling in cells of an Excel workbook.

Only the XML of the sheet and its Excel Tables is edited. Saving with openpyxl would drop charts
and the values of formulas.
"""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from xml.dom import minidom

from openpyxl import Workbook
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import (
    column_index_from_string,
    coordinate_to_tuple,
    get_column_letter,
    range_boundaries,
)

from fewdim._data.tables.dialect import count_names, header_row
from fewdim._data.tables.grid import Value
from fewdim._data.tables.layout import HEAD_LINES
from fewdim._data.tables.sheets import open_workbook, sheet_values
from fewdim._text.cells import folded
from fewdim._text.wording import named

# Asks Excel to work out the formulas again, as some may depend on the new cells.
_CALCULATION = re.compile(rb"(<(?:\w+:)?calcPr\b)(?![^>]*fullCalcOnLoad)")
_NO_CALCULATION = re.compile(rb' fullCalcOnLoad="(0|false)"')
# Excel refuses a workbook with a longer text in a cell, and XML has no such characters.
MAX_TEXT = 32_767
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def empty_workbook(sheet: str | None) -> bytes:
    book = Workbook()
    book.worksheets[0].title = sheet or "Sheet"
    book.save(file := io.BytesIO())
    return file.getvalue()


class SheetGrid:
    """The sheet of a workbook that is called `title`, or else the one with the best header."""

    sep = "\t"
    decimal: str | None = "."

    def __init__(self, data: bytes, names: Sequence[str], title: str | None = None) -> None:
        self._reader = reader = open_workbook(io.BytesIO(data))
        sheets = [s for s in reader.wb.worksheets if not title or folded(s.title) == folded(title)]
        if not sheets:
            raise ValueError(
                f"Choose one of its sheets with --sheet: {named(reader.wb.sheetnames)}."
            )
        texts = {sheet.title: _texts(sheet_values(reader, sheet)) for sheet in sheets}
        ranks = {
            s.title: (count_names(texts[s.title][:HEAD_LINES], names), s.sheet_state == "visible")
            for s in sheets
        }
        title, *rivals = (name for name, rank in ranks.items() if rank == max(ranks.values()))
        if rivals and ranks[title][0]:
            raise ValueError(
                f"The runs could be on the sheets {named([title, *rivals])}. "
                "Choose one with --sheet."
            )
        self.rows, self.top = texts[title], header_row(texts[title][:HEAD_LINES], names)
        self._part = next(to.target for s, to in reader.parser.find_sheets() if s.name == title)
        self._filled: set[tuple[int, int]] = (
            set()
        )  # the row and the column of each cell put, from 1
        self.formulas: Mapping[tuple[int, int], str] = dict(self._formulas())

    def _formulas(self) -> Iterator[tuple[tuple[int, int], str]]:
        """A formula that was filled across cells is stored once, and stands for them all."""
        if not re.search(rb"<(\w+:)?f\b", self._reader.archive.read(self._part)):
            return
        shared: dict[str, str] = {}
        for formula in self._data.getElementsByTagNameNS("*", "f"):
            if place := formula.parentNode.getAttribute("r"):
                text = formula.firstChild.data if formula.firstChild else ""
                if formula.hasAttribute("si"):
                    text = shared.setdefault(formula.getAttribute("si"), text)
                row, column = coordinate_to_tuple(place)
                yield (row - 1, column - 1), text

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
        if isinstance(value, str):
            value = _NOT_XML.sub("\ufffd", value)[:MAX_TEXT]
        self._filled.add((row + 1, column + 1))
        cell.childNodes[:] = []
        cell.setAttribute("t", "inlineStr" if isinstance(value, str) else "n")
        for tag in ("is", "t") if isinstance(value, str) else ("v",):
            cell = cell.appendChild(self._element(tag))
        cell.appendChild(self._data.ownerDocument.createTextNode(str(value)))
        self.rows[row][column] = str(value)

    def content(self) -> bytes:
        old, workbook = self._reader.archive, self._reader.parser.workbook_part_name
        settings = _NO_CALCULATION.sub(b"", old.read(workbook))
        documents = {self._part: self._data.ownerDocument, **dict(self._grown_tables())}
        edited = {part: xml.toxml("UTF-8", standalone=True) for part, xml in documents.items()}
        edited[workbook] = _CALCULATION.sub(rb'\1 fullCalcOnLoad="1"', settings)
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
            for part in old.namelist():
                new.writestr(part, edited.get(part) or old.read(part))
        return file.getvalue()

    def _grown_tables(self) -> Iterator[tuple[str, Any]]:
        """The Excel Table of the runs takes in adjoining new rows and columns, as in Excel."""
        archive, links = self._reader.archive, get_rels_path(self._part)
        for link in get_dependents(archive, links) if links in archive.namelist() else ():
            if link.Type.endswith("/table"):
                document: Any = minidom.parseString(archive.read(link.target))
                if self._grow(document.documentElement):
                    yield link.target, document

    def _grow(self, table: Any) -> bool:
        left, top, right, bottom = before = range_boundaries(table.getAttribute("ref"))
        if top != self.top + 1:
            return False
        totals = int(table.getAttribute("totalsRowCount") or 0)  # which must stay its last row
        while not totals and any((bottom + 1, at) in self._filled for at in range(left, right + 1)):
            bottom += 1
        (columns,) = table.getElementsByTagNameNS("*", "tableColumns")
        while (top, right + 1) in self._filled:
            own = columns.getElementsByTagNameNS("*", "tableColumn")
            name = self.rows[self.top][right]
            if name.casefold() in (column.getAttribute("name").casefold() for column in own):
                break  # a Table's names must differ by more than case
            new = table.ownerDocument.createElementNS(own[0].namespaceURI, own[0].tagName)
            new.setAttribute("id", str(max(int(column.getAttribute("id")) for column in own) + 1))
            new.setAttribute("name", name)
            columns.appendChild(new)
            columns.setAttribute("count", str(len(own) + 1))
            right += 1
        span = f"{get_column_letter(left)}{top}:{get_column_letter(right)}"
        table.setAttribute("ref", f"{span}{bottom}")
        for part in table.getElementsByTagNameNS("*", "autoFilter"):
            part.setAttribute("ref", f"{span}{bottom - totals}")
        return bool((left, top, right, bottom) != before)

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
