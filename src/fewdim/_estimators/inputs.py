"""From what `fit` and `predict` are given to the arrays that the numeric model takes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from fewdim._data.columns.dates import date_columns, orders
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.frames import as_frame, column_names, refuse_times, row_index
from fewdim._data.encoding.learning import (
    FROM_DTYPE,
    input_columns,
    positions,
    target_columns,
    with_imputer,
    without_auto,
)
from fewdim._data.streaming.partitions import gathered
from fewdim._data.streaming.streamed import Streamed
from fewdim._estimators.memory import check_memory
from fewdim._fit.checked_rows import CheckedRows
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


# Single precision is taken as it is, so that a large table is not copied. The encoder, and not
# scikit-learn, decides what becomes of a NaN.
AS_NUMBERS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def learned_encoder(
    estimator: Any, X: Any, y: Any, sample_weight: Any, **y_checks: bool
) -> tuple[Encoder, CheckedRows]:
    """The encoder that the arguments ask for, learned on these rows, and the rows as numbers."""
    arguments = estimator.get_params()
    if not isinstance(arguments["missing"], str) or arguments["missing"] not in ("error", "impute"):
        raise ValueError(f'missing must be "error" or "impute", but is {arguments["missing"]!r}.')
    X, streamed = (X.sample, X) if isinstance(X, Streamed) else (X, None)
    categorical = arguments["categorical_features"]
    auto_inputs, log = without_auto(arguments["log_features"], column_names(X))
    auto_targets, log_target = without_auto(arguments["log_target"], column_names(y))
    X, dates, (categorical, log) = without_dates(X, categorical, log)
    numbered, values, inputs = column_names(X) is None, X, None
    chosen = log is not None or not (isinstance(categorical, str) and categorical == FROM_DTYPE)
    if hasattr(X, "columns") or (chosen and not issparse(X)):
        frame = as_frame(X)
        inputs = input_columns(frame, categorical, log, typed=hasattr(X, "columns"))
        encoder = Encoder(inputs, numbered=numbered)
        if not encoder.is_identity or any(dtype.kind == "O" for dtype in frame.dtypes):
            shape = len(frame), len(encoder.value_names)
            check_memory(np.broadcast_to(0, shape), y, arguments["width"], with_gradients=False)
            values = encoder.values(encoder.select(X))
        else:
            refuse_times(frame)

    values, checked_y = validate_data(estimator, values, y, **AS_NUMBERS, **y_checks)
    weights, index = checked_weights(sample_weight, len(values)), row_index(X, len(values))
    names = column_names(y)
    rows = CheckedRows(
        values, checked_y, weights, index, names, X, auto_inputs, auto_targets, streamed, dates
    )
    outputs = checked_y.size // len(values)
    encoder = Encoder(
        inputs or tuple(Column(str(at)) for at in range(values.shape[1])),
        target_columns(column_names(y), outputs, log_target),
        numbered,
    )
    if arguments["missing"] == "impute":
        encoder = with_imputer(encoder, values, rows.weights)
    return encoder, rows


def without_dates(X: Any, categorical: Any, log: Any) -> tuple[Any, dict[str, Array], list[Any]]:
    """X's inputs, the order of its dates, and the two arguments as they apply to those inputs.

    Dates are no inputs unless they are named as categories, or X has nothing else.
    """
    names, chosen = column_names(X), [categorical, log]
    if names is None or not (found := date_columns(X)):
        return X, orders(X, []), chosen
    for at, argument in enumerate(("categorical_features", "log_features")):
        if chosen[at] is not None and not isinstance(chosen[at], str):
            chosen[at] = [names[j] for j in positions(chosen[at], argument, "X", names, len(names))]
            found = [name for name in found if name not in chosen[at]]
    if len(found) == len(names):
        return X, orders(X, []), chosen
    return as_frame(X).drop(columns=found), orders(X, found), chosen


def input_values(estimator: Any, encoder: Encoder, X: Any) -> Array:
    """New rows as numbers, with NaN in the missing cells.

    Inputs are found by name if the model and X both have names, and else by position. A model that
    knows only what scikit-learn's estimators do, plain numbers fitted in Python, also keeps their
    stricter rule: the same columns in the same order.
    """
    if encoder.is_identity and not encoder.by_name:
        (X,) = gathered(X)
        if not encoder.numbered and (dates := date_columns(X, encoder.input_names)):
            X = as_frame(X).drop(columns=dates)
        return np.asarray(validate_data(estimator, X, reset=False, **AS_NUMBERS))
    return encoder.values(encoder.select(X))
