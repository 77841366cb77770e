"""Designs on one level set of a model, as far apart as the space allows."""

from collections.abc import Callable

import numpy as np

from fewdim._design.suggestions.multistart import Design, Multistart
from fewdim._design.suggestions.projection import projected
from fewdim._math.arrays import Array

# Responses count as the same within this share of their standard deviation over the space.
SAME = 1e-7

# At a corner no other design has the same indices. Others may then be worse by this share.
NEARLY = 0.01

# Prices on that loss, from one that holds no input back to one that holds all, in steps of 5%.
PRICES = np.geomspace(1e-4, 1e6, 480)

# Shares of the way that dependent inputs may go, from all of it down, in steps of 5%.
SHARES_IN_STEP = np.geomspace(1, 1e-6, 280)

# Designs that differ by less than this share of every input's range are not worth choosing among.
DISTINCT = 0.05

# Candidates beyond the number asked for, to choose well spread ones from.
SPARE = 24


def level_set_designs(
    search: Multistart,
    best: Design,
    n: int,
    random: np.random.Generator,
    exact_from: Callable[[Array], Design] | None = None,
) -> Array:
    """Up to n distinct rows of `u`. The first is nearest the centre; the rest are spread out.

    They have the indices of `best` if the box leaves room for that. If not, `exact_from` leads a
    random design to the same response; without it, they give up a little of the response.
    """

    slopes, z = search.space.slopes, search.space.indices(best.u[None], best.codes)
    slab = search.space.slab
    held = np.r_[slopes, np.linalg.norm(slopes) * slab.normals]

    def gaps(moves: Array) -> Array:
        """What each row of changes in the indices costs, in standard deviations of the response."""
        return np.asarray(np.abs(search.response(z + moves) - best.level) / search.spread)

    def same(target_point: Array) -> Array:
        """The design nearest to `target_point` that has the same indices."""
        u = projected(held, best.u, target_point)
        return u if gaps((u - best.u)[None] @ slopes.T)[0] <= SAME else best.u

    def near(target_point: Array) -> Array:
        """A design near `target_point` that has nearly the same response.

        If input j costs c_j on its whole way w_j, the share of that way which minimises
        ``|u - target_point|² + 2 p cost`` is ``1 - p c_j / w_j²``, or 0. It takes the least price
        p that keeps the true cost low enough, so the inputs that matter least move first.
        Inputs that depend on each other can only go their ways in step.
        """
        way = target_point - best.u
        if len(slab.normals):
            shares = SHARES_IN_STEP[:, None]
        else:
            shares = 1 - PRICES[:, None] * gaps((slopes * way).T) / np.square(way)
        moves = np.r_[np.maximum(shares, 0) * way, [0 * way]]
        return np.asarray(best.u + moves[np.argmax(gaps(moves @ slopes.T) <= NEARLY)])

    first = same(search.space.centre)
    if n == 1 or not len(first):
        return first[None]
    target_points = random.random((n + SPARE, len(first)))
    designs = _spread_out(
        first, np.array([same(target_point) for target_point in target_points]), n
    )
    if len(designs) == n and np.abs(designs - first).max() >= DISTINCT:
        return designs
    others = [
        near(target_point) if exact_from is None else exact_from(target_point).u
        for target_point in map(slab.nearest, target_points)
    ]
    return _spread_out(first, np.array(others), n)


def _spread_out(first: Array, candidates: Array, n: int) -> Array:
    """Each next row is the candidate farthest from those already taken."""
    taken, distances = [first], np.full(len(candidates), np.inf)
    while len(taken) < n:
        distances = np.minimum(distances, np.linalg.norm(candidates - taken[-1], axis=1))
        if distances.max() <= SAME:
            break
        taken.append(candidates[distances.argmax()])
    return np.array(taken)
