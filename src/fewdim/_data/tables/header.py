"""Telling the header from the data, and both from titles, settings and units."""

import re
from itertools import pairwise, takewhile
from statistics import median

from fewdim._data.tables.dialect import Row, typical_rows
from fewdim._data.tables.options import SPACES
from fewdim._data.tables.table import check_width
from fewdim._text.cells import UNCALCULATED, is_word, parse_cell, spells_number, tidy
from fewdim._text.wording import quoted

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


class Shape:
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
        if len(cells) == self.width - 1 and self._has_row_numbers():
            cells.insert(0, "")  # R and pandas write no name above their row numbers
        return [tidy(cell) for cell in cells]

    def _has_row_numbers(self) -> bool:
        firsts = [row.cells[0] for row in self.typical]
        if self.sep not in (SPACES, "\t") or len(firsts) < 2 or not all(map(str.isdecimal, firsts)):
            return False
        return median(int(b) - int(a) for a, b in pairwise(firsts)) == 1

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
                    raise in_doubt(row, "could be the header, under a preamble")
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
        raise in_doubt(near[0], "could be a header or a row of data", "none")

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
            raise in_doubt(rivals[-1], f"could be the header, as could line {row.line}", row.line)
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
        raise in_doubt(row, "could be a header or a row of data", "none")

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


def _is_ladder(texts: list[str]) -> bool:
    """Whether the numbers among `texts` rise or fall in equal steps."""
    cells = [parse_cell(text.replace(",", "."), None) for text in filter(spells_number, texts)]
    numbers = [cell for cell in cells if isinstance(cell, float)]
    steps = {f"{b - a:.6g}" for a, b in pairwise(numbers)}
    return len(numbers) >= LADDER_LENGTH and len(steps) == 1 and steps != {"0"}


def shown(row: Row) -> str:
    return f"{row.line}, {quoted(tidy(row.text or ' '.join(row.cells)))},"


def in_doubt(row: Row, doubt: str, other: int | str | None = None) -> ValueError:
    choice = f"Say which with --header {row.line} or --header {other}"
    advice = choice if other else f"If it is, give --header {row.line}"
    return ValueError(f"Line {shown(row)} {doubt}. {advice}.")
