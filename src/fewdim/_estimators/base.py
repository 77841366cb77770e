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
from sklearn.utils.validation import check_is_fitted

from fewdim._data.encoding.frames import row_index
from fewdim._data.streaming.partitions import by_partition, is_dask
from fewdim._estimators.inputs import input_values
from fewdim._estimators.model_file import to_document, write
from fewdim._estimators.parameters import Parameters
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._memory import require_memory
from fewdim._model.finding import Finding
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel, shares
from fewdim._process_state import restored_filters

Model = TypeVar("Model", bound="MultiIndexModel")


class MultiIndexModel(Parameters):
    """The attributes and methods of both estimators. All read the one `FittedModel`."""

    _fitted: FittedModel

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _model(self) -> FittedModel:
        check_is_fitted(self)
        return self._fitted

    @property
    def _numeric(self) -> NumericModel:
        return self._model.numeric

    @property
    def encoded_names_(self) -> Array:
        """(d,): the names of the encoded columns, such as ``log(load)`` and ``alloy=tin``.

        They label ``components_``. The user's own columns are in ``feature_names_in_``.
        """
        return np.array(self._model.encoder.encoded_names, dtype=object)

    @property
    def logarithms_(self) -> list[str]:
        """The names of the targets, and then of the inputs, that were fitted as logarithms.

        ``components_``, ``network_`` and the held-out scores are on that scale.
        """
        return self._model.encoder.log_names

    @property
    def diagnostics_(self) -> list[Finding]:
        """What may mislead in the training rows. `fit` raises each once, as a `DataWarning`."""
        return list(self._model.diagnostics)

    @property
    def rank_(self) -> int:
        """The number of directions kept."""
        return len(self._numeric.loadings)

    @property
    def components_(self) -> Array:
        """(rank_, d): the directions, the most important first.

        They are in the units of ``encoded_names_``, and so in logarithms of any ``logarithms_``.
        """
        return self._numeric.components

    @property
    def loadings_(self) -> Array:
        """(rank_, d): ``components_ * scale_``, with orthonormal rows. Compare inputs by these."""
        return self._numeric.loadings

    @property
    def mean_(self) -> Array:
        """(d,): each input's mean."""
        return self._numeric.mean

    @property
    def scale_(self) -> Array:
        """(d,): what each input was divided by."""
        return self._numeric.scale

    @property
    def cv_score_(self) -> float:
        """The held-out R², or a classifier's held-out accuracy."""
        return float(self._numeric.rank_scores[self.rank_])

    @property
    def cv_predictions_(self) -> Array:
        """Each training row's held-out prediction, or NaN if it was never held out.

        They are shaped like `predict`'s, and a classifier's are objects. A model file lacks them.
        """
        fitted = self._model
        if (F := fitted.row_predictions) is None:
            raise AttributeError("A model file does not keep cv_predictions_. Refit to get them.")
        if fitted.sampled is not None:
            places, length = fitted.sampled
            require_memory(16 * length * F.shape[1], f"A prediction for each of {length:,} rows")
            F = np.full((length, F.shape[1]), np.nan)
            F[places] = fitted.row_predictions
        return fitted.decoded(F)

    @property
    def rank_scores_(self) -> Array:
        """The held-out score at each rank, from 0 through at least ``min(rank_ + 1, d)``."""
        return self._numeric.rank_scores

    @property
    def rank_scores_se_(self) -> Array:
        """The standard error of each of ``rank_scores_``."""
        return self._numeric.rank_scores_se

    @property
    def feature_importances_(self) -> Array:
        """(d,): each standardised input's share of the mean squared slope: its activity score."""
        return self._numeric.importances

    @property
    def output_scores_(self) -> Array:
        """(outputs,): each output's held-out R². A classifier has its accuracy alone."""
        return self._numeric.output_scores

    @property
    def output_importances_(self) -> Array:
        """(outputs, d): the activity scores of each output, or of each logit."""
        return shares(self._numeric.activity)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings of the best trained network, for each argument that may be "auto".

        A model may also hold formulas and random features, which fixing these would rule out.
        """
        return self._numeric.best_params

    @property
    def subspace_(self) -> ActiveSubspace:
        """The active subspace on standardised inputs, before the cut: its first 64 directions."""
        return self._numeric.subspace

    @property
    def network_(self) -> Network:
        """The model as one shallow network on the encoded columns. A classifier's gives logits."""
        link = self._numeric.link
        W = link.W @ self.components_
        return Network(W, link.b - W @ self.mean_, link.a, link.c, softness=link.softness)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing == "impute"
        return tags

    def _encoded(self, X: Any) -> Array:
        encoder = self._model.encoder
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
        fitted, encoded = self._model, self._encoded(X)
        link, Z = fitted.numeric.link, fitted.numeric.indices(encoded)
        slopes = np.asarray(link.gradient(Z) @ fitted.numeric.components)
        if fitted.classes is None:
            by_output = slopes.reshape(len(Z), link.c.size, encoded.shape[1])
            by_output *= fitted.encoder.slope_factors(encoded, link.predict(Z))
        return slopes

    def extrapolates(self, X: ArrayLike) -> Array:
        """A boolean for each row: whether it is unlike the training rows.

        Such a row lies further from them, or further outside an input's range, than nearly all
        held-out rows did. Leaving a dependence among the inputs counts as far. So does a value
        under half the least training value, such as zero, if the fit chose that input's logarithm.
        """
        return self._model.extrapolates(self._encoded(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all, for `fewdim.load`."""
        write(Path(path), to_document(self._model, self.get_params(deep=False)))

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Array:
        """The names of `transform`'s columns: ``index_1``, ``index_2`` and so on."""
        encoder = self._model.encoder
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
        targets=tuple(replace(column, name=name) for column, name in pairs),
        by_name=True,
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
