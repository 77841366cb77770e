"""The rows and the output that a picture of data shows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._data.encoding.column import Column
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import checked_targets, output_position
from fewdim._math.arrays import Array
from fewdim._math.factors import checked_integer

# Points that a scatter plot can show before they only hide each other.
SUBSAMPLE = 2000


def sampled(n: int, subsample: int | None) -> Array:
    """Up to `subsample` of n rows, at random but the same each time."""
    if subsample is None or n <= checked_integer(subsample, "subsample", 1):
        return np.arange(n)
    return np.random.default_rng(0).choice(n, subsample, replace=False)


def observed(model: Any, y: ArrayLike, n: int, output: int | str) -> tuple[Array, int, Column]:
    """One output's values among y, its place, and its column."""
    targets = fitted_model(model).encoder.targets
    Y = checked_targets(model, y, n)
    at = output_position(model, output)
    return Y.reshape(n, -1)[:, at], at, targets[at]
