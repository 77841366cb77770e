"""What one cell holds: a number, a word or nothing."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Cell: TypeAlias = float | str

# What solvers, spreadsheets and people write for a value that they do not have.
MISSING = re.compile(
    r"|\?|n/?a|n\.a\.|<na>|nat|null|\\n|\*{3,}|[+-]?(nan[qs]?(\(\w*\))?|inf(inity)?|∞|1\.#\w+)"
    r"|#(n/a|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|#{2,})",
    re.IGNORECASE,
)

# These also stand for no value among numbers, but among words they can be a category.
BLANK_WORDS = frozenset({"none", "missing", "-", "--", "–", "—", "."})

# What a study writes for a run's lost result. It can also be a class, or the name of a column.
FAILED = "failed"

# Stands for a workbook's formula that has no value yet. It is an error only where it is used.
UNCALCULATED = "#UNCALCULATED"

# The search for a layout asks about the same few thousand cells many times.
CACHED_CELLS = 5_000

TRUTH = {"true": "True", "false": "False"}

# A spreadsheet runs a cell that begins with one of these signs as a formula, unless an apostrophe
# leads. Where its list separator is a semicolon, a cell begins after each one.
_CELL_START, _FORMULA = r"(?:^|(?<=;))", r'(?=[\s"]*[-=+@－＝＋＠﹣﹦﹢﹫])'

# Fortran writes D for the exponent, and drops the letter when the exponent has three digits.
_FORTRAN_BARE = re.compile(r"([+-]?\d?\.\d{4,})([+-]\d{3})")


def _number_pattern(decimal: str | None) -> re.Pattern[str]:
    mark = re.escape(decimal or ".")
    group = {".": "[ '’,]", ",": "[ '’.]", None: "['’]"}[decimal]
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*"
    return re.compile(rf"([+-]?)({whole})(?:{mark}(\d*))?(?:[eEdD]([+-]?\d+))?", re.ASCII)


_NUMBERS = {decimal: _number_pattern(decimal) for decimal in (".", ",", None)}

# Such as 1,234: over a thousand with one decimal mark, and just over one with the other.
TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

# The typographic minus and full-width forms. NFKC would do more, and turn 10² into 102.
_PLAIN_FORMS = {ord("−"): ord("-"), **{0xFEE0 + code: code for code in range(0x21, 0x7F)}}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\ufeff\u200b\u200e\u200f]")


def tidy(text: str) -> str:
    """`text` without differences that the eye cannot see: spacing, colour codes, split accents."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def guarded(text: str) -> str:
    """`text` with an apostrophe wherever a spreadsheet could begin a formula."""
    return re.sub(_CELL_START + _FORMULA, "'", text)


def unguarded(text: str) -> str:
    """`text` without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", "", text) if "'" in text else text


def folded(text: str) -> str:
    """A key under which spellings that differ only in case, width or such a guard are equal."""
    return unicodedata.normalize("NFKC", unguarded(tidy(text))).casefold()


def parse_cell(text: str, decimal: str | None) -> Cell:
    """The number that `text` spells, NaN if it marks a missing one, or else the tidied text.

    `decimal` is None where the table has not shown its mark. A point is assumed then, and no
    comma is taken for a thousands mark.
    """
    text = digits = text.strip()
    if not text.isascii() or not text.isprintable():
        text = tidy(text)
        digits = text.translate(_PLAIN_FORMS)
    if (match := _NUMBERS[decimal].fullmatch(digits)) and (match[2] or match[3]):
        sign, whole, fraction, power = match.groups("0")
        whole = whole if whole.isdigit() else re.sub(r"\D", "", whole)
        number = float(f"{sign}{whole}.{fraction}e{power}")
    elif match := _FORTRAN_BARE.fullmatch(digits):
        number = float(f"{match[1]}e{match[2]}")
    elif MISSING.fullmatch(digits):
        return math.nan
    else:
        return TRUTH.get(text.lower(), tidy(text))
    return number if math.isfinite(number) else math.nan


def is_number(cell: Cell) -> bool:
    return isinstance(cell, float) and not math.isnan(cell)


def is_word(cell: Cell) -> bool:
    """Whether `cell` is text that cannot stand for a missing number."""
    return isinstance(cell, str) and cell.lower() not in BLANK_WORDS


@lru_cache(maxsize=CACHED_CELLS)
def spells_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return is_number(parse_cell(text, ".")) or is_number(parse_cell(text, ","))


def holds_numbers(cells: pd.Series) -> bool:
    """Whether any words in a column are strays among numbers, rather than the other way round."""
    if cells.dtype.kind == "f":
        return True
    counts = cells.value_counts()
    numbers = counts[[is_number(cell) or cell == UNCALCULATED for cell in counts.index]]
    words = counts[[is_word(cell) for cell in counts.index]]
    return bool(numbers.sum() >= words.sum() or len(numbers) > len(words))


def label(cell: Cell) -> str:
    """A cell as text, with whole numbers written without a point."""
    return cell if isinstance(cell, str) else repr(float(cell)).removesuffix(".0")


def as_cells(frame: pd.DataFrame, decimal: str | None, na: Sequence[Cell]) -> pd.DataFrame:
    """Any data frame as cells, in columns numbered from 0. Those equal to one of `na` are NaN."""
    if all(dtype.kind in "fiu" for dtype in frame.dtypes):
        return pd.DataFrame(_finite(frame, na), index=frame.index, copy=False)
    columns = [as_column(column, decimal, na) for _, column in frame.items()]
    return pd.concat(columns, axis=1, ignore_index=True)


def _finite(numbers: pd.DataFrame | pd.Series, na: Sequence[Cell]) -> NDArray[np.float64]:
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    absent = np.isinf(values)
    for mark in filter(is_number, na):
        absent |= values == mark
    return np.where(absent, np.nan, values) if absent.any() else values


def as_column(column: pd.Series, decimal: str | None = None, na: Sequence[Cell] = ()) -> pd.Series:
    """Any column as cells: float64 if it has no word, and otherwise floats and strings."""
    if column.dtype.kind in "fiu":
        return pd.Series(_finite(column, na), index=column.index)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists and the like, which Parquet can hold
        codes, distinct = pd.factorize(column.map(str))
    values = list(distinct)
    cells = [_parse_value(value, decimal) for value in values]
    cells = [math.nan if cell in na else cell for cell in cells]
    _doubt_thousands(values, cells, decimal)
    # Code -1 stands for a missing value, and picks the NaN at the end.
    dtype = object if any(isinstance(cell, str) for cell in cells) else np.float64
    parsed = np.array([*cells, math.nan], dtype=dtype)[codes]
    return pd.Series(parsed, index=column.index, dtype=dtype)


def _parse_value(value: object, decimal: str | None) -> Cell:
    if isinstance(value, bytes):  # some writers of Parquet do not mark their text as text
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return parse_cell(value, decimal)
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) if math.isfinite(value) else math.nan
    return value.total_seconds() if isinstance(value, timedelta) else parse_cell(str(value), None)


def _doubt_thousands(values: list[object], cells: list[Cell], decimal: str | None) -> None:
    """Turn 1,234 back into a word among numbers such as 1.233, where it is likelier a slip."""
    if decimal is None:
        return
    other = "," if decimal == "." else "."
    texts = [value.strip() if isinstance(value, str) else "" for value in values]
    grouped = [i for i, text in enumerate(texts) if other in text and is_number(cells[i])]
    if not grouped or not all(TWO_WAYS.fullmatch(texts[i]) for i in grouped):
        return
    if any(isinstance(cell, float) and cell % 1 > 0 for cell in cells):
        for i in grouped:
            cells[i] = texts[i]
