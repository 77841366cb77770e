"""Designs with the least, the greatest or a given response, and others that are as good."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq

from fewdim._design.maximise import Ball, climb, maximise
from fewdim._design.suggestions.response import Response
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain
from fewdim._space.polytope import Polytope

# Random designs of each of two kinds that are scored, and the best of them that are refined.
SCATTERED, STARTS = 512, 8
# How far a scattered design goes along the indices, in box widths: from near the middle to so
# far that clipping makes it a corner.
REACH = (0.05, 100.0)
# Combinations of whole numbers and choices that are tried for a value, the most promising first.
COMBINATIONS = 32
# Steps along a path at which its first crossing of a value is looked for.
PATH_STEPS = 33
# Responses count as the same within this share of their standard deviation over the space.
SAME = 1e-7
# Indices count as the same within this share of their range, which is over round-off.
DRIFT = 1e-10
# At a corner no other design has the same indices. Others may then be worse by this share.
NEARLY = 0.01
# Prices on that loss, from one that holds no input back to one that holds all, in steps of 5%.
PRICES = np.geomspace(1e-4, 1e6, 480)
# Designs that differ by less than this share of every input's range are not worth choosing among.
DISTINCT = 0.05
# Candidates beyond the number asked for, to choose well spread ones from.
SPARE = 24


@dataclass(frozen=True)
class _Scaled:
    """The response times a factor, as an `Acquisition`."""

    response: Response
    factor: float

    def __call__(self, U: Array) -> Array:
        return self.factor * self.response(U)

    def with_slope(self, u: Array) -> tuple[float, Array]:
        value, slope = self.response.with_slope(u)
        return self.factor * value, self.factor * slope[~self.response.surrogate.domain.unordered]


class Search:
    """Local searches from the best of many scattered designs. A design is a row u of the cube."""

    def __init__(self, response: Response, domain: Domain, rng: np.random.Generator) -> None:
        self.response, self.domain, self._rng = response, domain, rng
        self._everywhere = Ball(domain, np.zeros(domain.dimension), np.inf)
        anywhere = rng.random((SCATTERED, domain.dimension))
        # Uniform draws of many inputs all have indices near the middle, so more go outward.
        outward = rng.standard_normal((SCATTERED, response.slopes.shape[1])) @ response.slopes.T
        outward /= np.abs(outward).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        outward = (0.5 + outward * np.geomspace(*REACH, SCATTERED)[:, None]).clip(0, 1)
        self._U = domain.repair(np.r_[anywhere, np.where(domain.unordered, anywhere, outward)])
        self._levels = response(self._U)
        #: The standard deviation of the response over the space.
        self._spread = float(self._levels[:SCATTERED].std()) or 1.0

    def extreme(self, sign: int) -> Array:
        """The greatest design if `sign` is 1, and the least if it is -1."""
        goal = _Scaled(self.response, sign / self._spread)
        best_of = partial(
            maximise, goal, self._everywhere, seen=self._U[:0], starts=STARTS, precise=True
        )
        best, score = best_of(self._U)
        while not self.domain.continuous.all():
            rival, rival_score = best_of(self._neighbours(best))
            if rival_score <= score + SAME:
                break
            best, score = rival, rival_score
        return best

    def bracket(self, level: float, extremes: Array) -> Array | None:
        """(2, d) designs below and above `level` that share their whole numbers and choices."""
        domain, U = self.domain, np.r_[self._U, extremes]
        nearest = self._U[np.argsort(np.abs(self._levels - level))]
        firsts = np.unique(nearest * ~domain.continuous, axis=0, return_index=True)[1]
        for u in [*nearest[np.sort(firsts)[:COMBINATIONS]], *extremes]:
            starts = np.r_[[u], np.where(domain.continuous, U, u)]
            starts = starts[domain.meets_constraints(starts)]
            ends = np.array([self._climbed(starts, sign) for sign in (-1, 1)])
            below, above = self._like(ends)
            if below <= level <= above:
                return ends
        return None

    def crossing(self, start: Array, level: float, ends: Array) -> Array:
        """The first design with this response on the way from `start` to one of a `bracket`."""
        start = self._moved(ends[0], start[None])[0]
        goal = ends[int(self._like(start[None])[0] < level)]

        def path(steps: Array) -> Array:
            return self._moved(goal, start + np.outer(steps, goal - start))

        steps = np.linspace(0, 1, PATH_STEPS)
        signs = np.sign(self._like(path(steps)) - level)
        if not (past := np.flatnonzero(signs != signs[0])).size:  # the value is at an end
            return np.asarray(goal if signs[0] else start)
        step = brentq(lambda t: self._like(path(t))[0] - level, *steps[[past[0] - 1, past[0]]])
        return np.asarray(path(step)[0])

    def alternatives(
        self, best: Array, centre: Array, n: int, lead: Callable[[Array], Array] | None
    ) -> Array:
        """Up to n distinct designs. The first is nearest the centre; the rest are spread out.

        They have the indices of `best` if there is room for that. If not, `lead` takes a random
        design to the same response; without it, they give up a little of the response.
        """
        first = self._with_same_indices(best, centre[None])[0]
        if n == 1 or not self.domain.continuous.any():
            return np.asarray(first[None])
        targets = self._rng.random((n + SPARE, len(best)))
        designs = _spread_out(first, self._with_same_indices(best, targets), n)
        if len(designs) == n and np.abs(designs - first).max() >= DISTINCT:
            return designs
        lead = lead or partial(self._nearly_as_good, best)
        return _spread_out(first, np.array([lead(u) for u in self._moved(best, targets)]), n)

    def _like(self, U: Array) -> Array:
        """The response at rows that share their whole numbers and choices."""
        return self.response.at_indices(self.response.indices(U))

    def _moved(self, u: Array, targets: Array) -> Array:
        """The allowed designs nearest to `targets` with the whole numbers and choices of u."""
        return self.domain.repair(np.where(self.domain.continuous, targets, u), hold_whole=True)

    def _losses(self, best: Array, U: Array) -> Array:
        """How far each row's response is from the best's, in standard deviations."""
        levels = self._like(np.r_[[best], U])
        return np.asarray(np.abs(levels[1:] - levels[0]) / self._spread)

    def _neighbours(self, u: Array) -> Array:
        """Designs with one other choice, or one whole number changed by a power of 2."""
        parts = []
        for at in np.flatnonzero(~self.domain.continuous):
            m = self.domain.levels[at]
            steps = np.arange(1, m) if self.domain.unordered[at] else 2 ** np.arange(np.log2(m))
            parts.append(u + np.outer(np.r_[steps, -steps] / m, np.arange(len(u)) == at))
        return np.asarray(np.unique(self.domain.repair(np.vstack(parts), hold_whole=True), axis=0))

    def _climbed(self, starts: Array, sign: int) -> Array:
        """The greatest or least design that the continuous inputs lead to from the best start."""
        start = starts[np.argmax(sign * self._like(starts))]
        goal = _Scaled(self.response, sign / self._spread)
        end = climb(goal, self._everywhere, start, self.domain.continuous, precise=True)
        both = self._moved(start, np.array([start, end]))
        return np.asarray(both[np.argmax(sign * self._like(both))])

    def _with_same_indices(self, best: Array, targets: Array) -> Array:
        """The design nearest to each target that has the indices of `best`, or else `best`."""
        domain, slopes = self.domain, self.response.slopes.T
        slopes = slopes / (np.linalg.norm(slopes) or 1)
        # The constraints, taken as straight lines from `best` to the middle of the cube and beyond.
        steps = np.where(best > 0.5, -0.5, 0.5)
        slack = domain.slack(np.r_[[best], best + np.diag(steps)])
        A = np.r_[slopes, -slopes, (slack[0] - slack[1:]).T / steps]
        room = np.r_[np.full(2 * len(slopes), DRIFT), slack[0].clip(0) * ~domain.equalities]
        equal = np.r_[np.zeros(2 * len(slopes), dtype=bool), domain.equalities]
        level_set = Polytope(A, room, equal, -best, 1 - best)
        moves = level_set.nearest((targets - best) * domain.continuous, ~domain.continuous)
        U = self._moved(best, best + moves)
        return np.where(
            (level_set.meets(moves) & (self._losses(best, U) <= SAME))[:, None], U, best
        )

    def _nearly_as_good(self, best: Array, target: Array) -> Array:
        """A design on the way to `target` that has nearly the response of `best`.

        If input j costs c_j on its whole way w_j, the share of that way which minimises
        ``|u - target|² + 2 p cost`` is ``1 - p c_j / w_j²``, or 0. It takes the least price p that
        keeps the true cost low enough, so the inputs that matter least move first. Inputs that a
        constraint ties go their ways in step.
        """
        way, tied = target - best, self.domain.tied
        rates = self._losses(best, best + np.diag(way)) / np.maximum(np.square(way), SAME**2)
        shares = np.where(tied, PRICES[0] / PRICES[:, None], 1 - PRICES[:, None] * rates)
        U = self._moved(best, best + np.r_[shares.clip(0) * way, [0 * way]])
        return np.asarray(U[np.argmax(self._losses(best, U) <= NEARLY)])


def _spread_out(first: Array, candidates: Array, n: int) -> Array:
    """Each next row is the candidate farthest from those already taken."""
    taken, distances = [first], np.full(len(candidates), np.inf)
    while len(taken) < n:
        distances = np.minimum(distances, np.linalg.norm(candidates - taken[-1], axis=1))
        if distances.max() <= SAME:
            break
        taken.append(candidates[distances.argmax()])
    return np.array(taken)
