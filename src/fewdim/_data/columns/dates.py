"""Columns of dates. They are no inputs, but they say in which order the rows were observed."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.kinds import holds_dates
from fewdim._data.encoding.frames import as_frame, column_names
from fewdim._data.encoding.learning import are_few
from fewdim._math.arrays import Array
from fewdim._text.cells import holds_numbers

MONTHS = 12


def date_columns(X: Any) -> list[str]:
    """The names of a frame's dates: typed as such, or spelled out and too many for a category."""
    if (names := column_names(X)) is None:
        return []
    frame = as_frame(X)
    return [
        names[at]
        for at, dtype in enumerate(frame.dtypes)
        if dtype.kind == "M" or (dtype.kind in "OU" and _spells_dates(frame.iloc[:, at]))
    ]


def _spells_dates(cells: pd.Series) -> bool:
    texts = cells.dropna().astype(str)
    return holds_dates(distinct := list(texts.unique())) and not are_few(len(distinct), len(texts))


def chronology(cells: pd.Series) -> Array:
    """(n,) numbers in the order of the dates. A row without one goes with the row before it."""
    if cells.dtype.kind != "M":
        is_numeric = holds_numbers(cells)
        cells = pd.to_numeric(cells, errors="coerce") if is_numeric else _parsed(cells.astype(str))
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
