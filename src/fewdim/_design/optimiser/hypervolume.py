"""Fronts of several costs, and the volume that a new run is expected to add to one.

A front's hypervolume is that of the costs which it beats and which beat a reference point. The
rest of the space below the reference splits into boxes [l, u]. For independent costs y_j,

    E[gain] = sum over boxes of prod_j (G_j(u_j) - G_j(l_j)),    G_j(s) = E[max(s - y_j, 0)].

A process models t = warp(y), while volumes are in the user's units. Taking the warp as straight
between knots t_i, with the slopes ``c_i = dy / dt``, makes G a sum of expected improvements in t:

    G(s_k) = sum_(i <= k) c_i (E[max(t_i - t, 0)] - E[max(t_(i-1) - t, 0)]).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import erfcx, log_ndtr

from fewdim._design.optimiser.processes import OutputProcess, warp
from fewdim._math.arrays import Array

# Below minus this, 1 + z Phi(z) / phi(z) has lost half its digits, and 1 / z^2 is as good.
FAR = 1e4
# Knots besides the front's own. With them the strongest warp's slopes are right to 4%.
KNOTS = np.linspace(0, 1, 17)
# The step of the differences in a mean or a deviation, as a share of the deviation.
STEP = 1e-4


def unbeaten(costs: Array) -> Array:
    """Whether no other row of costs (n, k) is as low in every column and lower in one."""
    import moocore

    if not len(costs):
        return np.zeros(0, dtype=bool)
    return np.asarray(moocore.is_nondominated(costs, keep_weakly=True))


def layers(costs: Array) -> Array:
    """0 for the unbeaten rows, 1 for those that only they beat, and so on."""
    import moocore

    return np.asarray(moocore.pareto_rank(costs)) if len(costs) else np.zeros(0)


def hypervolume(costs: Array, reference: Array) -> float:
    import moocore

    return float(moocore.hypervolume(costs, ref=reference)) if len(costs) else 0.0


def hazard_and_gain(z: Array) -> tuple[Array, Array]:
    """``phi / Phi``, and the mean of z - t for a standard normal t that is below z."""
    hazard = np.sqrt(2 / np.pi) / erfcx(-np.minimum(z, 30) / np.sqrt(2))
    return hazard, np.where(z < -FAR, -1 / np.minimum(z, -FAR), z + hazard)


class OpenRegion:
    """What lies below the `reference` (k,) and is not beaten by the `front` (n, k), both warped."""

    def __init__(self, costs: Sequence[OutputProcess], front: Array, reference: Array) -> None:
        front = front[(front < reference).all(axis=1)]
        front = front[unbeaten(front)]
        knots = np.vstack([front, np.minimum(KNOTS[:, None], reference), reference])
        order = np.argsort(knots, axis=0, kind="stable")
        self._knots = np.take_along_axis(knots, order, axis=0).T
        self._lower, self._upper = _boxes(np.argsort(order, axis=0)[: len(front)], len(knots) - 1)
        middles = (self._knots + np.c_[self._knots[:, 0], self._knots[:, :-1]]) / 2
        self._log_slopes = np.log(
            [
                cost.span / warp((cost.unwarped(t) - cost.low) / cost.span, cost.output_warp)[1]
                for cost, t in zip(costs, middles, strict=True)
            ]
        )

    def __len__(self) -> int:
        return len(self._knots)

    def log_gain(self, mean: Array, deviation: Array) -> Array:
        """(n,): the logarithm of the expected gain in hypervolume, for warped costs (n, k)."""
        z = (self._knots - mean[..., None]) / deviation[..., None]
        below = np.log(deviation[..., None] * hazard_and_gain(z)[1]) + log_ndtr(z)
        nothing = np.full((*mean.shape, 1), -np.inf)
        between = _log_difference(below, np.concatenate([nothing, below[..., :-1]], axis=-1))
        G = np.logaddexp.accumulate(self._log_slopes + between, axis=-1)
        G, each = np.concatenate([G, nothing], axis=-1), np.arange(len(self))
        boxes = _log_difference(G[:, each, self._upper], G[:, each, self._lower]).sum(axis=-1)
        largest = boxes.max(axis=1)
        return np.asarray(largest + np.log(np.exp(boxes - largest[:, None]).sum(axis=1)))

    def with_slopes(self, mean: Array, deviation: Array) -> tuple[float, Array, Array]:
        """At one run, with the derivatives (k,) in its means and in its deviations."""
        steps = np.diag(sizes := STEP * np.r_[deviation, deviation])
        moved = np.r_[mean, deviation] + np.vstack([0 * sizes, steps, -steps])
        values = self.log_gain(*np.hsplit(moved, 2))
        by_mean, by_deviation = np.split(np.subtract(*np.split(values[1:], 2)) / (2 * sizes), 2)
        return float(values[0]), by_mean, by_deviation


def _log_difference(larger: Array, smaller: Array) -> Array:
    """``log(e^larger - e^smaller)``, which is finite even where they are equal."""
    return np.asarray(larger + np.log(-np.expm1(np.minimum(smaller - larger, -1e-300))))


def _boxes(front: Array, top: int) -> tuple[Array, Array]:
    """The open region's lower and upper corners (boxes, k), as ranks from -1 for no end to `top`.

    No two of the front's ranks in a column are equal. Each upper corner u is held in place by k
    points, the rows of a matrix whose diagonal is u, and these also give the box's lower corner
    (Lacour, Klamroth and Fonseca, 2017).
    """
    diagonal = np.eye(front.shape[1], dtype=bool)
    corners = np.where(diagonal, top, -1)[None]
    for point in front:
        is_cut = (point < corners[:, diagonal]).all(axis=1)
        which, side = np.nonzero(point > np.where(diagonal, -1, corners[is_cut]).max(axis=1))
        new = corners[is_cut][which]
        new[np.arange(len(new)), side] = point
        corners = np.concatenate([corners[~is_cut], new])
    return np.where(np.triu(~diagonal), corners, -1).max(axis=1), corners[:, diagonal]
