"""The estimator for classes."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from fewdim._estimators.base import MultiIndexModel, fitted_model, whole_or_nothing, with_fitted
from fewdim._estimators.inputs import learned_encoder
from fewdim._estimators.learning import learn
from fewdim._estimators.memory import check_memory
from fewdim._estimators.parameters import Parameters
from fewdim._estimators.streamed import sampled_if_dask
from fewdim._fit.checked_rows import CheckedRows, EncodedRows
from fewdim._math.arrays import Array


class MultiIndexClassifier(ClassifierMixin, MultiIndexModel):  # type: ignore[misc]
    """Learn the few directions that tell classes apart, and their probabilities on those.

    It is `MultiIndexRegressor` with the cross-entropy as its loss, and stratified folds. Two
    classes have one logit, that of ``classes_[1]``; more have one each.
    """

    __doc__ = (__doc__ or "") + (Parameters.__doc__ or "").partition("\n")[2]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
    ) -> Self:
        """Find the directions and the classifier.

        Parameters
        ----------
        X : array, or pandas, polars or Dask frame, of shape (n, d)
            A large Dask frame or array is never gathered. The other arguments may be Dask's too.
        y : array of shape (n,)
            Labels of any kind, with at least two rows of each.
        sample_weight : array of shape (n,), optional
            A weight of 2 is the same as the row given twice.
        groups : array of shape (n,), optional
            Rows of one group are held out together.
        gradients : None
            A label has no gradient, so anything else is refused.
        """
        if gradients is not None:
            raise ValueError("A classifier takes no gradients, since labels have none.")
        if np.asarray(self.log_target).tolist() is not False:
            raise ValueError("log_target must be False for a classifier, since labels have none.")
        X, y, sample_weight, groups = sampled_if_dask(self, X, y, sample_weight, groups, gradients)
        check_memory(X, y, self.width, with_gradients=False)
        with whole_or_nothing(self):
            encoder, rows = learned_encoder(self, X, _plain_labels(y), sample_weight)
            labels = rows.y
            if isinstance(labels[0], str):  # counting text is quick, and sorting it is not
                self._check_memory(rows, len(pd.unique(labels[rows.weights > 0])))
            check_classification_targets(labels)
            classes, counts = np.unique(labels[rows.weights > 0], return_counts=True)
            names = classes.tolist()
            if len(names) < 2:
                raise ValueError(f"y has only one class, {names[0]!r}, and needs two.")
            if isinstance(self.cv, Integral) and counts.min() < 2:
                raise ValueError(
                    f"The class {names[counts.argmin()]!r} is too rare to split: it has 1 sample, "
                    "and needs one to train on and one to hold out. Drop it or merge it."
                )
            self._check_memory(rows, len(names))
            Y = (labels[:, None] == classes).astype(np.float64)
            given = EncodedRows.of(encoder, rows, Y[:, 1] if len(names) == 2 else Y, groups, None)
            with_fitted(self, learn(self, given, classes=classes))
        return self

    def _check_memory(self, rows: CheckedRows, n_classes: int) -> None:
        indicators = np.broadcast_to(0, (len(rows.y), n_classes))
        check_memory(rows.values, indicators, self.width, with_gradients=False)

    def link(self, Z: ArrayLike) -> Array:
        """The labels from indices Z (n, rank_): ``predict(X)`` is ``link(transform(X))``."""
        return fitted_model(self).link(Z)

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest label of each row."""
        return self.link(self._indices(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each of ``classes_``: shape (n, classes)."""
        return fitted_model(self).probabilities(self._indices(X))


def _plain_labels(y: Any) -> Any:
    """scikit-learn makes floats of pandas' nullable labels, and fails obscurely on their gaps."""
    if not isinstance(y, pd.Series) or isinstance(y.dtype, np.dtype):
        return y
    if y.hasnans:
        raise ValueError("Input y contains NaN. Leave out the rows that have no label.")
    return y.astype(y.to_numpy().dtype) if y.dtype.kind in "iub" else y
