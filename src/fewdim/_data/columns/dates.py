"""Columns of dates. They are no inputs, but they say in which order the rows were observed."""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.kinds import holds_dates
from fewdim._data.encoding.frames import as_frame, column_names
from fewdim._data.encoding.learning import are_few
from fewdim._math.arrays import Array
from fewdim._text.cells import holds_numbers

MONTHS = 12


def date_columns(X: Any, inputs: Collection[str] | None = None) -> list[str]:
    """The names of a frame's dates, typed as such or spelled out.

    Before a fit, a category is never among them. After it, only the `inputs` are not.
    """
    if (names := column_names(X)) is None:
        return []
    frame = as_frame(X)
    return [
        names[at]
        for at, dtype in enumerate(frame.dtypes)
        if dtype.kind in "MOU"
        and names[at] not in (inputs or ())
        and (dtype.kind == "M" or _spells_dates(frame.iloc[:, at], may_be_input=inputs is None))
    ]


def _spells_dates(cells: pd.Series, may_be_input: bool) -> bool:
    texts = cells.dropna().astype(str)
    distinct = list(texts.unique())
    is_category = isinstance(cells.dtype, pd.CategoricalDtype) or are_few(len(distinct), len(texts))
    return holds_dates(distinct) and not (may_be_input and is_category)


def orders(X: Any, names: Collection[str]) -> dict[str, Array]:
    """The `chronology` of each of these columns of X, and then of its index if that holds dates."""
    found = {name: chronology(as_frame(X)[name]) for name in names}
    if isinstance(index := getattr(X, "index", None), pd.DatetimeIndex | pd.PeriodIndex):
        found[str(index.name or "the index")] = pd.factorize(index, sort=True)[0]
    return found


def chronology(cells: pd.Series) -> Array:
    """(n,) numbers in the order of the dates. A row without one goes with the row before it."""
    if cells.dtype.kind != "M":
        numbers = pd.to_numeric(cells, errors="coerce")  # Python's own dates give none
        is_numeric = numbers.notna().any() and holds_numbers(cells)
        cells = numbers if is_numeric else _parsed(cells.astype(str))
    return np.asarray(pd.factorize(cells.ffill().bfill(), sort=True)[0])


def _parsed(texts: pd.Series) -> pd.Series:
    """Day and month are in the order that every date allows, or else that spans the least time."""
    fields = texts.str.extract(r"(?<![\d:])(\d\d?)[-/.](\d\d?)[-/.]\d").astype(float).max()
    orders = [first for first in (False, True) if fields.iloc[int(first)] <= MONTHS] or [False]
    with warnings.catch_warnings(action="ignore"):  # of a time zone's name, which changes no order
        readings = [
            pd.to_datetime(texts, errors="coerce", format="mixed", dayfirst=first, utc=True)
            for first in orders
        ]
    return min(readings, key=lambda dates: dates.max() - dates.min())
