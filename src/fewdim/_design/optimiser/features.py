"""The coordinates in which the Gaussian processes measure a run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# The highest degree of the polynomials in one input. It allows an input three or four wells.
DEGREE = 8
# Row k has the Chebyshev coefficients of the derivative of T_(k + 1).
DERIVATIVES = chebyshev.chebder(np.eye(DEGREE + 1)[:, 1:]).T
# A bend of exactly 0 would divide 0 by 0.
STRAIGHT = 1e-100


def bend(z: Array, amount: Array | float) -> tuple[Array, Array]:
    """``log(1 + (e^a - 1) z) / a`` and its slope. Outside [0, 1] it goes on as a straight line.

    It maps [0, 1] onto itself. It is the identity at a = 0, and at ``a = log(high / low)`` it is
    the logarithm of a quantity that runs from `low` to `high`.
    """
    amount, inside = amount + STRAIGHT, np.clip(z, 0, 1)
    growth = np.expm1(amount)
    slope = growth / amount / (1 + growth * inside)
    return np.log1p(growth * inside) / amount + slope * (z - inside), slope


@dataclass(frozen=True)
class Features:
    """p ordered inputs, bent towards their logarithms, then a column for each choice's value."""

    domain: Domain
    ordered: Array  #: (p,), positions among the domain's inputs
    log_ratios: Array  #: (p,), ``log(high / low)``, or 0 where there is no logarithm to take

    @classmethod
    def of(cls, domain: Domain) -> Self:
        ordered = np.flatnonzero(~domain.unordered)
        ratios = [
            item.high / item.low if item.kind in ("uniform", "integer") and item.low > 0 else 1
            for item in (domain.free[at] for at in ordered)
        ]
        return cls(domain, ordered, np.log(np.array(ratios, dtype=float)))

    def __call__(self, U: Array, strength: Array | float) -> Array:
        """(n, D) for a strength from 0, the inputs as given, to 1, their logarithms.

        A strength of shape (m, 1, 1) gives (m, n, D).
        """
        bent = bend(U[:, self.ordered], strength * self.log_ratios)[0]
        if len(self.ordered) == U.shape[1]:
            return bent - 0.5
        choices = self.domain.embedded(U)[:, len(self.ordered) :]
        choices = np.broadcast_to(choices, (*bent.shape[:-1], choices.shape[1]))
        return np.concatenate([bent - 0.5, choices], axis=-1)

    def polynomials(self, U: Array) -> Array:
        """(n, p, DEGREE + 1): Chebyshev's T_0 to T_DEGREE in each ordered input."""
        angles = np.arccos(np.clip(2 * U[:, self.ordered] - 1, -1, 1))
        return np.asarray(np.cos(angles[..., None] * np.arange(DEGREE + 1)))
