"""Which separator and decimal mark make a consistent table of numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from statistics import mode
from typing import NamedTuple

from fewdim._data.tables.options import SPACES
from fewdim._text.cells import (
    CACHED_CELLS,
    MISSING,
    TWO_WAYS,
    folded,
    is_number,
    parse_cell,
    spells_number,
)

# In order of preference. The comma comes last, as it also occurs inside numbers and text.
DELIMITERS = ("\t", ";", "|", ",")

# How solvers and scripts begin a remark.
COMMENT_SIGNS = ("#", "%", "!", "//")

# Lines that only frame a table: rules, code fences, and the hint that Excel reads.
FRAMING = re.compile(r"\s*+(```\w*+|sep=.|(?=[-=+|:\s]*?[-=]{3})[-=+|:\s]*+)\s*+")

# Cells that one separator is judged on. More would only slow the start on a wide table.
JUDGED_CELLS = 5_000

# What a header may have around a name: the comment sign that numpy writes, and a unit.
_AROUND = re.compile(r"^[#%] *| *(\(.*\)|\[.*\])$")

csv.field_size_limit(2**31 - 1)  # the default refuses a cell of more than 131,072 characters


class Row(NamedTuple):
    """A row that is looked at cell by cell. A quoted cell can make it `end` on a later line."""

    line: int
    end: int
    cells: list[str]
    text: str = ""

    @property
    def is_comment(self) -> bool:
        first = self.cells[0] if self.cells else ""
        return first.startswith(COMMENT_SIGNS) and isinstance(parse_cell(first, None), str)


def read_records(lines: Iterable[str], sep: str) -> Iterator[tuple[int, int, list[str]]]:
    """The start and the end of each record among `lines`, and its cells."""
    reader, start = csv.reader(lines, delimiter=sep, skipinitialspace=True), 0
    for cells in reader:
        yield start, reader.line_num, cells
        start = reader.line_num


def split_rows(lines: list[str], sep: str, first: int = 1) -> Iterator[Row]:
    """The rows in `lines`, which are numbered from `first`. Blanks and framing have no cells."""
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines) if sep == SPACES else lines
    for start, end, cells in read_records(spaced, sep):
        text = lines[start].strip()
        blank = FRAMING.fullmatch(text) or (not text and len(cells) < 2)
        yield Row(first + start, first + end - 1, [] if blank else [*map(str.strip, cells)], text)


@lru_cache(maxsize=CACHED_CELLS)
def bare_name(name: str) -> str:
    return _AROUND.sub("", folded(name)) or name


def header_row(rows: list[list[str]], names: Sequence[str]) -> int:
    """The first row with the most of `names`, or else the first that is not empty."""
    filled = (at for at, cells in enumerate(rows) if any(cells))
    return max(filled, key=lambda at: count_names([rows[at]], names), default=0)


def count_names(rows: Iterable[list[str]], names: Sequence[str]) -> int:
    """The most of `names` that one of the rows has."""
    wanted = set(map(bare_name, names))
    return max((len(wanted.intersection(map(bare_name, cells))) for cells in rows), default=0)


def typical_rows(rows: list[Row]) -> list[Row]:
    """Rows that are surely data: the later ones of the commonest width that hold a number."""
    rows = [row for row in rows if not row.is_comment] or rows
    rows = [row for row in rows if any(map(spells_number, row.cells[:JUDGED_CELLS]))] or rows
    width = mode(len(row.cells) for row in reversed(rows))  # in a tie, the data and not a title
    rows = [row for row in rows if len(row.cells) == width]
    return rows[len(rows) // 2 :][: max(JUDGED_CELLS // width, 3)]


class _Fit(NamedTuple):
    """How well a separator splits the lines."""

    splits: bool
    numbers: float  # in a typical row
    misfits: int  # rows of another width
    packed: bool  # whether cells hold several numbers with spaces between


def _is_value(text: str) -> bool:
    """Whether `text` is a number, or a mark such as NaN in place of one."""
    return spells_number(text) or bool(text and MISSING.fullmatch(text))


def _fit(lines: list[str], sep: str) -> _Fit:
    rows = [row for row in split_rows(lines, sep) if any(row.cells)]
    if not rows:
        return _Fit(False, 0, 0, False)
    typical = typical_rows(rows)
    width = len(typical[0].cells)
    cells = [cell for row in typical for cell in row.cells[:JUDGED_CELLS]]
    n_rows = len(cells) / width  # what the judged cells amount to
    words = [cell.split() for cell in cells if not spells_number(cell)]
    packed = sum(len(parts) > 1 and all(map(_is_value, parts[:2])) for parts in words)
    misfits = sum(len(row.cells) != width for row in rows if not row.is_comment)
    splits = width > 1 and (2 * misfits <= len(rows) or len(words) < len(cells))
    return _Fit(splits, sum(map(_is_value, cells)) / n_rows, misfits, packed >= n_rows)


def find_separator(lines: list[str], names: Sequence[str] = ()) -> str:
    """The separator under which `lines` hold the most numbers in rows of one width.

    If the columns' `names` are known, one that alone sets the most of them apart comes first.
    """
    present = [sep for sep in DELIMITERS if any(sep in line for line in lines)]
    if names and present:
        named = {s: count_names((r.cells for r in split_rows(lines, s)), names) for s in present}
        leading = [s for s in present if named[s] == max(named.values()) > 1]
        if len(leading) == 1:
            return leading[0]
    fits = {sep: _fit(lines, sep) for sep in present}
    spaces, splitting = _fit(lines, SPACES), [sep for sep, fit in fits.items() if fit.splits]
    if not splitting:  # in a single column, the name and the text may have spaces
        return SPACES if spaces.splits and spaces.numbers else "\t"
    sep = max(splitting, key=lambda sep: fits[sep].numbers)
    best = fits[sep]
    if spaces.numbers >= max(best.numbers, 1) and (best.packed or not best.numbers):
        return SPACES
    runs_of_tabs = sep == "\t" and spaces.numbers == best.numbers and spaces.misfits < best.misfits
    return SPACES if runs_of_tabs else sep


def find_decimal(rows: list[Row], sep: str) -> str | None:
    """The decimal mark that the numbers in `rows` use, or None if none of them shows it."""
    votes: Counter[str] = Counter()
    doubtful = None
    for line, text in ((row.line, t) for row in rows for t in row.cells if "," in t or "." in t):
        if not TWO_WAYS.fullmatch(text):
            votes.update(mark for mark in ".," if is_number(parse_cell(text, mark)))
        elif "," in text or sep == ";":  # the habit of countries where 1.234 is over a thousand
            doubtful = doubtful or (line, text)
        if votes.total() > JUDGED_CELLS:
            break
    if doubtful and not votes:
        line, text = doubtful
        raise ValueError(
            f"{text!r} on line {line} could mean {text.replace(',', '.')} or "
            f"{re.sub('[.,]', '', text)}. Name the decimal mark with --decimal . or --decimal ,"
        )
    return max(".,", key=votes.__getitem__) if votes else None
