"""A linear fit, as a network."""

import numpy as np
from scipy.sparse.linalg import lsqr

from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, linear_layers
from fewdim._solvers.problem import Sample

# Entries of X, in 80 MB, that are enough for a linear fit.
ENTRIES = 10**7
# From round-off, to a penalty that leaves nothing of standardised inputs.
PENALTIES = np.logspace(-8, 5, 27)[:, None]
# Choosing the penalty takes an SVD, which is slow past this many rows and inputs. LSQR then takes
# a penalty of 1, and stops at a relative error far under that of the slopes themselves.
LARGEST_SVD, LSQR_TOLERANCE = 1000, 1e-4


def enough_rows(sample: Sample) -> Sample:
    return sample.subsample(max(ENTRIES // sample.dataset.n_inputs, LARGEST_SVD))


def fit_ridge(sample: Sample) -> Layers:
    """Ridge regression on a sample."""
    part = enough_rows(sample)
    X, weights = part.dataset.inputs(part.rows), part.normalized_weights * len(part)
    if min(X.shape) <= LARGEST_SVD:
        return linear_layers(*ridge_coefficients(X, part.Y, weights))
    root, x_mean, y_mean = np.sqrt(weights)[:, None], weights @ X / len(X), part.best_constant()
    X, Y = root * (X - x_mean), root * (part.Y - y_mean)
    slopes = np.column_stack([lsqr(X, y, damp=1, atol=LSQR_TOLERANCE)[0] for y in Y.T])
    return linear_layers(slopes, y_mean - x_mean @ slopes)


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
