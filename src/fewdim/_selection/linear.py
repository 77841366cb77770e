"""The linear fit that a model's held-out score is shown beside."""

import warnings

import numpy as np

from fewdim._math.arrays import Array
from fewdim._selection.folds import Fold
from fewdim._solvers.losses import labels_of

# Entries of X, in 80 MB, that are enough for a linear fit.
ENTRIES = 10**7
PENALTIES = np.logspace(-8, 5, 27)[:, None]
# Choosing the penalty takes an SVD. Past this many rows and inputs, LSQR uses a fixed one.
LARGEST_SVD = 1000


def linear_predictions(fold: Fold) -> Array:
    """Fit ridge or logistic regression to a fold's training rows, and predict its held-out rows."""
    dataset, loss = fold.train.dataset, fold.train.dataset.loss
    train = fold.train.subsample(max(ENTRIES // dataset.n_inputs, LARGEST_SVD))
    X, Y, weights = dataset.inputs(train.rows), train.Y, train.normalized_weights * len(train)
    if len(X) == 1 or (loss.is_classification and (Y[0] == Y).all()):
        return np.tile(Y[0], (len(fold.test), 1))
    if not loss.is_classification and min(X.shape) <= LARGEST_SVD:
        return ridge_predictions(X, Y, weights, fold.test.X)

    # Importing these takes about as long as a small fit.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if not loss.is_classification:
        ridge = Ridge(solver="lsqr").fit(X, Y, weights)
        return np.reshape(ridge.predict(fold.test.X), fold.test.Y.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        logistic = LogisticRegression().fit(X, labels_of(Y), weights)
    p = np.zeros((len(fold.test), max(Y.shape[1], 2)))
    p[:, logistic.classes_] = logistic.predict_proba(fold.test.X)
    return loss.predict(p if Y.shape[1] > 1 else p[:, 1:] - p[:, :1])


def ridge_predictions(X: Array, Y: Array, weights: Array, X_new: Array) -> Array:
    """Ridge regression with the penalty of least leave-one-out error, at the rows of `X_new`.

    It equals scikit-learn's `RidgeCV`, which would take a fifth of a quick fit's time. With
    ``X = P S R^T`` a penalty shrinks each component by ``S^2 / (S^2 + penalty)``, and a row's
    leave-one-out residual is its residual over one minus its leverage.
    """
    normalized_weights, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    x_mean, y_mean = normalized_weights @ X, normalized_weights @ Y
    P, S, Rt = np.linalg.svd(root * (X - x_mean), full_matrices=False)
    Y = root * (Y - y_mean)
    parts, shrinks = P.T @ Y, S**2 / (S**2 + PENALTIES)
    unexplained = np.maximum(1 - normalized_weights - shrinks @ (P * P).T, np.finfo(float).eps)
    errors = [
        np.square((Y - P @ (shrink[:, None] * parts)) / left[:, None]).sum()
        for shrink, left in zip(shrinks, unexplained, strict=True)
    ]
    gains = S / (S**2 + PENALTIES[np.argmin(errors)])
    return np.asarray((X_new - x_mean) @ (Rt.T @ (gains[:, None] * parts)) + y_mean)
