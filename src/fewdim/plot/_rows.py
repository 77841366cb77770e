"""The rows and the output that a picture of data shows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._columns.column import Column
from fewdim._columns.models import encoding_of
from fewdim._math.arrays import Array, finite_array
from fewdim._math.factors import checked_integer
from fewdim._tables.wording import named
from fewdim._tools.outputs import class_names, output_position

# Points that a scatter plot can show before they only hide each other.
SUBSAMPLE = 2000


def sampled(n: int, subsample: int | None) -> Array:
    """Up to `subsample` of n rows, at random but the same each time."""
    if subsample is None or n <= checked_integer(subsample, "subsample", 1):
        return np.arange(n)
    return np.random.default_rng(0).choice(n, subsample, replace=False)


def observed(model: Any, y: ArrayLike, n: int, output: int | str) -> tuple[Array, int, Column]:
    """One output's values among y, its place, and its column."""
    targets = encoding_of(model).targets
    Y = finite_array(y, "y", 1, 2)
    if Y.shape[0] != n or Y.size != n * len(targets):
        raise ValueError(
            f"y must have X's {n} rows and the model's {len(targets)} outputs, but has shape "
            f"{Y.shape}."
        )
    at = output_position(model, output)
    return Y.reshape(n, -1)[:, at], at, targets[at]


def class_numbers(model: Any, y: ArrayLike, n: int) -> Array:
    """Each label's place in ``classes_``."""
    labels = np.asarray(y, dtype=object).reshape(-1)
    if len(labels) != n:
        raise ValueError(f"y must have a label for each of X's {n} rows, but has {len(labels)}.")
    places = {label: at for at, label in enumerate(model.classes_.tolist())}
    try:
        return np.array([places[label] for label in labels], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"y has the label {error}, but the model knows only {named(class_names(model))}."
        ) from None
