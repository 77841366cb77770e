"""The two faces of a fitted model: on a table's own columns, and on the encoded ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from fewdim._columns.column import Column
from fewdim._columns.encoding import Encoding
from fewdim._estimators.base import DTYPES, MultiIndexModel
from fewdim._estimators.classifier import MultiIndexClassifier
from fewdim._estimators.regressor import MultiIndexRegressor
from fewdim._math.arrays import Array
from fewdim._tables.names import Names


class _OnTable(MultiIndexModel):
    """Takes the columns of the table that it was fitted on, until it is fitted again."""

    _encoding: Encoding | None = None

    def _learn(self, *arguments: Any, **keywords: Any) -> None:
        self._encoding = None
        super()._learn(*arguments, **keywords)

    def _indices(self, X: ArrayLike) -> Array:
        if self._encoding is None:
            return super()._indices(X)
        return self._fit.indices(self._encoding.encode_frame(X))


class TableClassifier(MultiIndexClassifier, _OnTable):
    """A `MultiIndexClassifier` from the command line, which takes its table's own columns."""


class TableRegressor(MultiIndexRegressor, _OnTable):
    """A `MultiIndexRegressor` from the command line, in its table's own columns and units."""

    def link(self, Z: ArrayLike) -> Array:
        return self._in_units(super().link(Z))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        lower, upper = super().predict_interval(X, coverage)
        return self._in_units(lower), self._in_units(upper)

    def predict_gradient(self, X: ArrayLike) -> Array:
        if self._encoding is None:
            return super().predict_gradient(X)
        encoded, bare = self._encoding.encode_frame(X), on_encoded(self)
        slopes = bare.predict_gradient(encoded)
        factors = self._encoding.slope_factors(encoded, bare.predict(encoded))
        return np.asarray(slopes * factors.reshape(slopes.shape))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        return float(super().score(X, targets_among(self, y), sample_weight))

    def _in_units(self, y: Array) -> Array:
        return y if self._encoding is None else self._encoding.decode_targets(y)


def on_table(model: Any, encoding: Encoding) -> TableRegressor | TableClassifier:
    """A fit on encoded columns, as a model that takes and answers in the table's own."""
    dressed = TableClassifier() if isinstance(model, MultiIndexClassifier) else TableRegressor()
    names = np.array(encoding.encoded_names, dtype=object)
    dressed.__dict__.update(vars(model), _encoding=encoding, feature_names_in_=names)
    return dressed


def on_encoded(model: Any) -> Any:
    """Any fitted model as one that takes encoded arrays, and answers on its fitted scale."""
    classes = isinstance(model, MultiIndexClassifier)
    bare = MultiIndexClassifier() if classes else MultiIndexRegressor()
    left_out = ("_encoding", "feature_names_in_")
    bare.__dict__.update(item for item in vars(model).items() if item[0] not in left_out)
    return bare


def encoded_table(model: Any, X: Any, y: Any) -> tuple[Array, Any, Array | float]:
    """Rows as the model takes them, for `on_encoded`, and the `slope_factors` at those rows."""
    if not isinstance(model, _OnTable) or model._encoding is None:
        return validate_data(model, X, reset=False, dtype=DTYPES), y, 1.0
    X = model._encoding.encode_frame(X)
    if isinstance(model, MultiIndexClassifier):
        return X, y, 1.0
    y = np.asarray(targets_among(model, y), dtype=np.float64)
    Y = Encoding(model._encoding.targets, (), False).encode_frame(y.reshape(len(y), -1))
    return X, Y.reshape(y.shape), model._encoding.slope_factors(X, Y)


def targets_among(model: Any, y: Any) -> Any:
    """A data frame's columns in the order of the model's targets, if both have names."""
    encoding = getattr(model, "_encoding", None)
    names = list(getattr(y, "columns", []))
    if encoding is None or encoding.numbered or len(names) < 2 or not isinstance(names[0], str):
        return y
    columns = Names(list(map(str, names)), "y")
    return np.column_stack([y[names[columns.find(target.name)]] for target in encoding.targets])


def encoding_of(model: Any) -> Encoding:
    """A model's encoding. For one fitted in Python, it leaves every column as it is."""
    if isinstance(model, _OnTable) and model._encoding is not None:
        return model._encoding
    named = hasattr(model, "feature_names_in_")
    inputs = model.feature_names_in_ if named else range(model.n_features_in_)
    outputs = len(model.output_scores_)
    targets = ["y"] if outputs == 1 else [f"y_{k + 1}" for k in range(outputs)]
    return Encoding(
        tuple(Column(str(name)) for name in inputs), tuple(map(Column, targets)), not named
    )
