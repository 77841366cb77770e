"""Runs near the middle of the space, for an output whose directions do not show across all of it.

A link that turns back on itself has no trend, so a fit has nothing to start from. Over a smaller
region it is nearly straight, and a few runs for each input give its slope.
"""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._spaces.domain import Domain
from fewdim._study.runs import Runs

# Distances from the middle are multiplied by this. A smaller factor would lose the slope in noise.
SHRINK = 0.45
# A run counts as close if it is as near the middle as this share of the shrunken points are.
CLOSE_SHARE = 0.95
# The close runs that show how much the output varies there.
FEWEST_TO_JUDGE = 8


def close_up(domain: Domain, runs: Runs, U: Array, most: int) -> tuple[Array, int]:
    """Points U of the whole space moved towards their mean, and how many runs to make among them.

    There are at most `most` close runs in all. There are no more if the output's spread shrinks as
    fast as the distances do, as a product's does, since a closer look then shows nothing new.
    """
    middle, ordered = U.mean(axis=0), ~domain.unordered
    near = domain.repair(np.where(ordered, middle + SHRINK * (U - middle), U))

    def distances(U: Array) -> Array:
        return np.asarray(np.linalg.norm((U - middle)[:, ordered], axis=1))

    close = distances(runs.U) <= np.quantile(distances(near), CLOSE_SHARE)
    known = np.isfinite(runs.goal)
    inner, outer = runs.goal[known & close], runs.goal[known & ~close]
    if not len(outer) or not (unit := np.ptp(outer)):
        return near, 0
    if len(inner) >= FEWEST_TO_JUDGE and np.std(inner / unit) < SHRINK * np.std(outer / unit):
        return near, 0
    return near, max(most - int(close.sum()), 0)
