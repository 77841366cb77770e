"""What a fit is checked against: its given gradients, and a linear fit on the same folds."""

import warnings

import numpy as np

from fewdim._fit.validation import Candidate, OutOfFold
from fewdim._math.arrays import Array
from fewdim._solvers.losses import labels_of
from fewdim._solvers.problem import Fold
from fewdim._solvers.ridge import enough_rows, fit_ridge

# A fit to the values alone must reach this R² before it can judge the gradients.
MIN_SCORE = 0.2
# A perfect fit may differ from right gradients by this factor, since adjoints are inexact.
# A poorer fit has flatter slopes, and the factor is divided by its R².
TOLERANCE = 1.6
# The rows that the gradients are compared on.
ROWS = 200


def gradient_disagreements(candidates: list[Candidate], out_of_fold: OutOfFold) -> dict[int, float]:
    """The outputs whose gradients G plainly disagree, each with G's size relative to the values'.

    With A the gradients of the best fit to the values alone, that is ``<A, G> / <A, A>``. The inner
    product is that of the inputs' covariance, as the values say nothing where inputs do not vary.
    """
    plain = [c for c in candidates if c.stage.kind == "trained" and not c.hyper.gradient_weight]
    best = min(plain, key=lambda c: c.loss)
    sample = out_of_fold.folds[0].train
    assert sample.dataset.G is not None
    X = sample.subsample(ROWS).X
    ratios = {}
    for output, score in enumerate(out_of_fold.output_scores(best.F)):
        rows = sample.rows[np.isfinite(sample.dataset.G[sample.rows, output]).any(axis=1)][:ROWS]
        if score < MIN_SCORE or not len(rows):
            continue
        G = sample.dataset.G[rows, output]
        A = best.layers[0].network().gradient(sample.dataset.inputs(rows))[:, output]
        A, G = np.where(np.isfinite(G), A, 0) @ X.T, np.nan_to_num(G) @ X.T
        if A.any():
            ratio = float(np.vdot(A, G) / np.vdot(A, A))
            if not score / TOLERANCE <= ratio <= TOLERANCE / score:
                ratios[output] = ratio
    return ratios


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
