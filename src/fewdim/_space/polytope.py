"""A box cut by linear constraints: its nearest points, and random walks within it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import Bounds, LinearConstraint, milp, nnls

from fewdim._math.arrays import Array

# A point this near to a constraint meets it. The box is about 1 wide, and A has rows of length 1.
TOLERANCE = 1e-10
# A projection aims this far inside an inequality, so that round-off does not carry it out again.
MARGIN = 1e-13
# Steps of a walk for each of its dimensions. After these, the walkers have forgotten their start.
STEPS = 30
# Linear programs are solved to about this.
FLAT = 1e-7


@dataclass(frozen=True, eq=False)
class Polytope:
    """The z with ``low <= z <= high`` and ``A z <= b``, with equality in the rows `equal`."""

    A: Array
    b: Array
    equal: Array
    low: Array
    high: Array

    def slack(self, Z: Array) -> Array:
        """(n, constraints): ``b - A z``."""
        return np.asarray(self.b - Z @ self.A.T)

    def meets(self, Z: Array) -> Array:
        """Whether each row meets the linear constraints."""
        excess = Z @ self.A.T - self.b
        return np.asarray((np.where(self.equal, abs(excess), excess) <= TOLERANCE).all(axis=1))

    def nearest(self, Z: Array, held: Array | None = None) -> Array:
        """Each row's nearest point with the same columns `held`. If none, it fails `meets`."""
        free = np.ones(len(self.low), dtype=bool) if held is None else ~held
        low, high, identity = self.low[free], self.high[free], np.eye(free.sum())
        found = np.where(free, Z.clip(self.low, self.high), Z)
        # The walls ``G s <= H`` for a step s from each row. An equality is two of them.
        A, room = self.A[:, free], self.b - Z @ self.A.T
        G = np.vstack([A, -A[self.equal], identity, -identity])
        H = np.hstack([room, -room[:, self.equal], high - Z[:, free], Z[:, free] - low]) + MARGIN
        inward = np.r_[2 * MARGIN * ~self.equal, np.zeros(len(G) - len(A))]
        for margins in (inward, 0) if free.any() else ():  # a flat polytope has no inside
            rows = np.flatnonzero(~self.meets(found))
            steps = np.reshape([_shortest(G, h) for h in H[rows] - margins], (-1, len(low)))
            found[np.ix_(rows, free)] = np.clip(Z[np.ix_(rows, free)] + steps, low, high)
        return found

    def extreme(self, costs: Array, steps: Array | None = None) -> Array | None:
        """The point of least ``costs @ z``, or None if there is no point at all.

        Where `steps` is positive, z is a whole number of steps above `low`.
        """
        steps = np.zeros(len(costs)) if steps is None else steps
        unit, b = np.where(steps > 0, steps, 1), self.b - self.A @ self.low
        counts = milp(
            costs * unit,
            integrality=steps > 0,
            bounds=Bounds(0, (self.high - self.low) / unit + TOLERANCE * (steps > 0)),
            constraints=LinearConstraint(self.A * unit, np.where(self.equal, b, -np.inf), b),
            options={"mip_rel_gap": 1.0},  # any whole point will do
        ).x
        return None if counts is None else np.asarray(self.low + counts * unit)

    @cached_property
    def _shape(self) -> tuple[Array, Array, Array, Array]:
        """Some vertices, a basis of the directions that stay inside, and the walls ``G z <= h``."""
        identity = np.eye(len(self.low))
        G, h = np.vstack([self.A, identity, -identity]), np.r_[self.b, self.high, -self.low]
        vertices = np.array([self.extreme(wall) for wall in G])
        # A wall that even the farthest vertex touches is an equality, declared or not.
        flat = h - np.sum(G * vertices, axis=1) < FLAT
        flat[: len(self.b)] |= self.equal
        return vertices, null_space(G[flat]) if flat.any() else identity, G[~flat], h[~flat]

    def walk(
        self, n: int, log_density: Callable[[Array], Array], rng: np.random.Generator
    ) -> Array:
        """n random points with this density, by hit-and-run with Metropolis's rule.

        After a first few steps, a walker moves along the line between two others, so that a thin
        polytope is crossed as quickly as a round one.
        """
        vertices, basis, G, h = self._shape
        Z = rng.dirichlet(np.ones(len(vertices)), n) @ vertices
        density, dimension = log_density(Z), basis.shape[1]
        for step in range(STEPS * dimension):
            if step <= dimension:
                D = rng.standard_normal((n, dimension)) @ basis.T
            else:
                others = Z[rng.permutation(n)]
                D = (others - np.roll(others, 1, axis=0)) @ basis @ basis.T
            rates = (D @ G.T) / np.maximum(h - Z @ G.T, MARGIN)
            back, forth = np.minimum(rates.min(1), -MARGIN), np.maximum(rates.max(1), MARGIN)
            trial = Z + rng.uniform(1 / back, 1 / forth)[:, None] * D
            new = log_density(trial)
            taken = new + rng.exponential(size=n) >= density
            Z[taken], density[taken] = trial[taken], new[taken]
        return Z


def _shortest(G: Array, h: Array) -> Array:
    """The shortest s with ``G s <= h``, by Lawson and Hanson's method, or 0 if there is none."""
    E, f = -np.vstack([G.T, h]), np.r_[np.zeros(G.shape[1]), 1.0]
    with suppress(RuntimeError, ValueError):  # it gives up on some systems that have no solution
        residual = E @ nnls(E, f)[0] - f
        if -residual[-1] > TOLERANCE:
            return np.asarray(-residual[:-1] / residual[-1])
    return np.zeros(G.shape[1])
