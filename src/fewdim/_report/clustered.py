"""How much less a table says if the rows of a group or a cluster share their errors."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fewdim._math.arrays import Array

# The square of an input with two values is a line in it, to within this.
COLLINEAR = 1e-6


@dataclass(frozen=True, eq=False)
class SharedErrors:
    """The (clusters, n) indicators M of the rows, and each output's correlation within clusters."""

    members: csr_array
    correlations: Array

    @classmethod
    def of(cls, labels: Array, errors: Array) -> "SharedErrors":
        """From errors (n, outputs): the mean product within a cluster, over the mean square."""
        clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
        members = csr_array((np.ones(len(labels)), (clusters, np.arange(len(labels)))))
        squares = np.square(errors).sum(axis=0)
        products = np.square(members @ errors).sum(axis=0) - squares
        most = sizes @ (sizes - 1) * squares / len(labels)
        return cls(members, (products / np.where(most > 0, most, np.inf)).clip(0, 1))

    def design_effect(self, at_values: Array, B: Array) -> Array:
        """(values, outputs) the factor on the variance of ``at_values B^+ y``, for a basis B.

        With the rows' weights h in that estimate, it is ``1 + rho (|M h|^2 / |h|^2 - 1)``.
        """
        A = at_values @ np.linalg.pinv(B.T @ B, rcond=COLLINEAR**2, hermitian=True)
        sums = self.members @ B
        shared, alone = (((A @ (C.T @ C)) * A).sum(axis=1) for C in (sums, B))
        return np.asarray(1 + np.outer(np.maximum(shared / alone - 1, 0), self.correlations))
