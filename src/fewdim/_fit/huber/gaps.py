"""How much more a fit may miss a value by, where it has few rows nearby.

A good value at the edge of the data looks like an outlier to a fit that has not seen it. A row's
gap g is the distance to its third nearest training row, measured by how much the fit typically
changes over it: ``g^2 = dz . mean(grad f grad f^T) dz``. The held-out errors speak for gaps up to
a usual one, G. Past that, a limit L on the errors grows in proportion to the gap, but no faster
than the function does:

    L + (g - G) min(L / G, 1).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from fewdim._fit.fit import FitResult
from fewdim._math.arrays import Array
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.spread import TINY
from fewdim._model.uncertainty.support import CALIBRATION_ROWS

# One or two rows at the edge do not yet show a fit how to bend there.
NEIGHBOURS = 3
# The share of the rows whose gaps are usual.
USUAL = 0.9
# Enough for the mean of the gradients' products.
GRADIENT_ROWS = 200


def output_units(result: FitResult) -> Array:
    """(m,) each output's standard deviation, or 1. In this unit, squared errors stay in range."""
    assert result.posterior is not None
    return np.where(result.posterior.y_scale > 0, result.posterior.y_scale, 1.0)


@dataclass(frozen=True)
class Gaps:
    """Distances are in standard deviations of the outputs, which `unit` (m,) holds."""

    model: NumericModel
    unit: Array
    #: (rank, rank) from the indices to the points of `tree`, which are the training rows.
    metric: Array
    #: None if the fit is a constant.
    tree: KDTree | None = None
    usual: float = 0.0

    @classmethod
    def of(cls, result: FitResult, X: Array) -> Self:
        model, unit = result.model, output_units(result)
        Z = model.indices(X[result.held_out.rows[:CALIBRATION_ROWS]])
        if not (rank := Z.shape[1]) or len(Z) < NEIGHBOURS:
            return cls(model, unit, np.eye(rank))
        G = model.link.gradient(Z[:GRADIENT_ROWS]).reshape(-1, len(unit), rank) / unit[:, None]
        G = G.reshape(-1, rank)
        values, vectors = np.linalg.eigh(G.T @ G / len(G))
        metric = vectors * np.sqrt(np.maximum(values, 0))
        tree = KDTree(Z @ metric)
        usual = np.quantile(tree.query(tree.data, [NEIGHBOURS])[0], USUAL)
        return cls(model, unit, metric, tree, float(usual))

    def widened(self, X: Array, limit: Array) -> Array:
        """(n, m) the limit at rows X, from that for a usual gap: of shape (m,) or (n, m)."""
        excess = np.zeros((len(X), 1))
        if self.tree is not None:
            gaps = self.tree.query(self.model.indices(X) @ self.metric, [NEIGHBOURS])[0]
            excess = np.maximum(gaps - self.usual, 0)
        return np.asarray(limit + excess * np.minimum(limit / (self.usual + TINY), self.unit))
