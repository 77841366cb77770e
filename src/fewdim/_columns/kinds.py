"""What a column is: numbers, a category, or something that is no input at all."""

import re

import numpy as np
import pandas as pd

from fewdim._encoding.column import spelling_key
from fewdim._encoding.learning import are_few
from fewdim._math.arrays import Array
from fewdim._text.cells import holds_numbers, is_number, is_word, label
from fewdim._text.names import UNNAMED
from fewdim._text.wording import quoted, where

# Fewer rows than this count upwards by chance too often to be taken for a run number.
LEAST_INDEX_ROWS = 5

# Distinct values of a column of text that its kind is judged on.
JUDGED_VALUES = 1_000

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    rf"(\w+,? )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}}|\d{{4}}-\d\d\b|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d\d)",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(.*[ _])?(date|datum|datetime|timestamp)", re.IGNORECASE)
_INDEX_NAME = re.compile(
    rf"{UNNAMED[:-1]}:? \d+|(.*[ _])?(id|#)"
    r"|(run|case|sample|trial|row|job|design|test|index|idx|no|nr)[ _.]*(id|no|nr|num(ber)?|#)?\.?",
    re.IGNORECASE,
)
# A number with a unit, a currency or an accountant's sign.
_DRESSED = re.compile(r"[-+−(]?([$€£¥] ?)?[-+−]?\d[\d.,' ]*(e[-+]?\d+)? ?(\D\S{0,11})?")


def reason_to_leave_out(cells: pd.Series, name: str, unit: str) -> str | None:
    """Why a column that the user has not named is no input, if it is not."""
    present = cells.dropna()
    if holds_numbers(cells):
        if not any(map(is_number, present)):
            return "empty"
        if _DATE_NAME.fullmatch(name):
            return "dates"
        counts = cells.dtype.kind == "f" and _is_run_number(present.to_numpy(), name)
        return "a run number" if counts else None
    distinct = [label(cell) for cell in present.unique()]
    if _mostly(_DATE, distinct):
        return "dates"
    values = len(set(map(spelling_key, distinct)))
    if not are_few(values, len(present)):
        if not _INDEX_NAME.fullmatch(name):
            refuse_dressed_numbers(cells, name, unit)
        return "free text"
    if 2 * len(present) < len(cells):
        return "text, mostly empty"
    return "one value throughout" if values == 1 else None


def refuse_dressed_numbers(cells: pd.Series, name: str, unit: str) -> None:
    """Stop at a column such as "12.5 mm", with too many values to serve as a category."""
    words = [cell for cell in cells.dropna().unique() if is_word(cell)]
    if are_few(len(words), cells.count()) or _mostly(_DATE, words):
        return
    if _mostly(_DRESSED, words):
        raise ValueError(
            f"{quoted(name)} seems to hold numbers with a unit or sign, such as "
            f"{quoted(words[0])} on {where(cells.index[cells == words[0]][:1], unit)}. "
            "Write plain numbers, or leave the column out with --drop."
        )


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    texts = texts[:JUDGED_VALUES]
    matches = pattern.match if pattern is _DATE else pattern.fullmatch
    return 2 * sum(bool(matches(text)) for text in texts) > len(texts)


def _is_run_number(values: Array, name: str) -> bool:
    """Whole numbers that count the rows, perhaps with gaps; or, under such a name, never repeat."""
    if len(values) < LEAST_INDEX_ROWS or (values % 1).any():
        return False
    steps = np.diff(values)
    if steps.min() > 0 and np.median(steps) == 1:
        return True
    if not _INDEX_NAME.fullmatch(name):
        return False
    # Files that were joined start their count again.
    return bool(np.median(steps) == 1 or len(np.unique(values)) == len(values))
