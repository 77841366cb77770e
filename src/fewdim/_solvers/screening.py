"""A first guess at the inputs that matter, to start the gates from.

A target such as ``x_1 cos(x_2)`` has no trend along any direction, so from a blind start a network
fits noise before it finds the pair. A test of each input and each pair finds them at once.
"""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers.problem import Sample

# Each input is tested through this many polynomials of its rank, which no outlier can sway.
DEGREE = 3
# Pairs are tested among this many inputs at most, so that nothing grows with d squared.
PAIRED_INPUTS = 128
# A term strong enough to matter here shows in this many rows; fewer do where inputs are many.
MIN_ROWS, MAX_ROWS, ENTRIES = 500, 2000, 10**6
# Forward selection can find about this many inputs from a few hundred rows.
FORWARD_STEPS = 16
# A standardised term that varies less than this is constant but for round-off.
LEAST_NORM = 1e-3


def screening_scores(sample: Sample) -> Array:
    """For each input, the largest squared t-statistic of a term that holds it: shape (d,).

    The terms are ``p(x_j)`` and ``p(x_j) q(x_k)``, for Legendre polynomials p and q. Under pure
    noise each statistic is about chi-squared with one degree of freedom.
    """
    sample = sample.subsample(int(np.clip(ENTRIES // sample.dataset.n_inputs, MIN_ROWS, MAX_ROWS)))
    w, (n, d) = sample.normalized_weights, sample.X.shape
    ordered = np.sort(sample.X, axis=0)
    ranks = np.column_stack([
        np.searchsorted(column, x, "left") + np.searchsorted(column, x, "right")
        for column, x in zip(ordered.T, sample.X.T, strict=True)
    ])  # fmt: skip
    terms = np.polynomial.legendre.legvander(ranks / n - 1, DEGREE)[:, :, 1:].reshape(n, -1)
    terms = terms - w @ terms
    residuals = (w[:, None] * (sample.Y - w @ sample.Y)).T

    single = np.max([_t_squared(r @ terms, r**2 @ terms**2) for r in residuals], axis=0)
    best = single.reshape(d, DEGREE).max(axis=1)
    paired = np.argsort(-best, kind="stable")[:PAIRED_INPUTS]
    terms = terms.reshape(n, d, DEGREE)[:, paired].reshape(n, -1)
    for r in residuals:
        pairs = _t_squared((terms.T * r) @ terms, (terms.T * r) ** 2 @ terms**2)
        best[paired] = np.maximum(best[paired], pairs.reshape(len(paired), -1).max(axis=1))
    return np.asarray(best * sample.dataset.varies)


def promising_inputs(sample: Sample, count: int) -> Array:
    """The `count` inputs of a wide table that are likeliest to matter.

    The terms are each input and its square. Some inputs are picked by forward selection, which
    finds a weak one once the strong ones are accounted for. The others have the best single terms.
    """
    w, d = sample.normalized_weights, sample.dataset.n_inputs
    X, root = sample.dataset.inputs(sample.rows), np.sqrt(w)[:, None]
    terms = np.hstack([X, X * X], dtype=np.float32)
    terms -= w.astype(np.float32) @ terms
    terms *= root
    terms /= np.maximum(np.linalg.norm(terms, axis=0), LEAST_NORM)
    residual, picked = root * (sample.Y - w @ sample.Y), []
    scores = first = np.square(residual.T.astype(np.float32) @ terms).sum(axis=0)
    for _ in range(min(FORWARD_STEPS, len(sample) // 2)):
        picked.append(int(scores.argmax()))
        left = residual - terms[:, picked] @ np.linalg.lstsq(terms[:, picked], residual)[0]
        scores = np.square(left.T.astype(np.float32) @ terms).sum(axis=0)
    first[picked[::-1]] = first.max() + np.arange(1, len(picked) + 1)  # in the order of picking
    return np.argsort(-first.reshape(2, d).max(axis=0), kind="stable")[:count]


def _t_squared(total: Array, squares: Array) -> Array:
    return np.asarray(total**2 / np.maximum(squares, np.finfo(float).tiny))
