"""Sets of points that fill the unit cube, or stand for a larger set."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc

from fewdim._math.arrays import Array

# Points whose coordinates agree to this many decimals are one design.
DECIMALS = 12
# The cube's faces have no normal score, so a point is taken to be at least this far inside.
EDGE = 1e-12


def normal_scores(U: Array) -> Array:
    """The standard normal quantiles of points in the cube."""
    return np.asarray(ndtri(U.clip(EDGE, 1 - EDGE)))


def sobol(n: int, dimension: int, rng: np.random.Generator) -> Array:
    """The first n points of a scrambled Sobol' sequence."""
    engine = qmc.Sobol(dimension, seed=int(rng.integers(2**63)))
    return np.asarray(engine.random_base2(math.ceil(math.log2(n)))[:n])


def latin_hypercube(n: int, dimension: int, rng: np.random.Generator) -> Array:
    """One point in each n-th of every axis, paired as in a Sobol' sequence, which spreads them."""
    ranks = sobol(n, dimension, rng).argsort(axis=0).argsort(axis=0)
    return np.asarray((ranks + rng.random((n, dimension))) / n)


def distinct(U: Array) -> Array:
    """The rows in their order, without repeats."""
    return np.asarray(U[np.sort(np.unique(U.round(DECIMALS), axis=0, return_index=True)[1])])


def filling(candidates: Array, taken: Array) -> Iterator[int]:
    """The candidate that brings the taken points' energy distance to them all the lowest, and the
    next. That draws each towards the mass of the candidates, and away from those before it.
    """
    distances = cdist(candidates, candidates)
    attraction, repulsion = distances.mean(axis=1), cdist(candidates, taken).sum(axis=1)
    for k in range(len(candidates)):
        yield (best := int(np.argmin((len(taken) + k + 1) * attraction - repulsion)))
        repulsion += distances[best]
        repulsion[best] = -np.inf


def representatives(points: Array, n: int) -> Array:
    """The positions of n points that stand for them all."""
    return np.fromiter(filling(points, points[:0]), int, n)
