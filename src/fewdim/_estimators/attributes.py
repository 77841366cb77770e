"""What a fitted estimator shows of its fit."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fewdim._estimators.memory import require_memory
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.finding import Finding
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel, shares


class FittedAttributes:
    """The attributes that end in an underscore. Each is read from the one `FittedModel`."""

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
    def diagnostics_(self) -> list[Finding]:
        """What may mislead in the training rows. `fit` raises each once, as a `DataWarning`."""
        return list(self._model.diagnostics)

    @property
    def rank_(self) -> int:
        """The number of directions kept."""
        return len(self._numeric.loadings)

    @property
    def components_(self) -> Array:
        """(rank_, d): the directions in the encoded columns' units, the most important first."""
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
        """The settings of the best network in the model, for each argument that may be "auto"."""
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
