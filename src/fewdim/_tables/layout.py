"""Where the table lies in its file: the header, the first row of data, and the columns."""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median

from fewdim._tables.dialect import (
    Row,
    find_decimal,
    find_separator,
    split_rows,
    typical_rows,
)
from fewdim._tables.options import SPACES, TableOptions
from fewdim._text.cells import is_number, is_word, parse_cell, spells_number, tidy
from fewdim._text.names import UNNAMED

# Fewer numbers than this rise in equal steps by chance too often to be taken for names.
LADDER_LENGTH = 3

# A comment sign before a header, as numpy writes it; not the one in "# of blades" or "% fat".
_HEADER_SIGN = re.compile(r"^(#+(?!\s*of\b)|%(?=\s\S+$)|!|//)\s*(?=\S)")
_FAILURE = re.compile("fail|err|crash|diverg|abort|timeout|invalid", re.IGNORECASE)
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")


@dataclass(frozen=True)
class Layout:
    """How a text table is laid out.

    Attributes
    ----------
    header : int or None
        The line with the names.
    start : int
        The first line that may hold data.
    width : int
        Cells in a full row.
    least : int
        The fewest cells in a row that can be trusted. Some programs leave out empty cells at the
        end of a row, but a row that lacks a number may have had the others shifted.
    kept : range
        The cells that belong to the table, without empty margins.
    text_first : bool
        Whether rows begin with text, which may itself begin with a comment sign.
    """

    sep: str
    decimal: str | None
    header: int | None
    start: int
    width: int
    least: int
    kept: range
    names: list[str]
    text_first: bool
    notes: list[str]


def find_layout(lines: list[str], options: TableOptions) -> Layout:
    """The layout of a file that begins with `lines`; an error where it is ambiguous."""
    if isinstance(options.header, int):  # whatever is above the header must not mislead
        above = options.header - 1
        lines = ["\n"] * min(above, len(lines)) + lines[above:]
    sep = options.sep or find_separator(lines)
    rows = split_rows(lines, sep)
    if isinstance(options.header, int) and (not rows or rows[0].line != options.header):
        raise ValueError(f"--header names line {options.header}, but there is nothing on it.")
    if not rows:
        raise ValueError("It is empty.")

    shape = _Shape(rows, sep)
    if options.header is None:
        header = shape.find_header()
    else:
        header = None if options.header == "none" else rows[0]
    notes = []
    if header is None:
        data = rows[shape.headless_start(forced=options.header == "none") :]
        names, start = [""] * shape.width, data[0].line
    else:
        data = [row for row in rows if row.line > header.line]
        names, start = shape.names(header), header.line + 1
        if len(names) > len(header.cells):
            notes.append("The header is one name short: took the first column for row numbers.")
        if header.cells[0].startswith("%") and not names[0].startswith("%"):
            notes.append("Took the % that opens the header for a comment sign, not part of a name.")
        if options.units and len(data) > 1 and shape.is_units(data[0]):
            notes.append(f"Skipped line {data[0].line} under the header, as it looks like units.")
            data = data[1:]
            start = data[0].line
    if not data:
        raise ValueError("It has no rows of data.")
    if titles := [row for row in rows if row.line < (header or data[0]).line]:
        span = f"lines 1 to {titles[-1].line}" if titles[-1].line > 1 else "line 1"
        notes.insert(0, f"Skipped {span}, above the table.")
    if header is not None and len(names) < shape.filled_width:
        raise ValueError(
            f"The header on line {header.line} has {len(names)} cells, but the rows have "
            f"{shape.filled_width}. Check --sep, --decimal and --header."
        )
    if sep == SPACES and len(names) > shape.width:
        raise ValueError(
            f"The header has {len(names)} words, but the rows have {shape.width} cells. Quote "
            "names that hold spaces, or number the columns with --header none."
        )

    width = len(names)
    used = [i for i in range(width) if names[i] or any(any(row.cells[i : i + 1]) for row in data)]
    kept = range(used[0], used[-1] + 1)
    names = [names[i] or (f"{UNNAMED}{n}" if header else str(n)) for n, i in enumerate(kept)]
    return Layout(
        sep=sep,
        decimal=options.decimal or find_decimal(data, sep),
        header=header.line if header else None,
        start=start,
        width=width,
        least=width if sep == SPACES else max(shape.numeric, default=0) + 1,
        kept=kept,
        names=names,
        text_first=0 not in shape.numeric,
        notes=notes,
    )


class _Shape:
    """What a row of data looks like in this file, and so which rows are something else."""

    def __init__(self, rows: list[Row], sep: str) -> None:
        self.rows, self.sep = rows, sep
        self.typical = typical_rows(rows)
        self.width = len(self.typical[0].cells)
        columns = list(zip(*(row.cells for row in self.typical), strict=True))
        self.filled_width = max(i for i, cells in enumerate(columns) if any(cells)) + 1
        self.numeric = [
            i
            for i, cells in enumerate(columns)
            if sum(map(spells_number, cells)) >= max(sum(map(_is_word, cells)), 1)
        ]
        usual = median(self._count(row)[0] for row in self.typical)
        self.first = next(
            (n for n, row in enumerate(rows) if self._is_data(row, usual)),
            rows.index(self.typical[0]),
        )

    def _count(self, row: Row) -> tuple[int, int]:
        """How many numbers and how many words `row` has where the data has numbers."""
        cells = [row.cells[i] for i in self.numeric if i < len(row.cells)]
        return sum(map(spells_number, cells)), sum(map(_is_word, cells))

    def _is_data(self, row: Row, usual: float) -> bool:
        numbers, words = self._count(row)
        if row.is_comment and 0 in self.numeric:
            return False
        return not words and 2 * numbers > usual and len(row.cells) > self.numeric[-1]

    def names(self, row: Row) -> list[str]:
        """The cells of `row` as column names, lined up with the cells of the data."""
        cells = list(row.cells)
        if row.is_comment and self.sep == SPACES and not cells[0].strip("#%!/"):
            cells = cells[1:]
        elif row.is_comment:
            cells[0] = _HEADER_SIGN.sub("", cells[0])
        if len(cells) == self.width - 1 and self._has_row_numbers():
            cells.insert(0, "")  # R and pandas write no name above their row numbers
        return [tidy(cell) for cell in cells]

    def _has_row_numbers(self) -> bool:
        firsts = [row.cells[0] for row in self.typical]
        if self.sep not in (SPACES, "\t") or len(firsts) < 2 or not all(map(str.isdecimal, firsts)):
            return False
        return median(int(b) - int(a) for a, b in pairwise(firsts)) == 1

    def find_header(self) -> Row | None:
        if not self.numeric:
            return next(row for row in self.rows if len(row.cells) == self.width)
        above = self.rows[: self.first]
        wordy = [row for row in above if self._is_wordy(row)]
        naming = [row for row in wordy if self._names_every_number(row)]
        plain = [row for row in naming if not row.is_comment]
        # A comment is the header only if no other remark stands between it and the data.
        commented = list(takewhile(naming.__contains__, reversed(above)))[::-1]
        if plain or commented:
            return self._choose(plain or commented)
        if self._is_numbered_header(self.rows[self.first]):
            return self.rows[self.first]
        near = [row for row in above if not row.is_comment and self._is_nearly_full(row)]
        if not near or not self._count(near[0])[1]:
            return None
        if near[-1] in wordy:
            return near[-1]  # a header with gaps, or of a width that is refused later
        mixed = near[0]
        if _is_ladder([mixed.cells[i] for i in self.numeric if i < len(mixed.cells)]):
            return mixed  # wavelengths, say, and then the name of the output
        raise _header_or_data(mixed)

    def _is_wordy(self, row: Row) -> bool:
        numbers, words = self._count(Row(row.line, self.names(row)))
        return words > numbers

    def _is_nearly_full(self, row: Row) -> bool:
        filled = sum(map(bool, row.cells))
        if self.sep == SPACES:  # a title has spaces too, so it must touch the table to count
            return filled >= self.width - 1 and row.line == self.rows[self.first].line - 1
        if self.sep == "," and not any("." in cell for cell in self.typical[0].cells):
            return 2 * filled >= self.width  # the commas may be decimal ones
        return 2 * filled > len(self.numeric) and filled >= min(2, self.width)

    def _names_every_number(self, row: Row) -> bool:
        names = self.names(row)
        if len(names) < self.filled_width or (self.sep == SPACES and len(names) > self.width):
            return False
        return all(names[i] for i in self.numeric[1:] or self.numeric)

    def _choose(self, rows: list[Row]) -> Row:
        """The header among several full rows of words: not a title, group names or units."""
        while len(rows) > 1 and rows[1].line > rows[0].line + 1:
            rows = rows[1:]
        best = max(map(self._likeness_to_names, rows))
        rows = [row for row in rows if self._likeness_to_names(row) == best]
        if len(rows) > 1:
            raise ValueError(
                f"Lines {rows[-2].line} and {rows[-1].line} could each be the header. Name the "
                f"right one with --header {rows[-2].line} or --header {rows[-1].line}."
            )
        return rows[0]

    def _likeness_to_names(self, row: Row) -> tuple[bool, bool, bool]:
        """Whether `row` is free of bracketed units, of repeats and of gaps, in that order."""
        names = self.names(row)
        filled = list(filter(None, names))
        return (
            not any(map(_BRACKETED.fullmatch, filled)),
            len(set(filled)) == len(filled),
            all(names[i] for i in self.numeric),
        )

    def _is_numbered_header(self, row: Row) -> bool:
        """Whether a first row of nothing but numbers names the columns, as 0, 1, 2 does."""
        cells = [cell for cell in row.cells if cell]
        below = [other for other in self.rows[self.first + 1 :] if len(other.cells) == self.width]
        if not below or not all(map(spells_number, cells)) or not _is_ladder(cells):
            return False
        if any(_is_ladder([cell for cell in other.cells if cell]) for other in below[-2:]):
            return False
        whole = all(cell.isdecimal() for other in below for cell in other.cells if cell)
        counts = all(map(str.isdecimal, cells)) and cells[:2] == ["0", "1"]
        if counts and (not whole or not row.cells[0]):
            return True
        raise _header_or_data(row)

    def headless_start(self, forced: bool) -> int:
        """The first row of a table without a header, which may be a failed run."""
        start = self.first if self.numeric else 0
        while start:
            row = self.rows[start - 1]
            numbers, words = self._count(row)
            if row.is_comment or len(row.cells) != self.width or (words and not forced):
                break
            if not numbers and (words or not all(row.cells[i] for i in self.numeric)):
                break
            start -= 1
        return start

    def is_units(self, row: Row) -> bool:
        """Whether the row under the header has only words for numbers, and is no failed run."""
        cells = [row.cells[i] for i in self.numeric if i < len(row.cells)]
        words = set(filter(_is_word, cells))
        if row.is_comment or any(spells_number(cell) and cell != "1" for cell in cells):
            return False
        return bool(words) and not any(map(_FAILURE.search, words))


def _is_word(text: str) -> bool:
    return not spells_number(text) and is_word(parse_cell(text, None))


def _is_ladder(texts: list[str]) -> bool:
    """Whether the numbers among `texts` rise or fall in equal steps."""
    cells = [parse_cell(text.replace(",", "."), None) for text in texts]
    numbers = [float(cell) for cell in cells if is_number(cell)]
    steps = {f"{b - a:.6g}" for a, b in pairwise(numbers)}
    return len(numbers) >= LADDER_LENGTH and len(steps) == 1 and steps != {"0"}


def _header_or_data(row: Row) -> ValueError:
    return ValueError(
        f"Line {row.line} could be a header or a row of data. "
        f"Say which with --header {row.line} or --header none."
    )
