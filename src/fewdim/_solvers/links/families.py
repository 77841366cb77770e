"""The families of links: ``g(z) = sum_j c_j prod_k f[E_jk](z_k)``, for a table E of exponents.

The functions f of one index start with ``f[0] = 1``, and go on as follows.

- A polynomial has the normalised Hermite polynomials of z.
- A bounded link has those of ``(1 + BEND) z / sqrt(1 + BEND z^2)``, which level off past the rows.
- A wave has z, and then the cosine and the sine of each multiple of ``FREQUENCY z``.
- Kinks have z and ``sqrt(z^2 + KINK_SOFTNESS^2)``, and no products.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers.constants import BEND, FREQUENCY, KINK_SOFTNESS

# The prior variance of the constant. It halves with each degree.
CONSTANT_VARIANCE = 4.0


class Shape(IntEnum):
    POLYNOMIAL = 0
    BOUNDED = 1
    WAVE = 2
    KINKS = 3


#: The highest degree at each rank from 1. Past these, a network that imitates the link would need
#: over some 400 units. A wave's degree is its number of harmonics.
MOST_DEGREES = {
    Shape.POLYNOMIAL: (10, 8, 5, 3, 3, 2, 2, 2),
    Shape.BOUNDED: (12, 6),
    Shape.WAVE: (4, 1),
    Shape.KINKS: (1, 1, 1, 1),
}


@dataclass(frozen=True, order=True)
class Family:
    shape: Shape
    rank: int
    degree: int = 1

    @property
    def exists(self) -> bool:
        most = MOST_DEGREES[self.shape]
        least = {Shape.POLYNOMIAL: 2, Shape.BOUNDED: 3}.get(self.shape, 1)
        return 1 <= self.rank <= len(most) and least <= self.degree <= most[self.rank - 1]

    @property
    def exponents(self) -> Array:
        """E, of shape (m, rank)."""
        return _terms(self)[0]

    @property
    def precisions(self) -> Array:
        """(m,) one over the prior variance of each coefficient."""
        return _terms(self)[1]

    def neighbours(self) -> list["Family"]:
        """Those that differ in one of the degree, the rank and the shape.

        An even or an odd link gains nothing from one degree more, so two are tried too.
        """
        own = self.degree if self.shape in (Shape.POLYNOMIAL, Shape.BOUNDED) else 4
        others = [
            *(replace(self, degree=self.degree + step) for step in (-1, 1, 2)),
            *(replace(self, rank=self.rank + step) for step in (-1, 1)),
            *(Family(shape, self.rank, own) for shape in (Shape.POLYNOMIAL, Shape.BOUNDED)),
            *(Family(shape, self.rank) for shape in (Shape.WAVE, Shape.KINKS)),
        ]
        return [family for family in others if family.exists and family != self]

    def terms(self, Z: Array) -> tuple[Array, Array]:
        """The terms (m, n) at indices Z (rank, n), and their slopes (rank, m, n)."""
        E, own = self.exponents, np.arange(self.rank)[:, None]
        values, slopes = (table[E.T, own] for table in self._functions(Z, int(E.max())))
        for k in range(self.rank):
            for other in range(self.rank):
                if other != k:
                    slopes[k] *= values[other]
        return values.prod(axis=0), slopes

    def _functions(self, z: Array, last: int) -> tuple[Array, Array]:
        """``f[0]`` to ``f[last]`` and their derivatives, each of shape (last + 1, rank, n)."""
        f, slopes = np.ones((last + 1, *z.shape)), np.zeros((last + 1, *z.shape))
        f[1], slopes[1] = z, 1
        if self.shape is Shape.KINKS:
            f[2] = np.hypot(z, KINK_SOFTNESS)
            slopes[2] = z / f[2]
        elif self.shape is Shape.WAVE:
            omega = FREQUENCY * np.arange(1, self.degree + 1)[:, None, None]
            f[2::2], f[3::2] = np.cos(omega * z), np.sin(omega * z)
            slopes[2::2], slopes[3::2] = -omega * f[3::2], omega * f[2::2]
        else:
            if self.shape is Shape.BOUNDED:
                shrink = (1 + BEND * z * z) ** -0.5
                f[1], slopes[1] = (1 + BEND) * z * shrink, (1 + BEND) * shrink**3
            for j in range(2, last + 1):
                f[j] = (f[1] * f[j - 1] - (j - 1) ** 0.5 * f[j - 2]) / j**0.5
                slopes[j] = j**0.5 * f[j - 1] * slopes[1]
        return f, slopes


@cache
def _terms(family: Family) -> tuple[Array, Array]:
    rank, single = family.rank, np.eye(family.rank, dtype=np.intc)
    if family.shape is Shape.KINKS:
        E = np.concatenate([0 * single[:1], single, 2 * single])
        degrees = E.any(axis=1) * 2
    elif family.shape is Shape.WAVE:
        E = np.concatenate([[*product([0, *range(2, 2 * family.degree + 2)], repeat=rank)], single])
        degrees = (E // 2).sum(axis=1) + E.any(axis=1)
    else:
        factors = combinations_with_replacement(range(rank + 1), family.degree)
        E = np.array([np.bincount(term, minlength=rank + 1)[1:] for term in factors])
        degrees = E.sum(axis=1)
    return np.ascontiguousarray(E, dtype=np.intc), np.exp2(degrees) / CONSTANT_VARIANCE
