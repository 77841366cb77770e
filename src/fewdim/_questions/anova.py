"""Partial variances: by sampling for any function, and exactly for a polynomial that is near it.

The polynomial is a control variate. Its own sampling error is known, and is nearly the function's.
"""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Self

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.linalg import solve
from scipy.special import factorial

from fewdim._math.arrays import Array
from fewdim._sampling.designs import normal_scores

# The polynomial has powers up to this of each input, and the products below of its strongest ones.
DEGREE = 6
# The inputs in a product, the most inputs that take part, and the highest total degree.
PRODUCTS = ((2, 10, 4), (3, 7, 3))
# A ridge, relative to the rows, for the high powers that a normal input's tails leave unsure.
RIDGE = 1e-9


def crossed(A: Array, B: Array, masks: Array) -> Array:
    """(2, 1 + k, n, d): A, then A with B's columns in each of the `masks` (k, d); and so for B."""
    swap = np.r_[np.zeros((1, A.shape[1]), bool), masks][:, None]
    return np.array([np.where(swap, B, A), np.where(swap, A, B)])


def total_effect(changes: Array) -> Array:
    """From the changes in f, along the last axis, when an input is taken from another row."""
    return np.asarray(np.square(changes).mean(axis=-1) / 2)


def partial_variances(F: Array) -> Array:
    """From values (2, 1 + k, n, m) of m functions at `crossed` rows, shape (m, size), as `packed`.

    Let D_i be the change in f(A) when input i goes from A's value to B's, and E_i that in f(B).
    Then ``mean(D_i^2) = mean(E_i^2)`` is twice the total effect (Jansen, 1999), ``mean(D_i E_i)``
    twice the first-order one (Owen, 2013), and ``mean(D_i E_j)`` minus that of the pair alone.
    Each is a product of changes, so a weak input's effect has a small error.
    """
    D, E = np.moveaxis(F[0, 1:] - F[0, :1], -1, 0), np.moveaxis(F[1, :1] - F[1, 1:], -1, 0)
    products = D @ E.mT / F.shape[2]
    first, total = np.diagonal(products, axis1=1, axis2=2) / 2, total_effect(np.dstack([D, E]))
    return packed(F[:, 0].var(axis=(0, 1)), first, total, -(products + products.mT) / 2)


def packed(variance: Array, first: Array, total: Array, pairs: Array) -> Array:
    """In one last axis: the variance, k first-order effects, k total ones, and those of i < j."""
    i, j = np.triu_indices(first.shape[-1], 1)
    return np.concatenate([variance[..., None], first, total, pairs[..., i, j]], axis=-1)


@dataclass(frozen=True)
class Polynomial:
    """A sum of products of orthonormal polynomials, one for each coordinate u of the unit cube.

    Those are Legendre's in u, or where `normal` says so, Hermite's in u's normal quantile.
    """

    normal: Array
    #: (terms, d) and (terms,)
    powers: Array
    coefficients: Array

    @classmethod
    def fit(cls, U: Array, y: Array, normal: Array) -> Self:
        """By least squares. The columns of U (n, d) are the inputs, the strongest first."""
        order = range(U.shape[1])
        terms: list[tuple[list[int], tuple[int, ...]]] = [([], ())]
        terms += [([i], (p,)) for i in order for p in range(1, DEGREE + 1)]
        for size, most, degree in PRODUCTS:
            degrees = [p for p in product(range(1, degree), repeat=size) if sum(p) <= degree]
            terms += [(list(i), p) for i in combinations(order[:most], size) for p in degrees]
        powers = np.zeros((len(terms), U.shape[1]), dtype=np.intp)
        for row, (inputs, exponents) in zip(powers, terms, strict=True):
            row[inputs] = exponents
        B = _products(_table(U, normal), powers)
        gram = B @ B.T + RIDGE * len(U) * np.eye(len(B))
        return cls(normal, powers, solve(gram, B @ (y - y.mean()), assume_a="pos"))

    def at_crossed(self, A: Array, B: Array) -> Array:
        """(2, 1 + d, n) its values at `crossed` rows. A swap changes only its own input's terms."""
        values = np.empty((2, 1 + A.shape[1], len(A)))
        tables = _table(A, self.normal), _table(B, self.normal)
        for side, (own, other) in enumerate([tables, tables[::-1]]):
            terms = _products(own, self.powers)
            values[side] = self.coefficients @ terms
            for i in range(A.shape[1]):
                has, table = self.powers[:, i] > 0, [*own[:i], other[i], *own[i + 1 :]]
                changes = _products(table, self.powers[has]) - terms[has]
                values[side, 1 + i] += self.coefficients[has] @ changes
        return values

    def partial_variances(self) -> Array:
        """Exactly, as `packed`."""
        has, squares = self.powers > 0, self.coefficients**2
        size = has.sum(axis=1)
        pairs = (has.T * squares * (size == 2)) @ has
        return packed(squares @ (size > 0), (squares * (size == 1)) @ has, squares @ has, pairs)


def _table(U: Array, normal: Array) -> list[Array]:
    """For each input, its orthonormal polynomials: shape (DEGREE + 1, n)."""
    p = np.arange(DEGREE + 1)[:, None]
    return [
        hermite_e.hermevander(normal_scores(u), DEGREE).T / np.sqrt(factorial(p))
        if is_normal
        else legendre.legvander(2 * u - 1, DEGREE).T * np.sqrt(2 * p + 1)
        for u, is_normal in zip(U.T, normal, strict=True)
    ]


def _products(table: list[Array], powers: Array) -> Array:
    terms = np.ones((len(powers), table[0].shape[1]))
    for i in np.flatnonzero(powers.any(axis=0)):
        has = powers[:, i] > 0
        terms[has] *= table[i][powers[has, i]]
    return terms
