"""One column of a table: a number, its logarithm, or a category."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from fewdim._data.encoding.frames import rows_text
from fewdim._math.arrays import Array
from fewdim._text.cells import (
    FAILED,
    TRUTH,
    UNCALCULATED,
    as_column,
    folded,
    is_number,
    is_word,
    label,
    parse_cell,
    spells_number,
    unguarded,
)
from fewdim._text.wording import named, quoted

#: A value of a category, in a form that a model file can hold.
Level: TypeAlias = str | int | float | bool

# In text this short, case carries meaning: Aa and aa, mW and MW.
CASE_MATTERS_LENGTH = 2

# The most values that a category may have. Each is a column of the fit.
MAX_LEVELS = 1_000

# Follows the count of further bad cells in a message.
MORE_LIKE_IT = "more like it"

# Hours, minutes and seconds, as a spreadsheet, Python or pandas writes a duration.
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def continued_log(x: Array, knot: Array | float) -> Array:
    """The logarithm, which below `knot` goes on as its tangent, ``log(knot) + x / knot - 1``."""
    above = np.maximum(x, knot)
    return np.asarray(np.log(above) + (x - above) / above)


def continued_exp(t: Array, knot: float) -> Array:
    """The inverse of `continued_log`."""
    above = np.maximum(t, np.log(knot)) if knot else t
    return np.asarray(np.exp(above) + knot * (t - above))


@dataclass(frozen=True)
class Column:
    """How one column is encoded.

    A category has one indicator for each of its `levels`, but one in all if it has only two.
    `unseen` are levels that its dtype declared and no training row had. A target of `counts` is
    fitted as it is, by a network that gives the logarithm of its mean.

    A column whose logarithm the fit chose has a positive `knot`, so that every number has a
    `continued_log`. One that the user named for a logarithm must be positive.
    """

    name: str
    log: bool = False
    levels: tuple[Level, ...] = ()
    unseen: tuple[Level, ...] = ()
    counts: bool = False
    knot: float = 0.0

    @property
    def log_link(self) -> bool:
        """Whether a target's prediction is the exponential of the network's value."""
        return self.log or self.counts

    @property
    def is_boolean(self) -> bool:
        """Whether it is its own indicator, which keeps its name and takes 0 and 1 too."""
        return bool(self.levels) and isinstance(self.levels[0], bool)

    @property
    def labels(self) -> list[str]:
        return [level_label(level) for level in self.levels]

    @property
    def encoded_names(self) -> list[str]:
        if self.levels and not self.is_boolean:
            return [f"{self.name}={text}" for text in self.labels[self._skipped :]]
        return [f"log({self.name})" if self.log else self.name]

    @property
    def indicators(self) -> Array:
        """The encoded values of each level: shape (levels, encoded columns)."""
        return np.eye(len(self.levels))[:, self._skipped :]

    @property
    def _skipped(self) -> int:
        return int(len(self.levels) == 2)

    def encode(self, cells: pd.Series) -> Array:
        """Shape (n, encoded columns), with NaN for a missing cell."""
        if self.levels and not self.is_boolean:
            return self._encode_levels(cells)
        values = numbers(cells, self.name)
        if self.counts and len(wrong := np.flatnonzero(values < 0)):
            raise ValueError(
                f"The Poisson loss is for counts and rates, but {quoted(self.name)} is "
                f"{label(values[wrong[0]])} on {_first_of(cells, wrong)}."
            )
        if not self.log:
            return values[:, None]
        if not self.knot and len(wrong := np.flatnonzero(values <= 0)):
            raise ValueError(
                f"A logarithm needs positive values, but {quoted(self.name)} is "
                f"{label(values[wrong[0]])} on {_first_of(cells, wrong)}."
            )
        return continued_log(values, self.knot)[:, None]

    def decode(self, encoded: Array) -> Array:
        """The column's own values. Between levels, it takes the nearest."""
        if not self.levels:
            return continued_exp(encoded[:, 0], self.knot) if self.log else encoded[:, 0]
        codes = (encoded[:, 0] > 0.5).astype(int) if self._skipped else encoded.argmax(axis=1)
        text = isinstance(self.levels[0], str)
        return np.asarray(np.array(self.levels, dtype=object if text else None)[codes])

    def codes(self, cells: pd.Series) -> Array:
        """Each cell's place among the levels and then the unseen ones, or -1 if it is missing."""
        labels = [level_label(level) for level in self.levels + self.unseen]
        keys = [spelling_key(text) for text in labels]
        exact = {text: code for code, text in enumerate(labels)}
        loose = {key: code for code, key in enumerate(keys) if keys.count(key) == 1}
        found, distinct = pd.factorize(cells)
        codes = []
        for n, text in enumerate(map(level_label, distinct)):
            code = exact.get(text, loose.get(spelling_key(text), -1))
            if code < 0 and not pd.isna(parse_cell(text, None)):
                raise ValueError(
                    f"{quoted(self.name)} is {quoted(text)} on "
                    f"{rows_text(cells.index, found == n)}, a value that the model has not seen. "
                    f"It knows {named(self.labels)}."
                )
            codes.append(code)
        return np.asarray(np.array([*codes, -1])[found])

    def _encode_levels(self, cells: pd.Series) -> Array:
        codes, indicators = self.codes(cells), self.indicators
        if (unseen := codes >= len(self.levels)).any():
            warnings.warn(
                f"No training row had the value of {quoted(self.name)} on "
                f"{rows_text(cells.index, unseen)}, so it is taken as the mean of the others.",
                stacklevel=2,
            )
        middle = np.tile(indicators.mean(axis=0), (len(self.unseen), 1))
        return np.asarray(np.r_[indicators, middle, np.nan * indicators[:1]][codes])


def categorical_column(cells: pd.Series, name: str) -> Column:
    """A category with the levels that `cells` hold, in the order of their numbers or their text.

    Spellings of one value, such as "Steel" and "steel.", are joined with a warning, unless the
    dtype has already said what the levels are.
    """
    if pd.api.types.infer_dtype(cells.dropna().astype(object)) == "boolean":
        return Column(name, levels=(False, True))
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    counts = {value: n for value, n in cells.value_counts().items() if level_label(value).strip()}
    numeric = all(isinstance(value, Real) for value in counts)
    level = _plain_number if numeric else level_label
    spellings: dict[object, list[Level]] = defaultdict(list)
    for _, value in sorted((-n, level(value)) for value, n in counts.items() if n):
        spellings[value if declared or numeric else spelling_key(str(value))].append(value)
    if not spellings:
        raise ValueError(f"{quoted(name)} is missing in every row, so leave it out.")
    if len(spellings) > MAX_LEVELS:
        raise ValueError(
            f"{quoted(name)} has {len(spellings):,} different values; the limit for a category "
            f"is {MAX_LEVELS:,}."
        )
    for first, *others in (list(dict.fromkeys(map(str, same))) for same in spellings.values()):
        if others:
            message = f"In {quoted(name)}, took {named(others)} for {quoted(first)}."
            warnings.warn(message, stacklevel=2)
    levels = sorted(same[0] for same in spellings.values())
    if not numeric and all(is_number(parse_cell(str(text), None)) for text in levels):
        levels.sort(key=lambda text: parse_cell(str(text), None))
    unseen = (level(value) for value, n in counts.items() if not n)
    return Column(name, levels=tuple(levels), unseen=tuple(unseen))


def level_label(value: object) -> str:
    """A value of a category as a table would spell it."""
    return label(float(value)) if isinstance(value, float | np.floating) else str(value)


def spelling_key(text: str) -> str:
    """A key that "Steel", "steel" and "steel." share, and so do "2" and "2.0"."""
    cell = parse_cell(unguarded(text), None)
    text = text if pd.isna(cell) else label(cell)
    return text if len(text) <= CASE_MATTERS_LENGTH else folded(text).rstrip(".")


def numbers(cells: pd.Series, name: str) -> Array:
    """A column of numbers, with NaN for a missing one. A word or an infinity is an error."""
    if cells.dtype.kind in "fiub":
        values: Array = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        if len(wrong := np.flatnonzero(np.isinf(values))):
            raise ValueError(f"{quoted(name)} is NaN or infinite in {_first_of(cells, wrong)}.")
        return values
    cells = as_column(cells)
    if cells.dtype.kind == "f":
        return np.asarray(cells)
    distinct = cells.dropna().unique()
    if set(distinct) <= set(TRUTH.values()):
        return np.asarray(cells.map({"True": 1.0, "False": 0.0}), dtype=np.float64)
    if UNCALCULATED in list(distinct):
        raise ValueError(
            f"{quoted(name)} has a formula that was never calculated on "
            f"{_first_of(cells, np.flatnonzero(cells == UNCALCULATED))}. Open the workbook in a "
            "spreadsheet program, recalculate it and save it."
        )
    if holds_durations(cells):
        cells = cells.map(_seconds)
        distinct = cells.dropna().unique()
    if words := [cell for cell in distinct if is_word(cell) and cell.lower() != FAILED]:
        advice = "Correct it, or empty the cell if the value is missing."
        if spells_number(words[0]):
            advice = "Its decimal mark differs from the others': correct it, or check --decimal."
        raise ValueError(
            f"{quoted(name)} must hold numbers, but has {quoted(words[0])} on "
            f"{_first_of(cells, np.flatnonzero(cells.isin(words)))}. {advice}"
        )
    return np.array([np.nan if isinstance(cell, str) else cell for cell in cells], dtype=np.float64)


def holds_durations(cells: pd.Series) -> bool:
    """Whether a column is mostly such as 1:02:30, which `numbers` reads as seconds."""
    first = cells.dropna().head(MAX_LEVELS)
    return 2 * sum(bool(_CLOCK.fullmatch(str(cell))) for cell in first) > len(first)


def _seconds(cell: object) -> object:
    if not (match := _CLOCK.fullmatch(str(cell))):
        return cell
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _plain_number(value: float) -> Level:
    return int(value) if isinstance(value, Integral) or float(value).is_integer() else float(value)


def _first_of(cells: pd.Series, rows: Array) -> str:
    others = f" (and {len(rows) - 1:,} {MORE_LIKE_IT})" if len(rows) > 1 else ""
    return rows_text(cells.index, rows[:1]) + others
