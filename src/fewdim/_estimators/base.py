"""What the regressor and the classifier share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fewdim._data.encoding.frames import row_index
from fewdim._data.streaming.partitions import by_partition, is_dask
from fewdim._estimators.attributes import FittedAttributes
from fewdim._estimators.inputs import input_values
from fewdim._estimators.model_file import container
from fewdim._estimators.model_file.schema import to_document
from fewdim._estimators.parameters import Parameters
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._process_state import restored_filters

Model = TypeVar("Model", bound="MultiIndexModel")


class MultiIndexModel(FittedAttributes, Parameters):
    """The methods of both estimators."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing == "impute"
        return tags

    def _encoded(self, X: Any) -> Array:
        encoder = fitted_model(self).encoder
        values = input_values(self, encoder, X)
        return encoder.completed(values, row_index(X, len(values)))

    def _indices(self, X: Any) -> Array:
        numeric = self._numeric
        return by_partition(self._indices, X) if is_dask(X) else numeric.indices(self._encoded(X))

    def transform(self, X: ArrayLike) -> Array:
        """The indices ``(X - mean_) @ components_.T`` of the encoded rows: shape (n, rank_)."""
        return self._indices(X)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """A slope for each encoded column: shape (n, d), or (n, outputs, d).

        A regressor's have any logarithms undone. A classifier's are the slopes of ``network_``.
        """
        fitted, encoded = fitted_model(self), self._encoded(X)
        link, Z = fitted.numeric.link, fitted.numeric.indices(encoded)
        slopes = np.asarray(link.gradient(Z) @ fitted.numeric.components)
        if fitted.classes is None:
            by_output = slopes.reshape(len(Z), link.c.size, encoded.shape[1])
            by_output *= fitted.encoder.slope_factors(encoded, link.predict(Z))
        return slopes

    def extrapolates(self, X: ArrayLike) -> Array:
        """A boolean for each row: whether it is unlike the training rows.

        Such a row lies further from them, or further outside an input's range, than nearly all
        held-out rows did. Leaving a dependence among the inputs counts as far.
        """
        return fitted_model(self).extrapolates(self._encoded(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all, for `fewdim.load`."""
        container.write(Path(path), to_document(fitted_model(self), self.get_params(deep=False)))

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Array:
        """The names of `transform`'s columns: ``index_1``, ``index_2`` and so on."""
        encoder = fitted_model(self).encoder
        given = encoder.input_names if input_features is None else list(input_features)
        if given != encoder.input_names:
            if not encoder.numbered:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != len(encoder.inputs):
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({len(encoder.inputs)}), but has {len(given)}."
                )
        return np.array([f"index_{k + 1}" for k in range(self.rank_)], dtype=object)


def fitted_model(model: Any) -> FittedModel:
    """What an estimator has learned. This is how the layers above read it."""
    if not isinstance(model, MultiIndexModel):
        raise ValueError(f"model must be a fitted fewdim estimator, but is {model!r}.")
    return model._model


def with_fitted(model: Model, fitted: FittedModel) -> Model:
    """Give `model` this fit, and the attributes that scikit-learn expects beside it."""
    encoder = fitted.encoder
    model._fitted, model.n_features_in_ = fitted, len(encoder.inputs)
    if encoder.has_names:
        model.feature_names_in_ = np.array(encoder.input_names, dtype=object)
    if fitted.classes is not None:
        model.classes_ = fitted.classes
    return model


def of_table(
    model: Model, targets: Sequence[str], notes: Sequence[str] = (), numbered: bool = False
) -> Model:
    """A copy that belongs to a table: it knows its targets' names, and the notes on reading it."""
    fitted = fitted_model(model)
    pairs = zip(fitted.encoder.targets, targets, strict=True)
    encoder = replace(
        fitted.encoder,
        targets=tuple(replace(column, name=name, anonymous=False) for column, name in pairs),
        numbered=fitted.encoder.numbered or numbered,
    )
    return with_fitted(copy(model), replace(fitted, encoder=encoder, notes=(*fitted.notes, *notes)))


@contextmanager
def whole_or_nothing(model: MultiIndexModel) -> Iterator[None]:
    """If a fit fails or is interrupted, leave the model as it was. Leave the process so too."""
    before = dict(vars(model))
    try:
        with restored_filters:
            yield
    except BaseException:
        model.__dict__ = before
        raise
