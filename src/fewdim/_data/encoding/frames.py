"""Any table that a user passes, as a pandas frame whose index says what to call each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array
from fewdim._text.wording import named, where


def column_names(X: Any) -> list[str] | None:
    """The names of a frame's columns, or a series' own. As in scikit-learn, only strings count."""
    if hasattr(X, "to_frame") and not hasattr(type(X), "columns"):
        return [X.name] if X.name and isinstance(X.name, str) else None
    names = list(getattr(X, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None


def as_frame(X: Any) -> pd.DataFrame:
    """A pandas or polars frame, or a 2-D array, with its values and their types as they are.

    Messages call a row by its label if the index has a name, such as "line" or "run", and
    otherwise by its position.
    """
    if hasattr(X, "to_delayed"):  # Dask's
        X = X.compute()
    if isinstance(X, pd.DataFrame):
        frame = _without_arrow_text(X)
    elif hasattr(X, "get_columns"):
        frame = pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    else:
        array = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
        if array.ndim != 2:
            raise ValueError(f"X must be a data frame or a 2-D array, but has shape {array.shape}.")
        frame = pd.DataFrame(array, copy=False)
    if isinstance(frame.index.name, str):
        return frame
    frame = frame.copy(deep=False)
    frame.index = row_index(frame, len(frame))
    return frame


def refuse_times(frame: pd.DataFrame) -> None:
    """numpy converts a frame of nothing but times, and fails obscurely on a mixture."""
    times = [str(name) for name, dtype in frame.dtypes.items() if dtype.kind in "Mm"]
    if 0 < len(times) < frame.shape[1]:
        raise TypeError(
            f"X has dates or durations in {named(times)}. Convert them to numbers, such as days, "
            "or leave them out."
        )


def row_index(X: Any, n: int) -> pd.Index:
    """What messages call each of the n rows of X."""
    index = getattr(X, "index", None)
    named = isinstance(index, pd.Index) and isinstance(index.name, str)
    return index if named else pd.RangeIndex(n, name="row")


def rows_text(index: pd.Index, rows: Array | Sequence[int]) -> str:
    """Such as "lines 3, 8 and 9", for rows given by position or as a mask."""
    return where(index[rows], index.name)


def _without_arrow_text(frame: pd.DataFrame) -> pd.DataFrame:
    """With Python's objects in place of those Arrow types that are neither numbers nor times."""
    for at, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "fiubMm":
            cells = frame.iloc[:, at].to_numpy(dtype=object, na_value=None)
            is_category = hasattr(dtype.pyarrow_dtype, "index_type")  # Arrow's dictionary
            frame = frame.copy(deep=False)
            frame.isetitem(at, pd.Categorical(cells) if is_category else cells)
    return frame


def _from_polars(column: Any) -> pd.Series:
    """By way of numpy, because polars' own conversion needs pyarrow."""
    values, kind = column.to_numpy(), type(column.dtype).__name__
    if kind in ("Categorical", "Enum"):
        levels = column.dtype.categories.to_list() if kind == "Enum" else None
        return pd.Series(pd.Categorical(values, levels))
    return pd.Series(values)
