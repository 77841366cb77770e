"""A network that is several times quicker on many rows, as its units are in single precision.

With ``z = W x + b`` and ``root = sqrt(z^2 + softness^2)``, a network is ``a . (z + root) / 2 + c``.
The first half is linear in x, so only the roots are computed for each row.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network

# Added to a ReLU's squared softness, so that its slope on the kink is no division by 0.
TINY = 1e-30
# Past this, an index's square could overflow.
LARGEST = 1e12


class SinglePrecisionNetwork(Network):
    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network.W, network.b, network.a, network.c, softness=network.softness)

    @cached_property
    def _halves(self) -> tuple[Array, Array]:
        """``a / 2`` as (K, outputs), and each output's largest, which keeps it within range."""
        a = self.a.reshape(len(self.a), self.c.size) / 2
        return a, np.abs(a).max(axis=0, initial=np.finfo(float).tiny)

    def _roots(self, X: Array) -> Iterator[tuple[slice, Array, Array]]:
        W = np.vstack([self.W.T, self.b]).astype(np.float32)
        X = np.c_[X, np.ones(len(X))].astype(np.float32)
        squared_softness = (self.softness**2 + TINY).astype(np.float32)
        for rows in row_blocks(len(X), len(self.b)):
            z = X[rows] @ W
            root = z * z
            root += squared_softness
            yield rows, z, np.sqrt(root, out=root)

    def predict(self, X: ArrayLike) -> Array:
        X, (a, scale) = np.asarray(X), self._halves
        if not abs(X).max(initial=0) < LARGEST:
            return super().predict(X)
        values, single = X @ (self.W.T @ a) + self.b @ a + self.c, (a / scale).astype(np.float32)
        for rows, _, root in self._roots(X):
            values[rows] += root @ single * scale
        return np.asarray(values.reshape(len(X), *self.c.shape))

    def gradient(self, X: ArrayLike) -> Array:
        X, (a, scale) = np.asarray(X), self._halves
        if not abs(X).max(initial=0) < LARGEST or self.c.size > 1:
            return super().gradient(X)
        slopes, single = np.empty(X.shape), (a / scale * self.W).astype(np.float32)
        for rows, z, root in self._roots(X):
            slopes[rows] = np.divide(z, root, out=z) @ single
        return np.asarray(slopes * scale + a.T @ self.W).reshape(len(X), *self.c.shape, X.shape[1])
