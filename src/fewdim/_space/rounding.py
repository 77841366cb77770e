"""Designs with no more digits than they need, which obey the rules exactly as they are written."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.linalg import qr

from fewdim._math.arrays import Array
from fewdim._space.constraints import Constraint
from fewdim._space.inputs import Input
from fewdim._space.polytope import Polytope

# A value is rounded to this many decimal places of its input's range.
PLACES = 6
# Further places for a design that must keep an equality which the space does not know.
PRECISE = 4
# Further places, tried in turn where the rules leave no room. An equality's solution has the last.
MORE_PLACES = (0, 1, 2, 4, 6, 8)
# How far inside each inequality a design is aimed, in units of the most that a last digit changes
# it. Rounding can undo a half, and an equality's solution can undo more.
MARGINS = (0, 0.51, 1, 2)
NEWTON_STEPS = 3
# The most that a value may move, in last digits. The search takes runs within ten as the same.
FARTHEST = 4


class Rounding:
    """Rounds rows X (n, d) of the free inputs' values."""

    def __init__(self, inputs: Sequence[Input], constraints: Sequence[Constraint]) -> None:
        self._inputs, self._constraints = inputs, constraints
        self._names = [item.name for item in inputs]
        self._low, self._high = np.array([[i.low for i in inputs], [i.high for i in inputs]])
        self._continuous = np.array([not item.step for item in inputs], dtype=bool)
        self._equal = np.array([each.is_equality for each in constraints], dtype=bool)

    def __call__(self, X: Array, allowed: Array, precise: bool) -> Array:
        """Only the rows that are `allowed`, to the search's tolerance, are held to the rules."""
        places = np.zeros(X.shape, dtype=int)
        for at in np.flatnonzero(self._continuous).tolist():
            spans = self._inputs[at].span(X[:, at])
            places[:, at] = np.ceil(PLACES - np.log10(spans).round(PLACES))
        least = PRECISE * precise
        rounded = self._rounded(X, places + least)
        for row in np.flatnonzero(allowed & ~self._obeys(rounded)):
            rounded[row] = self._obeying(X[row], places[row], least)
        return rounded

    def _rounded(self, X: Array, places: Array) -> Array:
        """A value that rounds as a bound does becomes that bound, whatever its digits."""
        pairs = zip(X.ravel().tolist(), places.ravel().tolist(), strict=True)
        rounded = np.reshape([round(x, n) for x, n in pairs], X.shape) + 0.0
        for bound in (self._low, self._high):
            rounded = np.where(abs(X - bound) <= 10.0**-places / 2, bound, rounded)
        return np.where(self._continuous, rounded.clip(self._low, self._high), X)

    def _obeys(self, X: Array) -> Array:
        held = [constraint.holds(self._names, X) for constraint in self._constraints]
        return np.asarray(np.all([np.ones(len(X), dtype=bool), *held], axis=0))

    def _obeying(self, x: Array, places: Array, least: int) -> Array:
        """A short design near x that obeys. Inputs leave their bounds only if they must."""
        inside = self._continuous & (np.minimum(x - self._low, self._high - x) > 10.0**-places / 2)
        farther = []
        tried = [more for more in MORE_PLACES if more >= least]
        for more, moving, margin in product(tried, (inside, self._continuous), MARGINS):
            digit = 10.0 ** -(places + more)
            slopes = self._slopes(x, digit) * moving
            aim = x + digit * self._inward(x, digit, slopes, margin) if margin else x
            y = self._rounded(aim, places + more)
            if self._equal.any():
                y = self._solved(y, places, digit, slopes[self._equal])
            if self._obeys(y[None])[0]:
                if (abs(y - x) <= FARTHEST * 10.0**-places).all():
                    return y
                farther.append(y)
        return min(farther, key=lambda y: (abs(y - x) * 10.0**places).max(), default=x)

    def _excess(self, X: Array) -> Array:
        """(n, constraints): left less right."""
        sides = np.array([constraint.sides(self._names, X) for constraint in self._constraints])
        return np.asarray(np.nan_to_num(sides[:, 0] - sides[:, 1]).T)

    def _slopes(self, x: Array, digit: Array) -> Array:
        """(constraints, d): the change in the excess for one more in each last digit."""
        signs = np.where(x + digit > self._high, -1, 1)
        excess = self._excess(np.vstack([x, x + np.diag(signs * digit)]))
        return np.asarray((excess[1:] - excess[0]).T * signs)

    def _inward(self, x: Array, digit: Array, slopes: Array, margin: float) -> Array:
        """The shortest step, in last digits, that leaves this margin in each linearised rule."""
        reach = abs(slopes).sum(axis=1)
        rows = reach > 0
        room = -self._excess(x[None])[0, rows] / reach[rows] - margin * ~self._equal[rows]
        far = 10.0 ** (PLACES / 2)  # a wall beyond this is of no account, and spoils the scaling
        low, high = np.clip((np.array([self._low, self._high]) - x) / digit, -far, far)
        A = slopes[rows] / reach[rows, None]
        walls = Polytope(A, room.clip(max=far) / far, self._equal[rows], low / far, high / far)
        return np.asarray(
            far * walls.nearest(np.zeros((1, len(x))), abs(slopes).sum(axis=0) == 0)[0]
        )

    def _solved(self, y: Array, places: Array, digit: Array, slopes: Array) -> Array:
        """y with one input for each equality solved for, to as many digits as that takes."""
        lengths = np.linalg.norm(slopes, axis=1)
        lengths[lengths == 0] = 1
        slopes = slopes / lengths[:, None]
        pivots = qr(slopes, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(slopes, 1e-6)]
        inverse, y = np.linalg.pinv(slopes[:, pivots]), y.copy()
        for _ in range(NEWTON_STEPS):
            y[pivots] -= digit[pivots] * (
                inverse @ (self._excess(y[None])[0, self._equal] / lengths)
            )
        return self._rounded(y, places + MORE_PLACES[-1])
