"""Multistart search of a space for the design with the least, the greatest or a given response."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import LinearConstraint, brentq, minimize

from fewdim._design.suggestions.bounds import DesignBounds
from fewdim._design.suggestions.response import Response
from fewdim._math.arrays import Array

# Random designs of each of two kinds that are scored, and the best of them that are refined.
SCATTERED = 512
STARTS = 8

# How far a scattered design goes along the indices, in box widths: from near the middle to so
# far that clipping makes it a corner.
REACH = (0.05, 100.0)

# The search ends on its slope and not its progress, so that weak inputs reach their bounds too.
DESCENT = {"maxiter": 200, "ftol": 1e-13, "gtol": 1e-8}
CONSTRAINED_DESCENT = {"maxiter": 200, "ftol": 1e-13}

# Rounds of changing the categories one at a time, with a descent after each.
CATEGORY_ROUNDS = 5

# Combinations of categories that are tried for a value, the most promising first.
COMBINATIONS = 32

# Steps along a path at which its first crossing of a value is looked for.
PATH_STEPS = 33


@dataclass(frozen=True)
class Design:
    """A point of a `DesignBounds`, and the response there."""

    u: Array
    codes: Array
    level: float


class Multistart:
    """Local descents from the best of many scattered designs."""

    def __init__(
        self, space: DesignBounds, response: Response, random: np.random.Generator
    ) -> None:
        self.space, self.response = space, response
        # Uniform draws of many inputs all have indices near the middle, so more go outward.
        outward = random.standard_normal((SCATTERED, len(space.slopes))) @ space.slopes
        outward /= np.abs(outward).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        outward *= np.geomspace(*REACH, SCATTERED)[:, None]
        self._U = space.slab.approached(
            np.r_[random.random(outward.shape), np.clip(0.5 + outward, 0, 1)]
        )
        sizes = np.array([len(choice.rows) for choice in space.choices], dtype=int)
        self._codes = random.integers(sizes, size=(len(self._U), len(sizes)))
        self._levels = response(space.indices(self._U, self._codes))
        #: The standard deviation of the response over the space.
        self.spread = float(self._levels[:SCATTERED].std()) or 1.0

    def levels(self, U: Array, codes: Array) -> Array:
        """The response at each row of U, all with the same categories."""
        return self.response(U @ self.space.slopes.T + self.space.offset(codes))

    def extreme(self, sign: int) -> Design:
        """The least design if `sign` is 1, and the greatest if it is -1."""
        starts = np.argsort(sign * self._levels)[:STARTS]
        ends = [self._settled(self._U[i], self._codes[i], sign) for i in starts]
        return min(ends, key=lambda design: sign * design.level)

    def bracket(self, level: float, extremes: list[Design]) -> tuple[Design, Design] | None:
        """Designs with the same categories, one on each side of `level`, if there are any."""
        nearest = self._codes[np.argsort(np.abs(self._levels - level))]
        combinations = list(dict.fromkeys(map(tuple, nearest)))[:COMBINATIONS]
        for combination in combinations + [tuple(design.codes) for design in extremes]:
            codes = np.array(combination, dtype=int)
            U = np.r_[self._U, [design.u for design in extremes]]
            levels = self.levels(U, codes)
            below = self._descended(U[levels.argmin()], codes, 1)
            above = self._descended(U[levels.argmax()], codes, -1)
            if below.level <= level <= above.level:
                return below, above
        return None

    def crossing(self, start: Array, level: float, below: Design, above: Design) -> Design:
        """The first design with this response on the way from `start` to the far side of it."""
        codes = below.codes
        goal = above if self.levels(start[None], codes)[0] < level else below

        def excess(steps: Array) -> Array:
            return self.levels(start + np.outer(steps, goal.u - start), codes) - level

        steps = np.linspace(0, 1, PATH_STEPS)
        signs = np.sign(excess(steps))
        if not (past := np.flatnonzero(signs != signs[0])).size:  # the value is at an end
            return Design(goal.u if signs[0] else start, codes, level)
        step = brentq(lambda t: excess(np.array([t]))[0], *steps[[past[0] - 1, past[0]]])
        return Design(start + step * (goal.u - start), codes, level)

    def _settled(self, u: Array, codes: Array, sign: int) -> Design:
        design = self._descended(u, codes, sign)
        for _ in range(CATEGORY_ROUNDS):
            codes = design.codes.copy()
            for k, choice in enumerate(self.space.choices):
                tried = np.tile(codes, (len(choice.rows), 1))
                tried[:, k] = np.arange(len(tried))
                Z = self.space.indices(np.tile(design.u, (len(tried), 1)), tried)
                codes[k] = np.argmin(sign * self.response(Z))
            if np.array_equal(codes, design.codes):
                break
            design = self._descended(design.u, codes, sign)
        return design

    def _descended(self, u: Array, codes: Array, sign: int) -> Design:
        slopes, offset, factor = self.space.slopes, self.space.offset(codes), sign / self.spread
        slab = self.space.slab
        u = slab.nearest(u)
        start = self.levels(u[None], codes)[0]

        def cost(u: Array) -> tuple[float, Array]:
            z = slopes @ u + offset
            rise = self.response(z[None])[0] - start
            return factor * rise, factor * self.response.gradient(z) @ slopes

        bounds = [(0, 1)] * len(u)
        if 0 < len(slab.normals) < len(u):
            held = LinearConstraint(slab.normals, *[slab.normals @ slab.anchor] * 2)
            found = minimize(
                cost,
                u,
                jac=True,
                method="SLSQP",
                bounds=bounds,
                constraints=held,
                options=CONSTRAINED_DESCENT,
            )
            end = slab.nearest(found.x)
            u = end if cost(end)[0] < 0 else u
        elif len(slab.normals) < len(u):
            u = minimize(cost, u, jac=True, method="L-BFGS-B", bounds=bounds, options=DESCENT).x
        return Design(u, codes, float(self.levels(u[None], codes)[0]))
