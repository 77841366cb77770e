"""Where the table lies in its file: its header, rows and columns, among titles and units."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, takewhile, zip_longest
from statistics import median

import pandas as pd

from fewdim._data.tables.dialect import Row, count_names, find_decimal, header_row, typical_rows
from fewdim._data.tables.options import SPACES, TableOptions
from fewdim._data.tables.table import HeaderOnlyError, Table, check_width
from fewdim._text.cells import UNCALCULATED, is_word, parse_cell, spells_number, tidy
from fewdim._text.names import UNNAMED
from fewdim._text.wording import quoted, where

# The top of a file or sheet, on which its layout is judged.
HEAD_LINES = 1_000

# A setting which says that the values of one column follow each other.
_BY_COLUMN = re.compile(r"(packing|\bf)\s*=\s*\"?(fe)?block\b", re.IGNORECASE)
_VECTOR = re.compile(r"[(\[]\s*[-+.\d]\S* +[-+.\d]")


# Fewer numbers than this rise in equal steps by chance too often to be taken for names.
LADDER_LENGTH = 3

# A comment sign before a header, as numpy writes it; not the one in "# of blades" or "% fat".
_SIGN = re.compile(r"^(#+(?!\s*of\b)|%(?=\s\S+( [(\[].*)?$)|!|//)\s*(?=\S)")
# A label before a list of names, such as "columns:" or "VARIABLES =".
_LABEL = re.compile(r"^[#%!/\s]*(variables|columns|fields|names)\s*[=:]\s*", re.IGNORECASE)
# A name among aligned columns: a word with its unit, or else words that single spaces join.
_NAME_PATTERNS = (r'"([^"]*)"|([^\s"]*[^\s,"](?: \(.*?\)| \[.*?\])?)', r"(\S+(?: \S+)*)()")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_FAILURE = re.compile("fail|err|crash|diverg|abort|timeout|invalid", re.IGNORECASE)


class _Shape:
    """What a row of data looks like in this file, and so which rows are something else."""

    def __init__(self, rows: list[Row], sep: str, na: tuple[str, ...]) -> None:
        self.rows, self.sep, self.na = rows, sep, {*na, UNCALCULATED}
        self.typical = typical_rows(rows)
        columns = list(zip(*(row.cells for row in self.typical), strict=True))
        self.width = len(columns)
        self.filled = max(at for at, cells in enumerate(columns) if any(cells)) + 1
        check_width(self.filled)  # before every cell is parsed
        self.numeric = [
            at
            for at, cells in enumerate(columns)
            if sum(map(spells_number, cells)) >= max(sum(map(self.is_word, cells)), 1)
        ]
        usual = median(self.count(row.cells)[0] for row in self.typical)
        data = (n for n, row in enumerate(rows) if self._is_data(row, usual))
        self.first = next(data, rows.index(self.typical[0]))

    def is_word(self, text: str) -> bool:
        return text not in self.na and not spells_number(text) and is_word(parse_cell(text, None))

    def at_numbers(self, cells: list[str]) -> list[str]:
        """Those of `cells` that stand where the data has numbers."""
        return [cells[at] for at in self.numeric if at < len(cells)]

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many numbers and how many words stand where the data has numbers."""
        cells = self.at_numbers(cells)
        return sum(map(spells_number, cells)), sum(map(self.is_word, cells))

    def _is_data(self, row: Row, usual: float) -> bool:
        numbers, words = self.count(row.cells)
        if words or (row.is_comment and 0 in self.numeric):
            return False
        return 2 * numbers > usual and len(row.cells) > self.numeric[-1]

    def names(self, row: Row) -> list[str]:
        """The cells of `row` as column names, lined up with the cells of the data."""
        cells = list(row.cells)
        if self.sep == SPACES and not cells[0].strip("#%!/"):
            cells = cells[1:]
        elif row.is_comment:
            cells[0] = _SIGN.sub("", cells[0])
        if self.sep == SPACES and (len(cells) != self.width or _LABEL.match(row.text)):
            text = _LABEL.sub("", row.text).lstrip("#%!/")
            splits = ([a + b for a, b in re.findall(name, text)] for name in _NAME_PATTERNS)
            cells = next((split for split in splits if len(split) == self.width), cells)
        elif _LABEL.match(row.text):
            cells[0] = _LABEL.sub("", cells[0]).strip('"')
        if len(cells) == self.width - 1 and self._has_row_names(row):
            cells.insert(0, "")  # R and pandas write no name above their row names
        return [tidy(cell) for cell in cells]

    def _has_row_names(self, header: Row) -> bool:
        """Whether the name that `header` lacks is plainly that of the first column."""
        firsts, sample = [row.cells[0] for row in self.typical], self.typical[0]
        whole = len(firsts) > 1 and all(map(str.isdecimal, firsts))
        counts = whole and median(int(b) - int(a) for a, b in pairwise(firsts)) == 1
        is_quoted = sample.text.startswith('"') and sample.text.count('"') < 2 * self.width
        if self.filled < self.width and header.cells[-1] and not (whole and is_quoted):
            return False  # the rows end with a separator, and the header does not
        if counts and self.sep in (SPACES, "\t"):
            return True
        # R writes the header right above the data, and no two rows of one name.
        above = [row for row in self.rows[: self.first] if not row.is_comment]
        if above[-1:] != [header] or any(len(row.cells) >= self.width for row in above):
            return False
        if len(set(firsts)) < len(firsts):
            return False
        if is_quoted:
            return True  # it quotes the names, but no number
        if self.sep == "," and not any("." in row.text for row in self.typical):
            return False  # the cell too many may come from a decimal comma
        return counts or 0 not in self.numeric

    def fits(self, row: Row) -> bool:
        """Whether `row` has a name for each column of numbers, but perhaps for the first."""
        names = self.names(row)
        if len(names) < self.filled or (self.sep == SPACES and len(names) > self.width):
            return False
        return all(names[at] for at in self.numeric[1:] or self.numeric)

    def _is_wordy(self, row: Row) -> bool:
        numbers, words = self.count(self.names(row))
        return words > numbers

    def is_setting(self, row: Row) -> bool:
        """Whether `row` is such as `ZONE I=60, J=1`, which spaces split into seeming names."""
        in_preamble = self.first > 1 and row.line < self.rows[self.first].line
        spaced = in_preamble and self.sep == SPACES and not row.is_comment
        return spaced and row.cells[0][:1].isalpha() and "=" in "".join(self.names(row))

    def is_units(self, row: Row) -> bool:
        """Whether a row under the header has only words for numbers, and is no failed run."""
        cells = self.at_numbers(row.cells)
        words = list(filter(self.is_word, cells))
        if row.is_comment or any(spells_number(cell) and cell != "1" for cell in cells):
            return False
        return bool(words) and not any(map(_FAILURE.search, words))

    def header(self) -> Row | None:
        """The row with the names, if there is one; an error where that is in doubt."""
        if not self.numeric:
            return next(row for row in self.rows if len(row.cells) == self.width)
        above = [row for row in self.rows[: self.first] if not self.is_setting(row)]
        naming = [row for row in above if self._is_wordy(row) and self.fits(row)]
        # A comment is the header only if no other remark stands between it and the data.
        commented = list(takewhile(naming.__contains__, reversed(above)))[::-1]
        found = [row for row in naming if not row.is_comment] or commented
        # What looks like data is a preamble if most of the rows come under a later header.
        for row in self.rows[self.first + 1 : (self.first + len(self.rows)) // 2]:
            if self.is_units(row) and self.fits(row) and all(self._likeness(row)[1:]):
                if all(self.names(row) != self.names(other) for other in naming):
                    raise _in_doubt(row, "could be the header, under a preamble")
                break
        if found:
            return self._choose(found)
        if self._is_numbered_header(self.rows[self.first]):
            return self.rows[self.first]
        near = [row for row in above if not row.is_comment and self._is_nearly_full(row)]
        if not near or not self.count(near[0].cells)[1]:
            return None
        if self._is_wordy(near[-1]):
            return near[-1]  # a header with gaps, or of a width that is refused later
        if _is_ladder(self.at_numbers(near[0].cells)):
            return near[0]  # wavelengths, say, and then the name of the output
        raise _in_doubt(near[0], "could be a header or a row of data", "none")

    def _is_nearly_full(self, row: Row) -> bool:
        filled = sum(map(bool, row.cells))
        if self.sep == SPACES:  # a title has spaces too, so it must touch the table to count
            return filled >= self.width - 1 and row.line == self.rows[self.first].line - 1
        if self.sep == "," and not any("." in cell for cell in self.typical[0].cells):
            return 2 * filled >= self.width  # the commas may be decimal ones
        return 2 * filled > len(self.numeric) and filled >= min(2, self.width)

    def _choose(self, rows: list[Row]) -> Row:
        """The header among several full rows of words: not a title, group names or units."""
        while len(rows) > 1 and rows[1].line > rows[0].end + 1:
            rows = rows[1:]
        best = max(map(self._likeness, rows))
        *rivals, row = (row for row in rows if self._likeness(row) == best)
        if rivals:
            raise _in_doubt(rivals[-1], f"could be the header, as could line {row.line}", row.line)
        return row

    def _likeness(self, row: Row) -> tuple[bool, bool, bool]:
        """Whether `row` is free of bracketed units, of repeats and of gaps, in that order."""
        names = self.names(row)
        filled = list(filter(None, names))
        units = any(map(_BRACKETED.fullmatch, filled))
        return not units, len(set(filled)) == len(filled), all(self.at_numbers(names))

    def _is_numbered_header(self, row: Row) -> bool:
        """Whether a first row of nothing but numbers names the columns, as 0, 1, 2 does."""
        cells = list(filter(None, row.cells))
        below = [r.cells for r in self.rows[self.first + 1 :] if len(r.cells) == self.width]
        if not below or not all(map(spells_number, cells)) or not _is_ladder(cells):
            return False
        if any(map(_is_ladder, below[-2:])):
            return False
        whole = all(cell.isdecimal() for other in below for cell in other if cell)
        counts = all(map(str.isdecimal, cells)) and cells[:2] == ["0", "1"]
        if counts and (not whole or not row.cells[0]):
            return True
        raise _in_doubt(row, "could be a header or a row of data", "none")

    def headless_start(self, forced: bool) -> int:
        """The first row of a table without a header, which may be a failed run."""
        start = self.first if self.numeric else 0
        for row in reversed(self.rows[:start]):
            numbers, words = self.count(row.cells)
            if row.is_comment or len(row.cells) != self.width or (words and not forced):
                break
            if not numbers and (words or not all(self.at_numbers(row.cells))):
                break
            start -= 1
        return start


def lacks_first_name(head: Iterable[Row], sep: str) -> bool:
    """Whether the first of these rows is a header with no cell above the rows' own names."""
    rows = [row for row in head if any(row.cells)]
    return len(rows) > 1 and len(_Shape(rows, sep, ()).names(rows[0])) > len(rows[0].cells)


def _is_ladder(texts: list[str]) -> bool:
    """Whether the numbers among `texts` rise or fall in equal steps."""
    cells = [parse_cell(text.replace(",", "."), None) for text in filter(spells_number, texts)]
    numbers = [cell for cell in cells if isinstance(cell, float)]
    steps = {f"{b - a:.6g}" for a, b in pairwise(numbers)}
    return len(numbers) >= LADDER_LENGTH and len(steps) == 1 and steps != {"0"}


def shown(row: Row) -> str:
    return f"{row.line}, {quoted(tidy(row.text or ' '.join(row.cells)))},"


def _in_doubt(row: Row, doubt: str, other: int | str | None = None) -> ValueError:
    choice = f"Say which with --header {row.line} or --header {other}"
    advice = choice if other else f"If it is, give --header {row.line}"
    return ValueError(f"Line {shown(row)} {doubt}. {advice}.")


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
        if options.names and count_names(cells := [row.cells for row in rows], options.names) > 1:
            rows = rows[header_row(cells, options.names) :]
            options = replace(options, header=rows[0].line)
        self.sep, self.options, self.shape = sep, options, _Shape(rows, sep, options.na)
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
            self.notes.append("The header is one name short: the first column names the rows.")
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
