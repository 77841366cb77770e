"""Which separator and decimal mark make a consistent table of numbers."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fewdim._tables.options import SPACES
from fewdim._tables.records import records
from fewdim._text.cells import MISSING, TWO_WAYS, is_number, parse_cell, spells_number

# In order of preference. The comma comes last, as it also occurs inside numbers and text.
DELIMITERS = ("\t", ";", "|", ",")

# How solvers and scripts begin a remark.
COMMENT_SIGNS = ("#", "%", "!", "//")

# Cells that one separator is judged on. More would only slow the start on a wide table.
JUDGED_CELLS = 5_000


class Row(NamedTuple):
    """A record from the top of a file, split into cells."""

    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        first = self.cells[0]
        return first.startswith(COMMENT_SIGNS) and isinstance(parse_cell(first, None), str)


def split_rows(lines: list[str], sep: str) -> list[Row]:
    """The rows in `lines` that hold anything, up to a quotation that `lines` leaves open."""
    rows = []
    with suppress(ValueError):  # reading the whole file reports it, if it is never closed
        for record in records(lines, sep):
            if any(cells := record.cells(sep)):
                rows.append(Row(record.line, cells))
    return rows


def typical_rows(rows: list[Row]) -> list[Row]:
    """Rows that are surely data: the later ones of the commonest width that hold a number."""
    rows = [row for row in rows if not row.is_comment] or rows
    rows = [row for row in rows if any(map(spells_number, row.cells))] or rows
    if not rows:
        return []
    # Counting from the end settles a tie in favour of the data rather than a title.
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row.cells) == width]
    return rows[len(rows) // 2 :][: max(JUDGED_CELLS // width, 3)]


class _Fit(NamedTuple):
    """How well a separator splits the lines."""

    width: int
    numbers: float  # in a typical row
    misfits: int  # rows of another width
    packed: bool  # whether cells hold several numbers with spaces between


def _is_value(text: str) -> bool:
    """Whether `text` is a number, or a mark such as NaN in place of one."""
    return spells_number(text) or bool(text and MISSING.fullmatch(text))


def _fit(lines: list[str], sep: str) -> _Fit:
    rows = split_rows(lines, sep)
    typical = typical_rows(rows)
    if not typical:
        return _Fit(0, 0, 0, False)
    width = len(typical[0].cells)
    cells = [cell for row in typical for cell in row.cells]
    packed = sum(
        len(parts := cell.split()) > 1 and all(map(_is_value, parts[:2]))
        for cell in cells
        if not spells_number(cell)
    )
    misfits = sum(len(row.cells) != width for row in rows if not row.is_comment)
    if 2 * misfits > len(rows) and not any(map(spells_number, cells)):
        width = 0
    return _Fit(width, sum(map(_is_value, cells)) / len(typical), misfits, packed >= len(typical))


def find_separator(lines: list[str]) -> str:
    """The separator under which `lines` hold the most numbers in rows of one width."""
    fits = {sep: _fit(lines, sep) for sep in DELIMITERS if any(sep in line for line in lines)}
    splitting = [sep for sep, fit in fits.items() if fit.width > 1]
    if not splitting:
        spaces = _fit(lines, SPACES)
        # In a single column, the name and the text may have spaces.
        return SPACES if spaces.width > 1 and spaces.numbers else "\t"
    sep = max(splitting, key=lambda sep: fits[sep].numbers)
    best = fits[sep]
    if sep == "\t" or best.packed or not best.numbers:
        spaces = _fit(lines, SPACES)
        if spaces.numbers >= max(best.numbers, 1) and (best.packed or not best.numbers):
            return SPACES
        if sep == "\t" and spaces.numbers == best.numbers and spaces.misfits < best.misfits:
            return SPACES  # runs of tabs that line the columns up
    return sep


def find_decimal(rows: Iterable[Row], sep: str) -> str | None:
    """The decimal mark that the numbers in `rows` use, or None if none of them shows it."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, tuple[int, str]] = {}
    for row in rows:
        for text in row.cells:
            if "," not in text and "." not in text:
                continue
            if TWO_WAYS.fullmatch(text):
                doubtful.setdefault("," if "," in text else ".", (row.line, text))
            else:
                votes.update(mark for mark in ".," if is_number(parse_cell(text, mark)))
        if votes.total() > JUDGED_CELLS:
            break
    if votes:
        return "," if votes[","] > votes["."] else "."
    # Semicolons are the habit of countries that write 1.234 for over a thousand.
    if example := doubtful.get(",") or (sep == ";" and doubtful.get(".")):
        line, text = example
        raise ValueError(
            f"{text!r} on line {line} could mean {text.replace(',', '.')} or "
            f"{text.replace(',', '').replace('.', '')}. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return None
