"""Designs that a model rates alike, as far apart as the box allows."""

from collections.abc import Callable

import numpy as np

from fewdim._math.arrays import Array
from fewdim._tools.seeking import Design, Search

# How loosely the indices are held, from hardly at all to within round-off.
SLACKS = np.logspace(2, -12, 29)

# Newton steps at each slack, and halvings of one. Each slack starts from the last, so few are used.
NEWTON_STEPS = 20
HALVINGS = 30

# Responses count as the same within this share of their standard deviation over the box.
SAME = 1e-7

# At a corner no other design has the same indices. Others may then be worse by this share.
NEARLY = 0.01

# Designs that differ by less than this share of every input's range are not worth choosing among.
DISTINCT = 0.05

# Candidates beyond the number asked for, to choose well spread ones from.
SPARE = 24


def equal_designs(
    search: Search,
    best: Design,
    n: int,
    random: np.random.Generator,
    exact_from: Callable[[Array], Design] | None = None,
) -> Array:
    """Up to n distinct rows of `u`. The first is nearest the centre; the rest are spread out.

    They have the indices of `best` if the box leaves room for that. If not, `exact_from` leads a
    random design to the same response; without it, they give up a little of the response.
    """

    def gaps(U: Array) -> Array:
        return np.asarray(np.abs(search.levels(U, best.picks) - best.level) / search.spread)

    def toward(wish: Array) -> tuple[Array, Array]:
        """The designs nearest to `wish` that have the same indices, and nearly the same level."""
        path = np.r_[_path(search.box.slopes, best.u, wish), [best.u]]
        missed = gaps(path)
        return path[-2 if missed[-2] <= SAME else -1], path[np.argmax(missed <= NEARLY)]

    first = toward(search.box.centre)[0]
    if n == 1 or not len(first):
        return first[None]
    wishes = random.random((n + SPARE, len(first)))
    same, near = map(np.array, zip(*map(toward, wishes), strict=True))
    designs = _spread_out(first, same, n)
    if len(designs) == n and np.abs(designs - first).max() >= DISTINCT:
        return designs
    others = near if exact_from is None else np.array([exact_from(u).u for u in wishes])
    return _spread_out(first, others, n)


def _spread_out(first: Array, candidates: Array, n: int) -> Array:
    """Each next row is the candidate farthest from those already taken."""
    taken, distances = [first], np.full(len(candidates), np.inf)
    while len(taken) < n:
        distances = np.minimum(distances, np.linalg.norm(candidates - taken[-1], axis=1))
        if distances.max() <= SAME:
            break
        taken.append(candidates[distances.argmax()])
    return np.array(taken)


def _path(slopes: Array, start: Array, wish: Array) -> Array:
    """For each slack s, the u in the cube that minimises ``|u - wish|² + |A (u - start)|² / s``.

    A is `slopes`, scaled. The answer is ``clip(wish - A^T m)``, so Newton's method needs to find
    only the multipliers m, one for each index, however many inputs there are.
    """
    A = slopes / (np.linalg.norm(slopes) or 1.0)

    def dual(m: Array, slack: float) -> tuple[float, Array, Array]:
        u = np.clip(wish - m @ A, 0, 1)
        drift = A @ (u - start)
        return ((u - wish) @ (u - wish) - slack * m @ m) / 2 + m @ drift, drift - slack * m, u

    m, path = np.zeros(len(A)), []
    for slack in SLACKS:
        height, slope, u = dual(m, slack)
        for _ in range(NEWTON_STEPS):
            inside = A[:, (u > 0) & (u < 1)]
            step = np.linalg.solve(inside @ inside.T + slack * np.eye(len(A)), slope)
            if step @ slope <= np.finfo(float).eps * abs(height):
                break
            for _ in range(HALVINGS):
                if (trial := dual(m + step, slack))[0] > height:
                    break
                step /= 2
            else:
                break
            m, (height, slope, u) = m + step, trial
        path.append(u)
    return np.array(path)
