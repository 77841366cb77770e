"""One column of a table: a number, its logarithm, or a category."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array
from fewdim._tables.cells import TRUTH, folded, is_word, label, unguarded
from fewdim._tables.dialect import spells_number
from fewdim._tables.wording import named, quoted, where

# In text this short, case carries meaning: Aa and aa, mW and MW.
CASE_MATTERS_LENGTH = 2


@dataclass(frozen=True)
class Column:
    """How one column is encoded.

    A category has one indicator for each value, but one in all if it has only two.
    """

    name: str
    log: bool = False
    categories: tuple[str, ...] = ()

    @property
    def encoded_names(self) -> list[str]:
        if self.categories:
            return [f"{self.name}={value}" for value in self.categories[self._skipped :]]
        return [f"log({self.name})" if self.log else self.name]

    @property
    def _skipped(self) -> int:
        return int(len(self.categories) == 2)

    def encode(self, cells: pd.Series, unit: str) -> Array:
        """Shape (n, encoded columns), with NaN for a missing cell. Errors name the `unit`."""
        if self.categories:
            codes = self.codes(cells, unit)[:, None]
            indicators = codes == np.arange(self._skipped, len(self.categories))
            return np.where(codes < 0, np.nan, indicators)
        values = numbers(cells, self.name, unit)
        if not self.log:
            return values[:, None]
        if (wrong := values <= 0).any():
            raise ValueError(
                f"--log needs positive values, but {quoted(self.name)} is "
                f"{label(values[wrong][0])} on {where(cells.index[wrong][:1], unit)}"
                f"{_others(int(wrong.sum()))}."
            )
        return np.asarray(np.log(values)[:, None])

    def decode(self, encoded: Array) -> Array:
        """The column's own values. Between categories, it takes the nearest."""
        if not self.categories:
            return np.exp(encoded[:, 0]) if self.log else encoded[:, 0]
        codes = (encoded[:, 0] > 0.5).astype(int) if self._skipped else encoded.argmax(axis=1)
        return np.asarray(np.array(self.categories, dtype=object)[codes])

    def codes(self, cells: pd.Series, unit: str) -> Array:
        """Each cell's place among the categories, or -1 where it is missing."""
        known = {spelling_key(value): code for code, value in enumerate(self.categories)}
        found, distinct = pd.factorize(cells)
        codes = []
        for n, text in enumerate(map(label, distinct)):
            if spelling_key(text) not in known:
                raise ValueError(
                    f"{quoted(self.name)} is {quoted(text)} on "
                    f"{where(cells.index[found == n], unit)}, a value that the model has not "
                    f"seen. It knows {named(self.categories)}."
                )
            codes.append(known[spelling_key(text)])
        return np.asarray(np.array([*codes, -1])[found])


def spelling_key(text: str) -> str:
    """A key that "Steel", "steel" and "steel." share."""
    text = unguarded(text)
    return text if len(text) <= CASE_MATTERS_LENGTH else folded(text).rstrip(".")


def numbers(cells: pd.Series, name: str, unit: str) -> Array:
    """A column of numbers, with NaN for a missing one. A word in it is an error."""
    if cells.dtype.kind == "f":
        return np.asarray(cells)
    distinct = cells.dropna().unique()
    if set(distinct) <= set(TRUTH.values()):
        return np.asarray(cells.map({"True": 1.0, "False": 0.0}), dtype=np.float64)
    if words := [cell for cell in distinct if is_word(cell)]:
        lines = cells.index[cells.isin(words)]
        advice = "Correct it, or empty the cell if the value is missing."
        if spells_number(words[0]):
            advice = "Its decimal mark differs from the others': correct it, or check --decimal."
        raise ValueError(
            f"{quoted(name)} must hold numbers, but has {quoted(words[0])} on "
            f"{where(lines[:1], unit)}{_others(len(lines))}. {advice}"
        )
    return np.array([np.nan if isinstance(cell, str) else cell for cell in cells], dtype=np.float64)


def _others(count: int) -> str:
    return f" (and {count - 1:,} more like it)" if count > 1 else ""
