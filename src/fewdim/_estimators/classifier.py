"""The estimator for classes."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fewdim._estimators.arguments import checked_weights
from fewdim._estimators.base import DTYPES, MultiIndexModel, whole_or_nothing
from fewdim._estimators.memory import check_memory
from fewdim._math.arrays import Array
from fewdim._solvers.losses import Deviance, class_of


class MultiIndexClassifier(ClassifierMixin, MultiIndexModel):  # type: ignore[misc]
    """Learn the few directions that tell classes apart, and their probabilities on those.

    It is `MultiIndexRegressor` with the cross-entropy as its loss, and stratified folds. Two
    classes have one logit, that of ``classes_[1]``; more have one each.
    """

    __doc__ = (__doc__ or "") + (MultiIndexModel.__doc__ or "").partition("\n")[2]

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
        X : array or data frame of shape (n, d)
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
        check_memory(X, y, self.width, with_gradients=False)
        with whole_or_nothing(self):
            X, labels = validate_data(self, X, y, dtype=DTYPES)
            check_classification_targets(labels)
            weights = checked_weights(sample_weight, len(X))
            self.classes_, counts = np.unique(labels[weights > 0], return_counts=True)
            names = self.classes_.tolist()
            if len(names) < 2:
                raise ValueError(f"y has only one class, {names[0]!r}, and needs two.")
            if isinstance(self.cv, Integral) and counts.min() < 2:
                raise ValueError(
                    f"The class {names[counts.argmin()]!r} is too rare to split: it has 1 sample, "
                    "and needs one to train on and one to hold out. Drop it or merge it."
                )
            check_memory(X, np.broadcast_to(0, (len(X), len(names))), self.width, False)
            Y = (labels[:, None] == self.classes_).astype(np.float64)
            self._learn(
                X, labels, Y[:, 1] if len(names) == 2 else Y, Deviance(), weights, groups, None
            )
        return self

    def link(self, Z: ArrayLike) -> Array:
        """The labels from indices Z (n, rank_): ``predict(X)`` is ``link(transform(X))``."""
        logits = self._logits(Z)
        return np.asarray(self.classes_[class_of(logits)])

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest label of each row."""
        return self.link(self._indices(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each of ``classes_``: shape (n, classes)."""
        p = Deviance().probabilities(self._logits(self._indices(X)))
        return np.asarray(np.c_[1 - p, p] if p.shape[1] == 1 else p)

    def _logits(self, Z: ArrayLike) -> Array:
        link = self._fitted.link
        return link.predict(Z).reshape(-1, link.c.size)
