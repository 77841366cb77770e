"""What a column is: numbers, a category, or something that is no input at all."""

import re

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import spelling_key
from fewdim._data.encoding.learning import are_few
from fewdim._math.arrays import Array
from fewdim._text.cells import UNCALCULATED, holds_numbers, is_number, is_word, label
from fewdim._text.names import UNNAMED
from fewdim._text.wording import quoted, where

# Fewer rows than this count upwards by chance too often to be taken for a run number.
LEAST_INDEX_ROWS = 5

# Fewer rows than this hold each of 1 to n too often, as the levels of a real input.
LEAST_SHUFFLED_ROWS = 20

# Standard errors beyond which a correlation is no chance.
SIGNIFICANT = 3.5

# Distinct values of a column of text that its kind is judged on.
JUDGED_VALUES = 1_000

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    rf"(\w+,? )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}}|\d{{4}}-\d\d\b|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d\d|{_MONTH}[- ]\d{{4}}|\d{{8}}T\d\d)",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(.*[ _])?(date|datum|datetime|timestamp)", re.IGNORECASE)
_INDEX_NAME = re.compile(
    rf"{UNNAMED[:-1]}:? \d+|(.*[ _])?(id|#)"
    r"|[%\[(]?(run|case|sample|trial|row|job|design|test|index|idx|no|nr|sim(ulation)?"
    r"|experiment|eval(uation)?)[ _.-]*(id|no|nr|num(ber)?|index|order|#)?[.\])]?",
    re.IGNORECASE,
)
# A number with a unit, a currency or a bracket.
_DRESSED = re.compile(r"[(\[]*[-+−]?([$€£¥] ?)?[-+−]?\d[\d.,' ]*(e[-+]?\d+)? ?(\D\S{0,11})?")


def reason_to_leave_out(cells: pd.Series, name: str, unit: str) -> str | None:
    """Why a column that the user has not named is no input, if it is not."""
    present = cells.dropna()
    if holds_numbers(cells):
        if not any(is_number(cell) or cell == UNCALCULATED for cell in present):
            return "empty"
        return "dates" if _DATE_NAME.fullmatch(name) else None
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
            f"{quoted(name)} seems to hold numbers with a unit, sign or bracket, such as "
            f"{quoted(words[0])} on {where(cells.index[cells == words[0]][:1], unit)}. "
            "Write plain numbers, or leave the column out with --drop."
        )


def orders_rows(cells: pd.Series, name: str) -> bool:
    """Whether a column holds dates, or run numbers that are not in the table's order."""
    if not holds_numbers(cells):
        return holds_dates([label(cell) for cell in cells.dropna().unique()[:JUDGED_VALUES]])
    is_shuffled = cells.dtype.kind == "f" and not cells.dropna().is_monotonic_increasing
    return bool(_DATE_NAME.fullmatch(name) or (is_shuffled and _INDEX_NAME.fullmatch(name)))


def holds_dates(texts: list[str]) -> bool:
    return _mostly(_DATE, texts)


def refuse_dates(cells: pd.Series, name: str) -> None:
    """Stop at a target of dates or times, which would otherwise be taken for classes."""
    if _mostly(_DATE, texts := [label(cell) for cell in cells.dropna().unique()]):
        raise ValueError(
            f"The target {quoted(name)} holds dates or times, such as {quoted(texts[0])}. Write "
            "plain numbers or h:mm:ss, or give --classify if they are classes."
        )


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    texts = texts[:JUDGED_VALUES]
    matches = pattern.match if pattern is _DATE else pattern.fullmatch
    return 2 * sum(bool(matches(text)) for text in texts) > len(texts)


def is_run_number(
    cells: pd.DataFrame, at: int, name: str, numeric: list[int], targets: list[int]
) -> bool:
    """Whether a column only numbers the rows. `numeric` are all the candidates for an input."""
    values = cells[at].dropna().to_numpy()
    if len(values) < LEAST_INDEX_ROWS or (values[:LEAST_SHUFFLED_ROWS] % 1).any():
        return False
    if _INDEX_NAME.fullmatch(name) and not (values % 1).any():
        # Files that were joined start their count again, and floats round long numbers together.
        unique = len(np.unique(values)) == len(values) or values.min() > 2**53
        return bool(unique or np.median(np.diff(values)) == 1)
    # Under another name it counts from 0, 1, 101 or the like. A sweep from 20 to 79 does not.
    if values.min() not in (0, 1) and values.min() % 100 != 1:
        return False
    others = [other for other in numeric if other != at]
    if not _counts(values):
        # Runs that finished out of order, unless all the inputs are ranks, as in a Latin hypercube.
        if at != numeric[0] or len(values) < LEAST_SHUFFLED_ROWS or not _counts(np.sort(values)):
            return False
        if any(_counts(np.sort(cells[other])) for other in others):
            return False
    # It is a sweep after all if a target changes with it, and no other input explains that.
    order = np.argsort(cells[at].to_numpy())[: len(values)]
    swept = any(_has_trend(cells[target].iloc[order]) for target in targets)
    return not swept or any(_has_trend(cells[other].iloc[order]) for other in others)


def _counts(values: Array) -> bool:
    """Whether `values` are whole and rise by one, perhaps with gaps."""
    steps = np.diff(values)
    return bool(steps.min() > 0 and np.median(steps) == 1 and not (values % 1).any())


def _has_trend(cells: pd.Series) -> bool:
    """Whether a column drifts down the rows, or follows a smooth curve."""
    values = cells.dropna() if cells.dtype.kind == "f" else pd.Series(pd.factorize(cells)[0])
    if values.nunique() < 2:
        return False
    ranks = values.rank().to_numpy()
    ranks = (ranks - ranks.mean()) / ranks.std()
    drift = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
    return bool(max(drift, np.mean(ranks[1:] * ranks[:-1])) * np.sqrt(len(ranks)) > SIGNIFICANT)
