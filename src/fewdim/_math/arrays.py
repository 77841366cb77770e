"""The array type, input checks and row blocks that the other modules share."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

# Entries in one block of rows: half a megabyte of float64, which stays in the processor's cache.
BLOCK_ENTRIES = 2**16


def finite_array(values: ArrayLike, name: str, *ndims: int) -> Array:
    """`values` as float64, refused unless finite and with one of `ndims` dimensions."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim not in ndims:
        allowed = " or ".join(map(str, ndims))
        raise ValueError(f"{name} must have {allowed} dimensions, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def checked_integer(value: object, name: str, least: int) -> int:
    """`value` as an int, refused unless it is an integer from `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer from {least}, but is {value!r}.")
    return int(value)


def split(flat: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    """Views of one stretch of a vector after another, in these shapes."""
    parts, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        parts.append(flat[start:end].reshape(shape))
        start = end
    return parts


def row_blocks(n_rows: int, row_size: int) -> Iterator[slice]:
    """Slices that cover `n_rows` rows of `row_size` entries, a cache-sized block at a time."""
    step = max(BLOCK_ENTRIES // max(row_size, 1), 16)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def squared_distances(first: Array, second: Array) -> Array:
    """(..., n, m) between the rows of `first` (..., n, k) and `second` (..., m, k)."""
    if first.shape[-2] == 1:
        steps = second - first
        return np.asarray(np.vecdot(steps, steps)[..., None, :])
    # Measuring from the middle keeps the cancellation small.
    centre = second.sum(axis=-2, keepdims=True) / second.shape[-2]
    first, second = first - centre, second - centre
    squares = first @ (-2 * second.mT)
    squares += np.vecdot(first, first)[..., None]
    squares += np.vecdot(second, second)[..., None, :]
    return np.asarray(np.maximum(squares, 0, out=squares))
