"""The values that the inputs named in constraints may take together."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fewdim._math.arrays import Array, squared_distances
from fewdim._space.constraints import Constraint
from fewdim._space.inputs import Input
from fewdim._space.polytope import TOLERANCE, Polytope
from fewdim._text.wording import named

# Combinations of whole numbers that are still listed one by one.
MAX_LISTED = 200_000
# Allowed points kept for the rows that rounding cannot bring inside.
ANCHORS = 256
# An input's scale is its range without this much probability at each end, where it has a tail.
OUTER = 1e-3
# Farther into an endless tail, a probability holds too few of a value's digits for an equality.
FARTHEST = 1e-5


class Region:
    """Linear constraints on some inputs, of which some may be whole numbers.

    Rows U are on the unit cube. The constraints are linear in Z, the inputs' own values, shifted
    and scaled to a range of about 1. Distances are measured there too.
    """

    def __init__(self, inputs: Sequence[Input], constraints: Sequence[Constraint]) -> None:
        A = np.array([constraint.weights for constraint in constraints])
        #: Which of the inputs are named, and so make the columns of U and Z here.
        self.columns = np.flatnonzero(A.any(axis=0))
        self._inputs = [inputs[at] for at in self.columns.tolist()]
        A, b = A[:, self.columns], np.array([constraint.bound for constraint in constraints])
        ends = np.array([_ends(item) for item in self._inputs]).reshape(-1, 4).T
        self._origin, self._scale = ends[2], ends[3] - ends[2]
        A, b = A * self._scale, b - A @ self._origin
        lengths = np.where(A.any(axis=1), np.linalg.norm(A, axis=1), 1)
        self.equal = np.array([constraint.is_equality for constraint in constraints])
        low, high = (ends[:2] - self._origin) / self._scale
        self._polytope = Polytope(A / lengths[:, None], b / lengths, self.equal, low, high)
        self._steps = np.array([item.step for item in self._inputs]) / self._scale
        self._whole = self._steps > 0
        self._first = self._any_point()
        if not len(self._first):
            texts = dict.fromkeys(constraint.text for constraint in constraints)
            raise ValueError(f"No values within the inputs' ranges meet {named(texts)}.")

    def allowed(self, U: Array) -> Array:
        return self._polytope.meets(self._scaled(U))

    def slack(self, U: Array) -> Array:
        """(n, constraints): ``b - A z``."""
        return np.asarray(self._polytope.b - self._scaled(U) @ self._polytope.A.T)

    def repair(self, U: Array, hold_whole: bool) -> Array:
        """Allowed rows near to U. With whole numbers, they need not be the very nearest."""
        Z = self._polytope.nearest(self._scaled(U), self._whole & hold_whole)
        if self._whole.any():
            Z = self._made_whole(Z)
        if (lost := ~self._polytope.meets(Z)).any():
            anchors = self._anchors[squared_distances(Z[lost], self._anchors).argmin(axis=1)]
            moved = self._polytope.nearest(np.where(self._whole, anchors, Z[lost]), self._whole)
            Z[lost] = np.where(self._polytope.meets(moved)[:, None], moved, anchors)
        return self._unit(Z)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """n random allowed rows, with the inputs' own distributions as far as those allow."""
        if self.listed is not None:
            return self.listed[rng.integers(len(self.listed), size=n)]
        Z = self._polytope.walk(n, self._log_density, rng)
        return self.repair(self._unit(Z), hold_whole=False)

    @cached_property
    def listed(self) -> Array | None:
        """Every allowed row, if all the inputs are ranges of whole numbers and the rows are few."""
        if any(item.kind != "integer" for item in self._inputs):
            return None
        p, Z = self._polytope, np.zeros((1, 0))
        least, most = np.sort([p.A * p.low, p.A * p.high], axis=0)
        for at, item in enumerate(self._inputs):
            if len(Z) * item.count > 10 * MAX_LISTED:
                return None
            values = np.linspace(0, 1, len(item.values))
            Z = np.c_[np.repeat(Z, len(values), axis=0), np.tile(values, len(Z))]
            room = p.b - Z @ p.A[:, : at + 1].T
            fits = room >= least[:, at + 1 :].sum(axis=1) - TOLERANCE
            fits &= ~p.equal | (room <= most[:, at + 1 :].sum(axis=1) + TOLERANCE)
            if len(Z := Z[fits.all(axis=1)]) > MAX_LISTED:
                return None
        return self._unit(Z)

    def _made_whole(self, Z: Array) -> Array:
        """Round all at once, and where that breaks a constraint, one input after another."""
        rounded = self._polytope.nearest(self._rounded(Z), self._whole)
        broken = ~self._polytope.meets(rounded)
        held, rest = np.zeros_like(self._whole), Z[broken]
        for at in np.flatnonzero(self._whole) if broken.any() else ():
            held[at] = True
            near, far = rest.copy(), rest.copy()
            near[:, at] = self._rounded(rest)[:, at]
            far[:, at] = near[:, at] + self._steps[at] * np.sign(rest[:, at] - near[:, at])
            rest = self._polytope.nearest(near, held)
            wrong = ~self._polytope.meets(rest)
            rest[wrong] = self._polytope.nearest(far[wrong], held)
        rounded[broken] = self._rounded(rest)
        return rounded

    def _rounded(self, Z: Array) -> Array:
        low, steps = self._polytope.low, np.where(self._whole, self._steps, 1)
        rounded = np.where(self._whole, low + np.round((Z - low) / steps) * steps, Z)
        return np.asarray(np.clip(rounded, low, self._polytope.high))

    def _any_point(self) -> Array:
        """One allowed row of Z, or none."""
        Z = np.zeros((1, len(self.columns)))
        if len(self.columns):
            if (z := self._polytope.extreme(Z[0], self._steps)) is None:
                return Z[:0]
            Z = self._polytope.nearest(self._rounded(z[None]), self._whole)
        return np.asarray(Z[self._polytope.meets(Z)])

    @cached_property
    def _anchors(self) -> Array:
        rng = np.random.default_rng(0)
        if self.listed is not None:
            return self._scaled(rng.permutation(self.listed)[: 16 * ANCHORS])
        Z = self._made_whole(self._polytope.walk(ANCHORS, self._log_density, rng))
        return np.vstack([self._first, Z[self._polytope.meets(Z)]])

    def _log_density(self, Z: Array) -> Array:
        total = np.zeros(len(Z))
        for item, x in zip(self._inputs, (self._origin + Z * self._scale).T, strict=True):
            if item.kind == "log":
                total -= np.log(np.maximum(x, item.low))
            elif item.kind == "distribution":
                total += item.distribution.logpdf(x)
            elif item.kind == "discrete":
                total += item.distribution.logpmf(np.round(x))
        return total

    def _scaled(self, U: Array) -> Array:
        X = np.empty_like(U)
        for at, item in enumerate(self._inputs):
            X[:, at] = item.value(U[:, at])
        return np.asarray((X - self._origin) / self._scale)

    def _unit(self, Z: Array) -> Array:
        U = np.empty_like(Z)
        for at, item in enumerate(self._inputs):
            x = np.clip(self._origin[at] + Z[:, at] * self._scale[at], item.low, item.high)
            U[:, at] = item.snapped(item.unit(np.round(x) if item.step else x))
        return U


def _ends(item: Input) -> list[float]:
    """An input's bounds, and then the ends of the range that scales it."""
    if item.kind == "distribution":
        cuts = np.isinf(item.distribution.support()) * FARTHEST
        return list(item.value(np.array([cuts[0], 1 - cuts[1], OUTER, 1 - OUTER])))
    return [item.low, item.high] * 2
