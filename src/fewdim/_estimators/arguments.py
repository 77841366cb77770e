"""Check what `fit` is given besides X and y."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fewdim._fit.checked_rows import numbered_groups as numbered_groups
from fewdim._math.arrays import Array


def checked_weights(sample_weight: ArrayLike | None, n: int) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.ndim and weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), but has shape {weights.shape}.")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (weights < 0).any():
        raise ValueError("sample_weight contains a negative weight.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    # Only ratios matter. A power of two keeps them exact, and keeps the sum from overflowing.
    return np.broadcast_to(np.ldexp(weights, -np.frexp(weights.max())[1]), (n,))


def checked_splits(splits: Iterable[Any], n: int) -> Iterator[tuple[Array, Array]]:
    """Each split's training and held-out rows, which it may give by number or as a mask."""
    numbers = np.arange(n)
    for place, split in enumerate(splits):
        try:
            train, test = (numbers[side if hasattr(side, "shape") else [*side]] for side in split)
            if train.ndim != 1 or test.ndim != 1:
                raise ValueError("a side is not a list of rows")
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {place} in cv must be a pair, of training and held-out rows among the "
                f"{n:,} of X: {error}."
            ) from None
        yield train, test


def seed_from(random_state: int | np.random.RandomState | None) -> int:
    """A seed, without touching numpy's global state, as scikit-learn would for None."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise ValueError(
            "random_state must be None, a whole number from 0 to 2**32 - 1 or a RandomState, but "
            f"is {random_state!r}."
        ) from None
