"""The linear fit that a model's held-out score is shown beside."""

import warnings

import numpy as np

from fewdim._fit.folds import Fold
from fewdim._math.arrays import Array
from fewdim._solvers.losses import labels_of
from fewdim._solvers.ridge import enough_rows, fit_ridge


def linear_predictions(fold: Fold) -> Array:
    """Fit ridge or logistic regression to a fold's training rows, and predict its held-out rows."""
    dataset, loss, train = fold.train.dataset, fold.train.dataset.loss, enough_rows(fold.train)
    if not loss.is_classification:
        return loss.predict(fit_ridge(train).outputs(fold.test.X))
    # Importing these takes as long as a small fit, and a regression needs neither.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    X, Y, weights = dataset.inputs(train.rows), train.Y, train.normalized_weights * len(train)
    if (Y[0] == Y).all():
        return np.tile(Y[0], (len(fold.test), 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        logistic = LogisticRegression().fit(X, labels_of(Y), weights)
    p = np.zeros((len(fold.test), max(Y.shape[1], 2)))
    p[:, logistic.classes_] = logistic.predict_proba(fold.test.X)
    return loss.predict(p if Y.shape[1] > 1 else p[:, 1:] - p[:, :1])
