"""The two faces of a fitted model: on a table's own columns, and on the encoded ones."""

import copy
from typing import Any, TypeVar

import numpy as np

from fewdim._columns.column import Column
from fewdim._columns.encoding import Encoding

Model = TypeVar("Model", bound=Any)


def attach(model: Any, encoding: Encoding) -> None:
    """Make a model that was fitted on encoded columns take and answer in the table's own."""
    model._encoding = encoding
    model.feature_names_in_ = np.array(encoding.encoded_names, dtype=object)


def on_encoded(model: Model) -> Model:
    """The same fit, taking encoded arrays and answering on the scale that it was fitted on."""
    bare = copy.copy(model)
    bare._encoding = None
    vars(bare).pop("feature_names_in_", None)
    return bare


def encoding_of(model: Any) -> Encoding:
    """A model's encoding. For one fitted in Python, it leaves every column as it is."""
    encoding: Encoding | None = model._encoding
    if encoding is not None:
        return encoding
    named = hasattr(model, "feature_names_in_")
    inputs = model.feature_names_in_ if named else range(model.n_features_in_)
    outputs = 1 if hasattr(model, "classes_") else model.network_.c.size
    targets = ["y"] if outputs == 1 else [f"y_{k + 1}" for k in range(outputs)]
    return Encoding(
        tuple(Column(str(name)) for name in inputs), tuple(map(Column, targets)), not named
    )
