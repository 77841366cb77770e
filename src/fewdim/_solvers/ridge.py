"""A linear fit, as a network."""

import numpy as np
from scipy.sparse.linalg import lsqr

from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, linear_layers
from fewdim._solvers.losses import Loss
from fewdim._solvers.problem import Sample

# Entries of X, in 80 MB, that are enough for a linear fit.
ENTRIES = 10**7
# From round-off, to a penalty that leaves nothing of standardised inputs.
PENALTIES = np.logspace(-8, 5, 27)[:, None]
# Choosing the penalty takes an SVD, which is slow past this many rows and inputs. LSQR then takes
# a penalty of 1, and stops at a relative error far under that of the slopes themselves.
LARGEST_SVD, LSQR_TOLERANCE = 1000, 1e-4
# Reweighting ends after this many steps, or once one moves no output by more than the tolerance.
# A step moves the outputs by at most the last number, in root mean square, lest it overshoot.
NEWTON_STEPS, NEWTON_TOLERANCE, LONGEST_STEP = 12, 1e-3, 1.0


def enough_rows(sample: Sample) -> Sample:
    return sample.subsample(max(ENTRIES // sample.dataset.n_inputs, LARGEST_SVD))


def fit_ridge(sample: Sample) -> Layers:
    """Ridge regression on a sample, under its own loss."""
    part = enough_rows(sample)
    X, weights = part.dataset.inputs(part.rows), part.normalized_weights * len(part)
    if part.dataset.loss.is_least_squares:
        return linear_layers(*_least_squares(X, part.Y, weights))
    return linear_layers(*_reweighted(X, part.Y, weights, part.dataset.loss))


def _least_squares(X: Array, Y: Array, weights: Array) -> tuple[Array, Array]:
    if min(X.shape) <= LARGEST_SVD:
        return ridge_coefficients(X, Y, weights)
    root, x_mean, y_mean = np.sqrt(weights)[:, None], *(weights @ A / weights.sum() for A in (X, Y))
    X, Y = root * (X - x_mean), root * (Y - y_mean)
    slopes = np.column_stack([lsqr(X, y, damp=1, atol=LSQR_TOLERANCE)[0] for y in Y.T])
    return slopes, y_mean - x_mean @ slopes


def _reweighted(X: Array, Y: Array, weights: Array, loss: Loss) -> tuple[Array, Array]:
    """A generalised linear model, by Newton's method.

    Each step regresses ``F + residual / curvature`` on X, with the curvatures as weights.
    """
    slopes = np.zeros((X.shape[1], Y.shape[1]))
    intercepts = loss.best_constant(Y, weights / len(X))
    for _ in range(NEWTON_STEPS):
        F = X @ slopes + intercepts
        curvature = loss.curvature(F, Y)
        columns = zip((F + loss.residual(F, Y) / curvature).T, curvature.T, strict=True)
        fits = [_least_squares(X, z[:, None], weights * h) for z, h in columns]
        new_slopes, new_intercepts = map(np.hstack, zip(*fits, strict=True))
        lengths = np.sqrt(weights @ np.square(X @ new_slopes + new_intercepts - F) / len(X))
        share = LONGEST_STEP / np.maximum(lengths, LONGEST_STEP)
        slopes = slopes + share * (new_slopes - slopes)
        intercepts = intercepts + share * (new_intercepts - intercepts)
        if lengths.max() < NEWTON_TOLERANCE:
            break
    return slopes, intercepts


def ridge_coefficients(X: Array, Y: Array, weights: Array) -> tuple[Array, Array]:
    """The slopes (d, outputs) and intercepts, at the penalty of least leave-one-out error.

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
    slopes = Rt.T @ (gains[:, None] * parts)
    return slopes, y_mean - x_mean @ slopes
