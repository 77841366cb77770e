"""The part of the unit cube in which inputs depend on each other as in the training rows."""

import numpy as np
from scipy.optimize import lsq_linear

from fewdim._design.suggestions.projection import projected
from fewdim._math.arrays import Array

# The training rows keep a dependence within about this many of its standard deviations.
THICKNESS = 4.0

# Alternating projections that bring scattered designs close enough to rank them.
ALTERNATIONS = 50


class Slab:
    """The u in the cube with ``normals @ (u - anchor) == 0``. With no normals, that is all of them.

    It stands for ``A @ u + b`` near 0, with A of shape (k, inputs) in standard deviations.
    """

    def __init__(self, A: Array, b: Array) -> None:
        self.normals, self.anchor = A[:0], np.full(A.shape[1], 0.5)
        if A.size:
            left, spans, right = np.linalg.svd(A, full_matrices=False)
            # A dependence that the cube can hardly break would only tie down inputs outside it.
            binds = spans > THICKNESS
            self.normals = right[binds]
            if binds.any():
                levels = -(b @ left[:, binds]) / spans[binds]
                closest = lsq_linear(self.normals, levels, (0, 1), method="bvls", tol=1e-14)
                self.anchor = np.clip(closest.x, 0, 1)
        #: Whether the cube holds designs that keep to the dependences.
        self.is_met = bool(np.linalg.norm(A @ self.anchor + b) <= THICKNESS * np.sqrt(len(b)))

    def nearest(self, u: Array) -> Array:
        return projected(self.normals, self.anchor, u) if len(self.normals) else u

    def approached(self, U: Array) -> Array:
        """Each row of U, moved to near the slab. It is far quicker than `nearest`."""
        for _ in range(ALTERNATIONS if len(self.normals) else 0):
            U = np.clip(U - (U - self.anchor) @ self.normals.T @ self.normals, 0, 1)
        return U
