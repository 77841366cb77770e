"""A box cut by rules that are not all linear: near points, and random walks within it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewdim._math.arrays import Array

# A rule is met if its sides differ by no more than this share of their size.
TOLERANCE = 1e-13
# A projection aims this far inside an inequality, on the cube.
MARGIN = 1e-11
# Newton's steps: how many at most, the longest on the cube, and that of the finite differences.
ITERATIONS = 40
LONGEST = 0.3
DIFFERENCE = 1e-7
# With this, rules that are parallel to within the finite differences' error count as one.
DAMPING = 1e-8
# Steps of a walk for each of its dimensions, and the decades that their lengths span.
STEPS = 30
DECADES = 3
# The excess of a rule that has no value at a point, as where it takes the root of a negative.
UNDEFINED = 1e6


@dataclass(frozen=True, eq=False)
class CurvedSet:
    """The z with ``low <= z <= high`` that meet m rules. It has the methods of a `Polytope`.

    It moves on a cube T, which is linear in z, or in ``log(z + shift)`` where `shift` is positive.
    """

    sides: Callable[[Array], Array]  #: (2, n, m) from Z: left <= right, or less, or equal
    equal: Array
    strict: Array
    low: Array
    high: Array
    shift: Array
    prior: Callable[[int, np.random.Generator], Array]  #: n rows Z that ignore the rules

    def slack(self, Z: Array) -> Array:
        """(n, m): right less left, in units of its usual change across the cube."""
        return np.asarray(np.nan_to_num(-self._excess(Z) / self._sizes, nan=-UNDEFINED))

    def meets(self, Z: Array) -> Array:
        return np.asarray(~self._broken(Z)[1].any(axis=1))

    def nearest(self, Z: Array, held: Array | None = None) -> Array:
        """A near point for each row, with the same columns `held`. If none, it fails `meets`.

        Each of Newton's steps is the shortest that mends the linearised rules which are broken, or
        were at the last step. Columns that it would push out of the box stay at their bounds.
        """
        free = np.ones(len(self.low), dtype=bool) if held is None else ~held
        Z = np.where(free, Z.clip(self.low, self.high), Z)
        rows, before = np.arange(len(Z)), np.zeros((len(Z), len(self.equal)), dtype=bool)
        for _ in range(ITERATIONS if free.any() else 0):
            excess, broken = self._broken(Z[rows])
            going = broken.any(axis=1) & np.isfinite(excess).all(axis=1)
            rows, excess, broken, before = (a[going] for a in (rows, excess, broken, before))
            if not len(rows):
                break
            T = self._cube(Z[rows])
            J = self._slopes(T) * free * (broken | before | self.equal)[..., None]
            lengths = np.linalg.norm(J, axis=2)
            lengths[lengths == 0] = np.inf
            J, gaps = J / lengths[..., None], excess / lengths + MARGIN * ~self.equal
            step = _shortest(J, gaps)
            outward = ((T <= 0) & (step < 0)) | ((T >= 1) & (step > 0))
            again = outward.any(axis=1)
            step[again] = _shortest(J[again] * ~outward[again, None], gaps[again])
            step *= LONGEST / abs(step).max(axis=1, keepdims=True, initial=LONGEST)
            moved = (T + step).clip(0, 1)
            Z[rows] = np.where(free, self._box(moved), Z[rows])
            going = (moved != T).any(axis=1)
            rows, before = rows[going], broken[going]
        return Z

    def walk(
        self, n: int, log_density: Callable[[Array], Array], rng: np.random.Generator
    ) -> Array:
        """n random points, which fail `meets` only if none was found.

        They are draws from the prior, projected on the set. Without equalities, they then walk to
        this density by Metropolis's rule, each along the line between two others.
        """
        Z = self.nearest(self.prior(n, rng))
        if not (found := self.meets(Z)).any():
            return Z
        Z[~found] = rng.choice(Z[found], n - found.sum())
        if self.equal.any():
            return Z

        def on_cube(Z: Array) -> Array:
            return np.asarray(log_density(Z) + np.log((Z + self.shift)[:, self.shift > 0]).sum(1))

        T, density = self._cube(Z), on_cube(Z)
        for _ in range(STEPS * Z.shape[1]):
            others = T[rng.permutation(n)]
            D = others - np.roll(others, 1, axis=0) + rng.normal(0, 10.0**-DECADES, T.shape)
            trial = T + D * 10 ** rng.uniform(-DECADES, 1, (n, 1)).clip(max=0)
            moved = self._box(trial.clip(0, 1))
            new = on_cube(moved)
            taken = ((trial >= 0) & (trial <= 1)).all(axis=1) & self.meets(moved)
            taken &= new + rng.exponential(size=n) >= density
            T[taken], Z[taken], density[taken] = trial[taken], moved[taken], new[taken]
        return Z

    def _excess(self, Z: Array) -> Array:
        """(n, m): left less right, or NaN."""
        return self._broken(Z, 0)[0]

    def _broken(self, Z: Array, sizes: Array | float | None = None) -> tuple[Array, Array]:
        """(n, m) each: the excess, and whether it breaks the rule."""
        sides = self.sides(Z)
        left, right = np.where(np.isfinite(sides), sides, np.nan)
        excess, allowance = left - right, TOLERANCE * (abs(left) + abs(right))
        # Beside a side of 0, an equality's round-off is that of the terms which cancel.
        sizes = self._sizes if sizes is None else sizes
        allowance += TOLERANCE * sizes * (self.equal & (left * right == 0))
        met = np.where(self.equal, abs(excess), excess) <= allowance
        return excess, ~np.where(self.strict, excess < -allowance, met)

    def _slopes(self, T: Array) -> Array:
        """(n, m, d) of the excess on the cube, with 0 where there is none."""
        n, d = T.shape
        steps = np.where(T > 0.5, -DIFFERENCE, DIFFERENCE)
        around = T[:, None] + steps[:, None] * np.eye(d + 1, d, -1)
        excess = self._excess(self._box(around.reshape(-1, d))).reshape(n, d + 1, -1)
        slopes = (excess[:, 1:] - excess[:, :1]) / steps[..., None]
        return np.asarray(np.nan_to_num(slopes).swapaxes(1, 2))

    @cached_property
    def _sizes(self) -> Array:
        """(m,) the median length of each rule's gradient, or 1."""
        T = self._cube(self.prior(64, np.random.default_rng(0)))
        sizes = np.median(np.linalg.norm(self._slopes(T), axis=2), axis=0)
        return np.where(sizes > 0, sizes, 1)

    def _warped(self, Z: Array) -> Array:
        logged = self.shift > 0
        return np.where(logged, np.log1p(np.maximum(Z, 0) / np.where(logged, self.shift, 1)), Z)

    @cached_property
    def _ends(self) -> Array:
        return self._warped(np.array([self.low, self.high]))

    def _cube(self, Z: Array) -> Array:
        low, high = self._ends
        return np.asarray((self._warped(Z) - low) / (high - low))

    def _box(self, T: Array) -> Array:
        (low, high), logged = self._ends, self.shift > 0
        W = low + T * (high - low)
        return np.where(T == 1, self.high, np.where(logged, self.shift * np.expm1(W * logged), W))


def _shortest(J: Array, gaps: Array) -> Array:
    """(n, d): the shortest s that brings ``J s + gaps`` nearest to 0, for J (n, m, d)."""
    normal = J @ J.swapaxes(1, 2) + DAMPING * np.eye(J.shape[1])
    return np.asarray(-(J.swapaxes(1, 2) @ np.linalg.solve(normal, gaps[..., None]))[..., 0])
