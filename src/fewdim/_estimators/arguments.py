"""Check what `fit` is given besides X and y."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.frames import as_frame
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


def numbered_groups(groups: ArrayLike | None, n: int) -> Array | None:
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n,):
        raise ValueError(f"groups must have shape ({n},), but has shape {labels.shape}.")
    # NaN is not equal to itself, and pandas' NA is neither equal nor unequal.
    if any(label is None or str(label == label) != "True" for label in set(labels.tolist())):
        raise ValueError("groups contains a missing value.")
    return np.asarray(
        np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
    )


def checked_gradients(gradients: Any, y_shape: tuple[int, ...], encoder: Encoder) -> Array:
    """The gradients with shape (n, outputs, inputs). A data frame's columns are matched by name."""
    if hasattr(gradients, "columns") and encoder.has_names:
        own = {column.encoded_names[0]: column.name for column in encoder.inputs}
        frame = as_frame(gradients).rename(columns=own)
        if missing := [c.name for c in encoder.inputs if not c.levels and c.name not in frame]:
            raise ValueError(f"gradients lacks a column for each of the inputs {missing}.")
        gradients = frame.reindex(columns=encoder.input_names)
    G, d = np.asarray(gradients, dtype=np.float64), len(encoder.inputs)
    n, outputs = y_shape[0], int(np.prod(y_shape[1:]))
    if G.shape != (n, outputs, d) and (G.shape != (n, d) or outputs > 1):
        raise ValueError(
            f"gradients must have shape {(*y_shape, d)}, a row of dy/dx for each row of X, but has "
            f"shape {G.shape}."
        )
    if np.isinf(G).any():
        raise ValueError("gradients contains infinity. Mark a gradient that is missing with NaN.")
    if np.isnan(G).all():
        raise ValueError("gradients contains only NaN.")
    return G.reshape(n, outputs, d)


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
