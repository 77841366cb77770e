"""A network of smooth units that equals a smooth function of a few indices.

A polynomial of degree p in r indices is a sum of polynomials along ``C(r + p - 1, p)`` directions,
and evenly spaced smooth kinks give each of those to many digits. So the units stand on such a grid,
and their output weights are fitted to the function at made-up points. Past the grid's reach the
network goes on in a straight line, where a polynomial would explode.
"""

from collections.abc import Callable

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.constants import TINY
from fewdim._solvers.layers import units

# The grid reaches this many times as far as the farthest row, and at least the second number of
# standard deviations.
REACH, LEAST_REACH = 1.5, 4.5
# A kink's width, in steps of the grid. The error falls exponentially with it, and the weights grow.
WIDTH = 3.0
# The made-up points for each unit. One at a distance of s standard deviations has the weight
# exp(-s^2 / TAILS), so that the tails are held too, but mostly the place where the rows are.
POINTS, TAILS = 4, 4.0
# The ridge, as a share of the units' squared size. It keeps the weights within single precision.
RIDGE = 1e-14
# Directions are picked from this many times as many random ones.
POOL = 20


def imitation(
    function: Callable[[Array], Array],
    Z: Array,
    directions: Array,
    kinks: int,
    rng: np.random.Generator,
) -> Network:
    """A network on the indices, with `kinks` units of softness 1 along each of the `directions`.

    `function` takes indices (r, n) to values (n,), and Z (r, n) holds those of the rows.
    """
    mean, root = Z.mean(axis=1, keepdims=True), _covariance_root(Z)
    along = directions / np.linalg.norm(directions @ root, axis=1, keepdims=True)
    reach = max(REACH * np.abs(along @ (Z - mean)).max(), LEAST_REACH)
    width = WIDTH * 2 * reach / (kinks - 1)
    W = along.repeat(kinks, axis=0) / width
    b = np.tile(np.linspace(-reach, reach, kinks), len(along)) / width - W @ mean[:, 0]

    distances = np.linspace(0, reach, POINTS * len(W))
    points = rng.normal(size=(len(Z), len(distances)))
    points = mean + root @ points * (distances / np.linalg.norm(points, axis=0))
    weights = np.exp(-(distances**2) / TAILS)
    weights /= weights.sum()
    H, values = units((W @ points).T + b, 1.0)[0], function(points)
    centre, level = weights @ H, weights @ values
    H = (H - centre) * np.sqrt(weights)[:, None]
    gram = H.T @ H
    gram += RIDGE * gram.trace() * np.eye(len(gram))
    a = np.linalg.solve(gram, (values - level) * np.sqrt(weights) @ H)
    return Network(W, b, a, level - centre @ a, softness=1.0)


def spread_out(count: int, Z: Array, rng: np.random.Generator) -> Array:
    """(count, r) directions, each as little correlated over Z (r, n) with the others as may be."""
    pool = rng.normal(size=(POOL * count, len(Z)))
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)
    nearest, picked = np.zeros(len(pool)), []
    for _ in range(count):
        picked.append(pool[nearest.argmin()])
        nearest = np.maximum(nearest, np.abs(pool @ picked[-1]))
    return np.asarray(np.array(picked) @ np.linalg.inv(_covariance_root(Z)))


def _covariance_root(Z: Array) -> Array:
    """R (r, r), such that ``R R^T`` is the covariance of the indices, made definite."""
    covariance = np.atleast_2d(np.cov(Z, bias=True))
    return np.linalg.cholesky(
        covariance + (RIDGE**0.5 * covariance.trace() + TINY) * np.eye(len(Z))
    )
