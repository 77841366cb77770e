"""Runs near the middle of the space, for an output whose directions do not show across all of it.

A link that turns back on itself has no trend, so a fit has nothing to start from. Over a smaller
region it is nearly straight, and a few runs for each input give its slope.
"""

from typing import NamedTuple

import numpy as np

from fewdim._design.runs import Runs
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# Distances from the middle are multiplied by this. A smaller factor would lose the slope in noise.
SHRINK = 0.45
# A run counts as close if it is as near the middle as this share of the shrunken points are.
CLOSE_SHARE = 0.95
# The close runs that show how much the output varies there.
FEWEST_TO_JUDGE = 8
# Close runs were made on purpose if there are this many times as many as chance would give.
EXCESS = 2


class CloseUp(NamedTuple):
    points: Array  #: near the middle, and allowed
    made: int  #: the runs that are close already
    #: False if the output's spread shrinks as fast as the distances do, as a product's does. A
    #: closer look then shows nothing new.
    helps: bool
    was_needed: bool  #: it helps, and close runs were made on purpose


def close_up(domain: Domain, runs: Runs, U: Array) -> CloseUp:
    """From points U of the whole space, which are moved towards their mean."""
    middle, ordered = U.mean(axis=0), ~domain.unordered
    near = domain.repair(np.where(ordered, middle + SHRINK * (U - middle), U))

    def distances(U: Array) -> Array:
        return np.asarray(np.linalg.norm((U - middle)[:, ordered], axis=1))

    radius = np.quantile(distances(near), CLOSE_SHARE)
    close, known = distances(runs.U) <= radius, np.isfinite(runs.goal)
    inner, outer = runs.goal[known & close], runs.goal[known & ~close]
    helps = bool(unit := np.ptp(outer) if len(outer) else 0)
    if helps and len(inner) >= FEWEST_TO_JUDGE:
        helps = bool(np.std(inner / unit) >= SHRINK * np.std(outer / unit))
    by_chance = known.sum() * np.mean(distances(U) <= radius)
    on_purpose = bool(len(inner) >= FEWEST_TO_JUDGE + EXCESS * by_chance)
    return CloseUp(near, int(close.sum()), helps, helps and on_purpose)
