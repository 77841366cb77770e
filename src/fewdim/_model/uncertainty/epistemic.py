"""The epistemic variance's shape: a Gaussian process on the anchors, in the model's own metric.

With the Matérn 5/2 kernel k, the anchors A and the nugget s, the variance at x is

    v(x) = 1 - k(x, A) (k(A, A) + s I)^-1 k(A, x).

It is least among the rows, and rises fastest along the directions that the model depends on most.
Only its shape is used: the held-out errors set its size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewdim._gp.kernels import Matern
from fewdim._gp.process import Process
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.subspace import principal_axes, with_fixed_signs

KERNEL = Matern("x")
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
# The most independent functions that the outputs of one draw are mixed from.
MIXED_FUNCTIONS = 32


def metric_of(singular_values: Array, anchors: Array) -> Array:
    """(k,) the factor of each coordinate. A coordinate past the singular values gets the last's."""
    relative = singular_values / (singular_values[0] or 1.0)
    metric = np.pad(relative, (0, anchors.shape[1] - len(relative)), "edge") ** METRIC_POWER
    metric += METRIC_FLOOR
    return np.asarray(metric / (LENGTH * np.sqrt((anchors * metric).var(axis=0).sum()) or 1.0))


def mixing_of(changes: Array) -> Array:
    """M (functions, m), where ``M^T M`` is the correlation of the outputs' epistemic errors.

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


def prior_draws(points: Array, count: int, rng: np.random.Generator) -> Array:
    """(n, count) functions of the process before it is given any anchor."""
    features = KERNEL.random_features(points.shape[1], FREQUENCIES // 2, rng, single=True)
    weights = rng.normal(size=(count, FREQUENCIES)).T
    blocks = row_blocks(len(points), FREQUENCIES // 4)
    return np.concatenate([features({"x": points[rows]}) @ weights for rows in blocks])


@dataclass(frozen=True)
class AnchoredProcess:
    """The process given anchors (A, k). All points are coordinates times the metric."""

    anchors: Array
    nugget: float

    @cached_property
    def _process(self) -> Process:
        return Process(KERNEL, {"x": self.anchors}, self.nugget)

    def variance(self, points: Array) -> Array:
        blocks = row_blocks(len(points), len(self.anchors) // 8)
        variances = [self._process.predict({"x": points[rows]}).variance for rows in blocks]
        return np.asarray(np.maximum(np.concatenate(variances), self.nugget / len(self.anchors)))

    def draws(self, points: Array, count: int, rng: np.random.Generator, single: bool) -> Array:
        """(n, count) functions that are correlated as the process is, of variance 1 at every x."""
        features = KERNEL.random_features(points.shape[1], FREQUENCIES, rng, single)
        return self._process.standard_draws(features, {"x": points}, count, rng)
