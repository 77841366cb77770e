"""Points from which runs are chosen: ordinary ones, and ones pushed to the edges of the space."""

import numpy as np
from scipy.special import ndtr, ndtri

from fewdim._design.learning.fits import Fit
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# No input is pushed past this normal score. For a range, that is 0.1% of it from its end.
EDGE = 3.0
# The factors by which a point moves away from the subspace. The last takes it to a corner.
PUSHES = (1, 1.5, 2.5, 5, 20)
# The share of the variance that the error of a point may reach as it is moved out.
TRUSTED = 0.4
# The steps that restore a pushed point's indices, their damping, and the least share of its inputs
# that a step takes to be free to move.
STEPS, DAMPING, LEAST_FREE = 12, 0.7, 0.2
# The normal scores at which coordinates are tabulated, to carry them back to the cube.
SCORES = np.linspace(-6, 6, 193)


def reach(fit: Fit) -> float:
    """The greatest factor by which a point may be moved out.

    A factor p multiplies the squared error that wrong directions cause by p^2. Once that rivals the
    output's variance, the run misleads the next fit.
    """
    return float(max(np.sqrt(TRUSTED / max(fit.error, TRUSTED / PUSHES[-1] ** 2)), 1))


def widened(domain: Domain, U: Array, factor: Array | float) -> Array:
    """U with its ordered inputs' normal scores times `factor`, up to the edge. It needs repair."""
    scores = ndtri(U.clip(ndtr(SCORES[0]), ndtr(SCORES[-1])))
    edge = np.maximum(abs(scores), EDGE)
    return np.where(domain.unordered, U, ndtr(np.clip(scores * factor, -edge, edge)))


def pushed(fit: Fit, U: Array, rng: np.random.Generator) -> Array:
    """Points with about U's indices that lie further from the subspace. They need repair.

    With Q an orthonormal basis of the subspace, x becomes ``clip(p (x - Q Q^T x) + Q c)`` for a
    random push p, and c is found so that ``Q^T x`` stays as it was.
    """
    ordered, numeric = ~fit.domain.unordered, fit.numeric
    k = int(ordered.sum())
    if fit.rank >= k:
        return U

    def standardised(U: Array) -> Array:
        return np.asarray((fit.coordinates(U) - numeric.mean) / numeric.scale)[:, :k]

    table = standardised(np.tile(ndtr(SCORES)[:, None], len(ordered)))
    X, Q = standardised(U), np.linalg.qr(numeric.loadings[:, :k].T)[0]
    low, high = table[np.searchsorted(SCORES, [-EDGE, EDGE])]
    low, high, indices = np.minimum(low, X), np.maximum(high, X), X @ Q
    away, c = (
        rng.choice(PUSHES, (len(X), 1)).clip(max=reach(fit)) * (X - indices @ Q.T),
        indices.copy(),
    )
    for _ in range(STEPS):
        X = np.clip(away + c @ Q.T, low, high)
        free = ((low < X) & (high > X)).mean(axis=1, keepdims=True)
        c += DAMPING * (indices - X @ Q) / np.maximum(free, LEAST_FREE)
    U = U.copy()
    scores = [np.interp(x, column, SCORES) for x, column in zip(X.T, table.T, strict=True)]
    U[:, ordered] = ndtr(np.transpose(scores))
    return U
