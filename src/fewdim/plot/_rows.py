"""The rows and the output that a picture of data shows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._columns.column import Column
from fewdim._columns.models import encoding_of, targets_among
from fewdim._math.arrays import Array, finite_array
from fewdim._math.factors import checked_integer
from fewdim._tools.outputs import output_position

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
    Y = finite_array(targets_among(model, y), "y", 1, 2)
    if Y.shape[0] != n or Y.size != n * len(targets):
        raise ValueError(
            f"y must have X's {n} rows and the model's {len(targets)} outputs, but has shape "
            f"{Y.shape}."
        )
    at = output_position(model, output)
    return Y.reshape(n, -1)[:, at], at, targets[at]
