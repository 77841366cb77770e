"""A network that is several times quicker on many rows, as its units are in single precision.

With ``z = W x + b`` and ``root = sqrt(z^2 + softness^2)``, a network is ``a . (z + root) / 2 + c``.
The first half is linear in x, so only the roots are computed for each row.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network

# Past this, an index's square could overflow.
LARGEST = 1e12


class SinglePrecisionNetwork(Network):
    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network.W, network.b, network.a, network.c, softness=network.softness)

    def predict(self, X: ArrayLike) -> Array:
        X = np.asarray(X)
        if not abs(X).max(initial=0) < LARGEST:
            return super().predict(X)
        a = self.a.reshape(len(self.a), self.c.size) / 2
        values = X @ (self.W.T @ a) + self.b @ a + self.c
        # Each output's weights are divided by their largest, which keeps them within range.
        scale = np.abs(a).max(axis=0, initial=np.finfo(float).tiny)
        parts = (
            np.c_[X, np.ones(len(X))],
            np.vstack([self.W.T, self.b]),
            a / scale,
            self.softness**2,
        )
        padded, W, scaled, squared_softness = (part.astype(np.float32) for part in parts)
        for rows in row_blocks(len(X), len(self.b)):
            z = padded[rows] @ W
            z *= z
            z += squared_softness
            values[rows] += np.sqrt(z, out=z) @ scaled * scale
        return np.asarray(values.reshape(len(X), *self.c.shape))

    def gradient(self, X: ArrayLike) -> Array:
        """``sum_k a_k (1 + z_k / root_k) w_k / 2``, in single precision if there is one output."""
        X = np.asarray(X)
        if self.c.ndim or not abs(X).max(initial=0) < LARGEST:
            return super().gradient(X)
        slopes = self.a[:, None] * self.W / 2
        scale = np.abs(slopes).max(initial=np.finfo(float).tiny)
        least = np.maximum(self.softness**2, np.finfo(np.float32).tiny)
        parts = np.c_[X, np.ones(len(X))], np.vstack([self.W.T, self.b]), slopes / scale, least
        padded, W, scaled, squared_softness = (part.astype(np.float32) for part in parts)
        gradients = np.tile(slopes.sum(axis=0), (len(X), 1))
        for rows in row_blocks(len(X), len(self.b)):
            z = padded[rows] @ W
            z /= np.sqrt(z * z + squared_softness)
            gradients[rows] += z @ scaled * scale
        return gradients
