"""The shape of a model's ignorance: a Gaussian process on the anchors, in the model's own metric.

With the Matérn 5/2 kernel k, the anchors A and the nugget s, the variance at x is

    v(x) = 1 - k(x, A) (k(A, A) + s I)^-1 k(A, x).

It is least among the rows, and rises fastest along the directions that the model depends on most.
Only its shape is used: the held-out errors set its size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array, row_blocks, squared_distances
from fewdim._math.subspace import principal_axes, with_fixed_signs

# A direction counts by its singular value to this power, which is low, as a weak direction is still
# poorly known. One that the fit dropped counts by the floor.
METRIC_POWER, METRIC_FLOOR = 0.25, 0.01
# The length scale, over the rows' root-mean-square distance from their mean.
LENGTH = 2.0
# The nugget is this share of the held-out error, since the model is more exact than such a process
# would be, but at least the second number, which is far above round-off.
NUGGET_SHARE, LEAST_NUGGET = 0.1, 1e-9
# The cosines that a drawn function is made of.
FREQUENCIES = 256
# Matérn 5/2's spectrum is Student's t with this many degrees of freedom.
SMOOTHNESS = 5
# The most independent functions that the outputs of one draw are mixed from.
MIXED_FUNCTIONS = 32


def metric_of(singular_values: Array, anchors: Array) -> Array:
    """(k,) the factor of each coordinate. A coordinate past the singular values gets the last's."""
    relative = singular_values / (singular_values[0] or 1.0)
    metric = np.pad(relative, (0, anchors.shape[1] - len(relative)), "edge") ** METRIC_POWER
    metric += METRIC_FLOOR
    return np.asarray(metric / (LENGTH * np.sqrt((anchors * metric).var(axis=0).sum()) or 1.0))


def mixing_of(changes: Array) -> Array:
    """M (functions, m), where ``M^T M`` is the correlation of the outputs' ignorance.

    `changes` (n, m) is how the predictions at some rows change when those rows are held out. Unlike
    the residuals, it has only shapes that the model can take, and so no rough noise.
    """
    lengths = np.linalg.norm(changes, axis=0)
    values, axes = principal_axes(changes / np.where(lengths > 0, lengths, 1))
    if not len(values):
        return np.ones((1, len(lengths)))
    mixing = (with_fixed_signs(axes) * np.sqrt(values)).T[:MIXED_FUNCTIONS]
    mixing[0, ~mixing.any(axis=0)] = 1
    return np.asarray(mixing / np.linalg.norm(mixing, axis=0))


@dataclass(frozen=True)
class Process:
    """The process given anchors (A, k). All points are coordinates times the metric."""

    anchors: Array
    nugget: float

    @cached_property
    def _whitener(self) -> Array:
        """The triangular L with ``L^T L = (k(A, A) + s I)^-1``."""
        gram = _matern(self.anchors, self.anchors) + self.nugget * np.eye(len(self.anchors))
        return np.asarray(lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0])

    def variance(self, points: Array) -> Array:
        explained = [
            np.square(_matern(points[rows], self.anchors) @ self._whitener.T).sum(axis=1)
            for rows in row_blocks(len(points), len(self.anchors) // 8)
        ]
        return np.asarray(
            np.maximum(1 - np.concatenate(explained), self.nugget / len(self.anchors))
        )

    def draws(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """(n, count) functions that are correlated as the process is, of variance 1 at every x.

        A prior draw ``g(x) = phi(x) . w`` on random cosines becomes a posterior one on subtracting
        its own regression on the anchors, ``k(x, A) (k(A, A) + s I)^-1 (g(A) + sqrt(s) e)``.
        """
        (n_anchors, k), L = self.anchors.shape, self._whitener
        radii = np.sqrt(rng.chisquare(SMOOTHNESS, FREQUENCIES) / SMOOTHNESS)
        frequencies = rng.normal(size=(k, FREQUENCIES)) / radii
        normal = rng.normal(size=(count, 2 * FREQUENCIES + n_anchors)).T

        def cosines(at: Array) -> Array:
            angles = at @ frequencies
            return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) / FREQUENCIES**0.5)

        at_anchors = L @ np.hstack([cosines(self.anchors), self.nugget**0.5 * np.eye(n_anchors)])
        values = np.empty((len(points), count))
        for rows in row_blocks(len(points), len(normal) // 8):
            features = -(_matern(points[rows], self.anchors) @ L.T) @ at_anchors
            features[:, : 2 * FREQUENCIES] += cosines(points[rows])
            values[rows] = features @ normal / np.linalg.norm(features, axis=1, keepdims=True)
        return values


def _matern(first: Array, second: Array) -> Array:
    r = np.sqrt(5 * squared_distances(first, second))
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))
