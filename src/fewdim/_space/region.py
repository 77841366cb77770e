"""The values that the inputs named in constraints may take together."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import softmax

from fewdim._math.arrays import Array, squared_distances
from fewdim._space.constraints import Constraint
from fewdim._space.copula import Copula
from fewdim._space.curved import CurvedSet
from fewdim._space.grids import Levels
from fewdim._space.inputs import OUTER, Input
from fewdim._space.polytope import TOLERANCE, Polytope

# Combinations of whole numbers that are still listed one by one.
MAX_LISTED = 200_000
# Allowed points kept for the rows that rounding cannot bring inside.
ANCHORS = 256
# Random points from which an allowed one is sought, before there is taken to be none.
SEARCHED = 2048
# A strict linear inequality is moved this far inward, which is well past the tolerance.
STRICT = 10 * TOLERANCE
# Curved rules see an input on a logarithmic scale if its bounds have at least this ratio.
WIDE = 100
# Past this ratio, a logarithmic input's least values are lost in a polytope's tolerance.
TOO_WIDE = 1e5
# Farther into an endless tail, a probability holds too few of a value's digits for an equality.
FARTHEST = 1e-5
# Listed rows take their correlation from a pool of this many times as many as are drawn.
RESAMPLED = 64


class Region:
    """Constraints on some inputs, of which some may have steps or levels.

    Rows U are on the unit cube. Linear constraints are linear in Z, the inputs' own values, shifted
    and scaled to a range of about 1. Distances are measured there too.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        constraints: Sequence[Constraint],
        copula: Copula | None = None,
    ) -> None:
        A = np.array([constraint.weights for constraint in constraints])
        #: Which of the inputs are named, and so make the columns of U and Z here.
        self.columns = np.flatnonzero(A.any(axis=0))
        self._inputs = [inputs[at] for at in self.columns.tolist()]
        self._copula = (copula or Copula(np.eye(len(inputs)))).among(self.columns)
        self._names, self._constraints = [item.name for item in inputs], constraints
        self._whole = np.array([item.step > 0 for item in self._inputs], dtype=bool)
        A = A[:, self.columns]
        # Rounding cannot mend a rule that names no continuous input, so that is judged as written.
        judged = np.count_nonzero(A[:, ~self._whole], axis=1) == 0
        self._exact = [c for c, ok in zip(constraints, judged, strict=True) if ok]
        ends = np.array([_ends(item) for item in self._inputs], dtype=float).reshape(-1, 4).T
        self._origin, self._scale = ends[2], ends[3] - ends[2]
        self.equal = np.array([constraint.is_equality for constraint in constraints])
        strict = np.array([constraint.is_strict for constraint in constraints])
        low, high = (ends[:2] - self._origin) / self._scale
        self._set: Polytope | CurvedSet
        too_wide = any(i.kind == "log" and i.high > TOO_WIDE * i.low for i in self._inputs)
        # Only a polytope's walk follows the distributions along an equality.
        if all(each.is_linear for each in constraints) and (self.equal.any() or not too_wide):
            b = np.array([constraint.bound for constraint in constraints])
            A, b = A * self._scale, b - A @ self._origin
            lengths = np.where(A.any(axis=1), np.linalg.norm(A, axis=1), 1)
            b = b / lengths - STRICT * (strict & A.any(axis=1))
            self._set = Polytope(A / lengths[:, None], b, self.equal, low, high)
        else:
            logged = (low == 0) & (ends[0] > 0) & (ends[1] >= WIDE * ends[0])
            shift = logged * self._origin / self._scale
            self._set = CurvedSet(self._sides, self.equal, strict, low, high, shift, self._prior)
        self._first = self._any_point()
        self.is_empty = not len(self._first)

    def allowed(self, U: Array) -> Array:
        return self._meets(self._scaled(U))

    def slack(self, U: Array) -> Array:
        """(n, constraints): the room that each leaves."""
        return self._set.slack(self._scaled(U))

    def repair(self, U: Array, hold_whole: bool) -> Array:
        """Allowed rows near to U. With steps or curved rules, they need not be the very nearest."""
        return self._repaired(self._scaled(U), hold_whole)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """n random allowed rows, with the inputs' own distributions as far as those allow."""
        if self.listed is None:
            return self._repaired(self._set.walk(n, self._log_density, rng), hold_whole=False)
        if not self._copula.linked.any():
            return self._of_listed(self.listed, n, rng)
        pool = self._of_listed(self.listed, RESAMPLED * n, rng)
        return rng.choice(pool, n, p=softmax(self._copula.log_density(self.unsnapped(pool, rng))))

    def unsnapped(self, U: Array, rng: np.random.Generator) -> Array:
        return np.column_stack(
            [i.unsnapped(u, rng) for i, u in zip(self._inputs, U.T, strict=True)]
        )

    def _of_listed(self, listed: Array, n: int, rng: np.random.Generator) -> Array:
        """n of these rows, by the chances that they would have if the inputs were independent."""
        if all(item.values for item in self._inputs):
            return listed[rng.integers(len(listed), size=n)]
        X, chances = self._values(self._scaled(listed)), np.ones(len(listed))
        for item, x in zip(self._inputs, X.T, strict=True):
            chances *= 1 if item.values else item.distribution.pmf(x)
        return rng.choice(listed, n, p=chances / chances.sum())

    @cached_property
    def listed(self) -> Array | None:
        """Every allowed row, if no input is continuous and the rows are few."""
        if not self._whole.all():
            return None
        Z = np.zeros((1, 0))
        for at, item in enumerate(self._inputs):
            if len(Z) * item.count > 10 * MAX_LISTED:
                return None
            values = (item.grid.at(np.arange(item.count)) - self._origin[at]) / self._scale[at]
            Z = np.c_[np.repeat(Z, len(values), axis=0), np.tile(values, len(Z))]
            if isinstance(p := self._set, Polytope):  # drop rows that no later input can mend
                least, most = np.sort([p.A * p.low, p.A * p.high], axis=0)[:, :, at + 1 :].sum(2)
                room = p.b - Z @ p.A[:, : at + 1].T
                fits = (room >= least - TOLERANCE) & (~p.equal | (room <= most + TOLERANCE))
                Z = Z[fits.all(axis=1)]
        Z = Z[self._meets(Z)]
        return self._unit(Z) if len(Z) <= MAX_LISTED else None

    def _meets(self, Z: Array) -> Array:
        """Whether each row is allowed, if it stands at levels."""
        met = self._set.meets(Z)
        if self._exact:
            X = self._among_all(self._values(Z))
            met &= np.all([rule.holds(self._names, X) for rule in self._exact], axis=0)
        return met

    def _repaired(self, Z: Array, hold_whole: bool) -> Array:
        Z = self._set.nearest(Z, self._whole & hold_whole)
        if self._whole.any():
            Z = self._made_whole(Z)
        if (lost := ~self._meets(Z)).any():
            anchors = self._anchors[squared_distances(Z[lost], self._anchors).argmin(axis=1)]
            moved = self._set.nearest(np.where(self._whole, anchors, Z[lost]), self._whole)
            Z[lost] = np.where(self._meets(moved)[:, None], moved, anchors)
        return self._unit(Z)

    def _made_whole(self, Z: Array) -> Array:
        """Round all at once, and where that breaks a constraint, one input after another."""
        rounded = self._set.nearest(self._rounded(Z), self._whole)
        broken = ~self._meets(rounded)
        held, rest = np.zeros_like(self._whole), Z[broken]
        for at in np.flatnonzero(self._whole) if broken.any() else ():
            held[at] = True
            meets = self._meets if (held == self._whole).all() else self._set.meets
            start, wrong = rest.copy(), np.ones(len(rest), dtype=bool)
            side = np.where(start[:, at] < self._rounded(start)[:, at], -1, 1)
            for shift in (0, 1, -1):  # the nearest value, and then its neighbours
                trial = start[wrong]
                trial[:, at] = self._rounded(trial, shift * side[wrong])[:, at]
                rest[wrong] = self._set.nearest(trial, held)
                wrong[wrong] = ~meets(rest[wrong])
        rounded[broken] = self._rounded(rest)
        return rounded

    def _rounded(self, Z: Array, shift: Array | int = 0) -> Array:
        whole = (self._values(Z, shift) - self._origin) / self._scale
        return np.where(self._whole, whole, Z.clip(self._set.low, self._set.high))

    def _any_point(self) -> Array:
        """One allowed row of Z, or none."""
        Z = np.zeros((1, len(self.columns)))
        if not len(self.columns):
            return np.asarray(Z[self._meets(Z)])
        if isinstance(self._set, Polytope):
            steps = [0 if i.step and isinstance(i.grid, Levels) else i.step for i in self._inputs]
            if (z := self._set.extreme(Z[0], np.array(steps) / self._scale)) is None:
                return Z[:0]
            if self._meets(Z := self._made_whole(z[None]))[0]:
                return Z
        if self.listed is not None:
            return self._scaled(self.listed[:1])
        Z = self._made_whole(self._set.nearest(self._prior(SEARCHED, np.random.default_rng(0))))
        return np.asarray(Z[self._meets(Z)][:1])

    @cached_property
    def _anchors(self) -> Array:
        rng = np.random.default_rng(0)
        if self.listed is not None:
            return self._scaled(rng.permutation(self.listed)[: 16 * ANCHORS])
        Z = self._made_whole(self._set.walk(ANCHORS, self._log_density, rng))
        return np.vstack([self._first, Z[self._meets(Z)]])

    def _prior(self, n: int, rng: np.random.Generator) -> Array:
        return self._scaled(self._copula.correlated(rng.random((n, len(self._inputs)))))

    def _log_density(self, Z: Array) -> Array:
        """That of Z. A level's probability is spread over the values that are nearest to it."""
        total = np.zeros(len(Z))
        if self._copula.linked.any():
            total += self._copula.log_density(self._unit(Z))
        for item, x in zip(self._inputs, (self._origin + Z * self._scale).T, strict=True):
            if item.kind == "log":
                total -= np.log(np.maximum(x, item.low))
            elif item.kind == "distribution":
                total += item.distribution.logpdf(x)
            elif item.kind == "discrete":
                total += np.log(item.distribution.pmf(item.nearest(x)) + np.finfo(float).tiny)
            if item.step and isinstance(item.grid, Levels):
                total -= np.log(item.nearest(x, 1) - item.nearest(x, -1))
        return total

    def _sides(self, Z: Array) -> Array:
        X = self._among_all(self._origin + Z * self._scale)
        return np.stack([rule.sides(self._names, X) for rule in self._constraints], axis=-1)

    def _among_all(self, X: Array) -> Array:
        """These columns, with zeros for the inputs that no constraint names."""
        full = np.zeros((len(X), len(self._names)))
        full[:, self.columns] = X
        return full

    def _values(self, Z: Array, shift: Array | int = 0) -> Array:
        """In the inputs' own units, and at their nearest levels."""
        X = self._origin + Z * self._scale
        for at, item in enumerate(self._inputs):
            x = X[:, at].clip(item.low, item.high)
            X[:, at] = item.nearest(x, shift) if item.step else x
        return np.asarray(X)

    def _scaled(self, U: Array) -> Array:
        X = np.empty_like(U)
        for at, item in enumerate(self._inputs):
            X[:, at] = item.value(U[:, at])
        return np.asarray((X - self._origin) / self._scale)

    def _unit(self, Z: Array) -> Array:
        U, X = np.empty_like(Z), self._values(Z)
        for at, item in enumerate(self._inputs):
            U[:, at] = item.snapped(item.unit(X[:, at]))
        return U


def _ends(item: Input) -> list[float]:
    """An input's bounds, and then the ends of the range that scales it."""
    if item.kind == "distribution":
        cuts = np.isinf(item.distribution.support()) * FARTHEST
        return list(item.value(np.array([cuts[0], 1 - cuts[1], OUTER, 1 - OUTER])))
    return [item.low, item.high] * 2
