"""Quadratic response surfaces, full and sparse, as networks.

A sum of products has no trend along any direction and may have full rank, so neither a network nor
a link finds it in few rows. But it is linear in the terms ``1, x_i, x_i x_j``.
"""

import numpy as np
from scipy.special import gammaln

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.layers import Layers, linear_layers, shallow_layers
from fewdim._solvers.problem import Sample
from fewdim._solvers.ridge import ridge_coefficients

# The terms times the rows are at most this many, which take 16 MB. Further rows are left out, down
# to the second number.
ENTRIES, FEWEST_ROWS = 2 * 10**6, 400
# Forward selection goes on to this share of the rows, as a true term may come after false ones. It
# ends sooner once the second number of steps in a row have each gained no more than noise would.
MOST_TERMS, PATIENCE = 0.6, 12
# What is left of a term, or of y, is round-off if it is under this share of its squared length.
ROUND_OFF = 1e-13
# With |z| at most 1, ``sum_k SQUARE_WEIGHTS[k] (sqrt(1 + (SQUARE_SCALES[k] z)^2) - 1)`` is z^2 to
# within 1e-4, since Richardson's weights cancel the terms in z^4 and z^6.
SQUARE_SCALES = 0.1 * np.arange(1, 4)
SQUARE_WEIGHTS = 2 * np.array([1.5, -0.6, 0.1]) / SQUARE_SCALES**2


def n_terms(d: int) -> int:
    return d * (d + 3) // 2


def fit_quadratic(sample: Sample, *, sparse: bool) -> Layers:
    """For one output: a few terms by least squares if `sparse`, or else all by ridge regression."""
    inputs = np.flatnonzero(sample.dataset.varies)
    sample = sample.subsample(max(ENTRIES // n_terms(len(inputs)), FEWEST_ROWS))
    X, weights = sample.X[:, inputs], sample.normalized_weights
    first, second = np.triu_indices(len(inputs))
    terms = np.c_[X, X[:, first] * X[:, second]]
    if sparse:
        root = np.sqrt(weights)[:, None]
        means, mean = weights @ terms, weights @ sample.Y
        slopes = _sparse_coefficients(root * (terms - means), (root * (sample.Y - mean))[:, 0])
        constant = mean - means @ slopes
    else:
        # The products together get the prior variance of the linear terms together.
        scales = np.r_[np.ones(len(inputs)), np.full(len(first), (len(inputs) / len(first)) ** 0.5)]
        slopes, constant = ridge_coefficients(terms * scales, sample.Y, weights * len(X))
        slopes = slopes[:, 0] * scales
    d = sample.dataset.n_inputs
    linear, A = np.zeros(d), np.zeros((d, d))
    linear[inputs], A[inputs[first], inputs[second]] = np.split(slopes, [len(inputs)])
    return _as_layers(constant, linear, (A + A.T) / 2, sample.X)


def _sparse_coefficients(terms: Array, y: Array) -> Array:
    """(p,) for centred terms (n, p): forward selection, and then backward elimination.

    Of the sets that elimination passes, it keeps that with the least extended Schwarz criterion,
    ``n log(squared residual) + k log n + 2 log C(p, k)`` for k terms (Chen and Chen, 2008).
    """
    (n, p), picked = terms.shape, _forward_selection(terms, y)
    coefficients, floor = np.zeros(p), ROUND_OFF * (y @ y) + np.finfo(float).tiny
    Q, R = np.linalg.qr(terms[:, picked])
    inverse = np.linalg.inv(R)
    c, C, left = inverse @ (Q.T @ y), inverse @ inverse.T, np.square(y - Q @ (Q.T @ y)).sum()
    kept, best, least = np.ones(len(picked), dtype=bool), picked[:0], n * np.log(y @ y + floor)
    for k in range(len(picked), 0, -1):
        choices = gammaln(p + 1) - gammaln(k + 1) - gammaln(p - k + 1)
        if (criterion := n * np.log(left + floor) + k * np.log(n) + 2 * choices) < least:
            best, least = picked[kept], criterion
        # Dropping term j raises the squared residual by c_j^2 / C_jj, where C = (T^T T)^-1.
        rises = np.divide(c * c, np.abs(C.diagonal()), out=np.full(len(c), np.inf), where=kept)
        j = rises.argmin()
        left, kept[j] = left + rises[j], False
        c, C = c - C[j] * (c[j] / C[j, j]), C - np.outer(C[j], C[j] / C[j, j])
    coefficients[best] = np.linalg.lstsq(terms[:, best], y)[0]
    return coefficients


def _forward_selection(terms: Array, y: Array) -> Array:
    """The terms in the order in which each lowers the squared residual most."""
    (n, p), lengths, total = terms.shape, np.square(terms).sum(axis=0), y @ y
    most = min(p, int(MOST_TERMS * n))
    Q, idle = np.empty((most, n)), 0
    picked: list[int] = []
    left, pulls, free = total, y @ terms, lengths.copy()
    while len(picked) < most and left > ROUND_OFF * total and idle < PATIENCE:
        new = free > ROUND_OFF**0.5 * lengths
        if not new.any():
            break
        gains = np.divide(pulls * pulls, free, out=np.full(p, -1.0), where=new)
        j, k = int(gains.argmax()), len(picked)
        idle = idle + 1 if gains[j] * (n - k) < 2 * np.log(p) * left else 0
        q = terms[:, j] - Q[:k] @ terms[:, j] @ Q[:k]
        Q[k] = q / np.linalg.norm(q)
        along, share = Q[k] @ terms, Q[k] @ y
        left, pulls, free = left - share**2, pulls - share * along, free - along**2
        picked.append(j)
    return np.array(picked, dtype=np.intp)


def _as_layers(constant: Array, linear: Array, A: Array, X: Array) -> Layers:
    """``constant + x . linear + x^T A x``, with the square of each eigenvector's index imitated."""
    values, vectors = np.linalg.eigh(A)
    real = np.abs(values) > ROUND_OFF**0.5 * np.abs(values).max()
    values, vectors = values[real], vectors[:, real] * np.asarray(A.any(axis=0))[:, None]
    reach = np.abs(X @ vectors).max(axis=0) + ROUND_OFF
    W = np.kron((vectors / reach).T, SQUARE_SCALES[:, None])
    # A unit is half of z plus half of the root, so each root brings a linear term and a constant.
    a = np.kron(values * reach**2, 2 * SQUARE_WEIGHTS)
    line = linear_layers((linear - a @ W / 2)[:, None], constant, softness=1.0)
    W, c, a = np.r_[W, line.U], constant[0] - a.sum() / 2, np.r_[a, line.a[:, 0]]
    return shallow_layers(Network(W, np.zeros(len(W)), a, c, softness=1.0))
