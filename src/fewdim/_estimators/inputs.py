"""From what `fit` and `predict` are given to the arrays that the numeric model takes."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.frames import as_frame, column_names, refuse_times, row_index
from fewdim._data.encoding.learning import (
    FROM_DTYPE,
    input_columns,
    target_columns,
    with_imputer,
    without_auto,
)
from fewdim._data.streaming.partitions import gathered
from fewdim._estimators.arguments import checked_weights
from fewdim._estimators.memory import check_memory
from fewdim._estimators.streamed import Streamed
from fewdim._fit.checked_rows import CheckedRows as CheckedRows
from fewdim._math.arrays import Array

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
    name = getattr(y, "name", None)
    names = [name] if name and isinstance(name, str) else column_names(y)
    rows = CheckedRows(
        values, checked_y, weights, index, names, X, auto_inputs, auto_targets, streamed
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


def input_values(estimator: Any, encoder: Encoder, X: Any) -> Array:
    """New rows as numbers, with NaN in the missing cells.

    Inputs are found by name if the model and X both have names, and else by position. A model that
    knows only what scikit-learn's estimators do, plain numbers and no name for y, also keeps their
    stricter rule: the same columns in the same order.
    """
    if encoder.is_identity and not encoder.names_targets:
        return np.asarray(validate_data(estimator, *gathered(X), reset=False, **AS_NUMBERS))
    return encoder.values(encoder.select(X))
