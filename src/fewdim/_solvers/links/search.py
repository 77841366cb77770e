"""Basin hopping over directions, for several families of links at once."""

from collections.abc import Iterable

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers.constants import TINY
from fewdim._solvers.links.descent import Link, Rows, descend, most_probable
from fewdim._solvers.links.families import Family, Shape
from fewdim._solvers.problem import ANY_RANK

#: These start from random directions. Any other is reached as the neighbour of a good one.
SEARCHED = (
    Family(Shape.POLYNOMIAL, 1, 2),
    Family(Shape.BOUNDED, 1, 4),
    Family(Shape.BOUNDED, 1, 8),
    Family(Shape.WAVE, 1),
    Family(Shape.POLYNOMIAL, 2, 2),
    Family(Shape.BOUNDED, 2, 4),
    Family(Shape.KINKS, 2),
    Family(Shape.POLYNOMIAL, 3, 3),
)
# A family's parameters are at most the first share of the rows, and those of the family that starts
# from a network's directions at most the second.
MOST_PARAMETERS, FIRST_PARAMETERS = 0.95, 0.6

# Starts descend as if the noise had this variance. With less, wrong subspaces fit as well as the
# right one, and with more, weak directions do not show. A neighbour starts at the second or more.
SEARCH_NOISE, NEIGHBOUR_NOISE = 0.07, 1e-3
# A round has this many fresh starts, and as many hops. After the second number of steps, only the
# third number of each go on.
STARTS, FIRST_STEPS, FINISHERS = 24, 2, 6
# This share of the fresh starts lean toward the directions along which y is curved.
SPECTRAL = 0.4
# The logarithm of a fresh wave's frequency, over the usual one, is in this range.
FREQUENCIES = -0.4, 0.5
# Hops start from this many of the family's minima, whose objectives differ by over this share.
SURVIVORS, SAME_MINIMUM = 8, 0.01
# A hop turns each direction by an angle whose tangent is in this range. Less falls back into the
# same minimum, and more is a fresh start.
SHAKE = 0.2, 1.2

# Besides its arithmetic, a step costs as much as this many operations.
STEP_OVERHEAD = 1e5
# A family gets at most this many rounds, however cheap they are. That with the greatest evidence
# gets the second number of times the operations of any other.
MOST_ROUNDS, LEADER_SHARE = 60, 4
# The budget shrinks with this power of the share of the variance that is still in doubt.
DOUBT_POWER = 1.5
# Two links' evidence is near if it differs by under this many nats.
NEAR_NATS = 3.0


class LinkSearch:
    def __init__(self, rows: Rows, rng: np.random.Generator, rank: int = ANY_RANK) -> None:
        self.rows, self.rng, self.most_rank = rows, rng, min(rank, len(rows.X) - 1)
        #: Each family's link of greatest evidence.
        self.links: dict[Family, Link] = {}
        #: Each hopping family's best distinct minima and their objectives, the best first.
        self._minima: dict[Family, tuple[Array, Array]] = {}
        self._spectrum = _spectral_filter(rows)

    @property
    def best(self) -> Link | None:
        found = (link for link in self.links.values() if np.isfinite(link.gain))
        return max(found, key=lambda link: link.gain, default=None)

    def safest(self) -> Link | None:
        """Of the links whose evidence is near the best, that of least leave-one-out error.

        The evidence hardly minds a polynomial that swings wide of the outermost rows.
        """
        least = self.best.gain - NEAR_NATS if self.best else np.inf
        near = (link for link in self.links.values() if link.gain >= least)
        return min(near, key=lambda link: link.loss, default=None)

    def minima(self, count: int) -> list[Array]:
        """The directions of the best `count` minima of each family that has hopped."""
        return [V for found, _ in self._minima.values() for V in found[:count]]

    def fits(self, family: Family, share: float = MOST_PARAMETERS) -> bool:
        few = self.rows.n_parameters(family) <= share * len(self.rows.y)
        return family.exists and family.rank <= self.most_rank and few

    def first_family(self, rank: int) -> Family:
        """The polynomials of about this rank that the rows can afford."""
        families = (Family(Shape.POLYNOMIAL, r, p) for r in range(rank, 0, -1) for p in (3, 2))
        return next((f for f in families if self.fits(f, FIRST_PARAMETERS)), SEARCHED[0])

    def searched(self, rank: int | None = None) -> list[Family]:
        """The families of this rank, or of any, that start at random and fit the rows."""
        return [f for f in SEARCHED if rank in (None, f.rank) and self.fits(f)]

    def try_from(self, family: Family, V: Array, noise: float = SEARCH_NOISE) -> None:
        """Descend from directions V (any rank, d), the strongest first."""
        link = most_probable(family, self._at_rank(V, family.rank), self.rows, noise)
        if family not in self.links or link.gain > self.links[family].gain:
            self.links[family] = link

    def try_as(self, family: Family, link: Link) -> None:
        """Descend from a link of another family, unless this one has been in its subspace."""
        V, known = self._strongest_first(link), self.links.get(family)
        if known is not None and distance(known.V[:, :-1].T, V[:, :-1].T) < SHAKE[0]:
            return
        if family.shape is not link.family.shape:  # the directions' lengths mean something else
            V = V / ((V @ self.rows.X).std(axis=1, keepdims=True) + TINY)
        self.try_from(family, V, max(link.noise, NEIGHBOUR_NOISE))

    def climb(self) -> None:
        """Move to a neighbouring family, from the best link, for as long as the evidence rises."""
        before = None
        while (best := self.best) is not None and best.family != before:
            before = best.family
            for family in filter(self.fits, best.family.neighbours()):
                self.try_as(family, best)

    def hop(self, families: Iterable[Family], budget: float, doubt: float = 1.0) -> None:
        """Give rounds of starts to the `families` in turn, for up to `budget` operations.

        The less of y's variance is in `doubt`, the less there is to find. A link whose evidence
        gains g nats on n rows leaves ``exp(-2 g / n)`` in doubt, so finding one ends the search.
        """
        costs = {family: self._cost(family) for family in families}
        rounds, n = dict.fromkeys(costs, 0), len(self.rows.y)
        while waiting := [family for family in costs if rounds[family] < MOST_ROUNDS]:
            leader = max(waiting, key=lambda f: self.links[f].gain if f in self.links else -np.inf)
            shares = {f: LEADER_SHARE if f == leader else 1 for f in waiting}
            family = min(waiting, key=lambda f: (rounds[f] + 1) * costs[f] / shares[f])
            rounds[family] += 1
            if best := self.best:
                doubt = min(doubt, np.exp(-2 * max(best.gain, 0) / n))
            if sum(rounds[f] * costs[f] for f in costs) > budget * doubt**DOUBT_POWER:
                return
            self._round(family)

    def _round(self, family: Family) -> None:
        known, least = self._minima.get(family, (self._fresh(family), np.zeros(0)))
        parents = known[self.rng.integers(len(known), size=STARTS)]
        sizes = self.rng.uniform(*SHAKE, (STARTS, family.rank, 1))
        sizes *= np.linalg.norm(parents, axis=2, keepdims=True)
        hops = parents + sizes * self._random(STARTS, family.rank)
        finishers = []
        for starts in self._fresh(family), hops if len(least) else known:
            V, objectives = descend(family, starts, self.rows, SEARCH_NOISE, FIRST_STEPS)
            finishers += [*V[objectives.argsort(kind="stable")[:FINISHERS]]]
        if best := self.best:  # what any family has found
            finishers[-1] = self._at_rank(self._strongest_first(best), family.rank)
        V, objectives = descend(family, np.array(finishers), self.rows, SEARCH_NOISE)
        if objectives.min() < (1 - SAME_MINIMUM) * least.min(initial=np.inf):
            self.try_from(family, V[objectives.argmin()])

        V, objectives = np.r_[known[: len(least)], V], np.r_[least, objectives]
        order = objectives.argsort(kind="stable")
        distinct = objectives[order[1:]] > (1 + SAME_MINIMUM) * objectives[order[:-1]]
        kept = order[np.r_[True, distinct]][:SURVIVORS]
        self._minima[family] = V[kept], objectives[kept]

    def _cost(self, family: Family) -> float:
        """In proportion to the operations of a round."""
        p = self.rows.n_parameters(family)
        return STARTS * (STEP_OVERHEAD + p * p * (len(self.rows.y) + p))

    def _fresh(self, family: Family) -> Array:
        starts, curved = self._random(STARTS, family.rank), int(SPECTRAL * STARTS)
        starts[:curved] = _normalised(starts[:curved] @ self._spectrum)
        if family.shape is Shape.WAVE:
            starts *= np.exp(self.rng.uniform(*FREQUENCIES, (STARTS, 1, 1)))
        return starts

    def _random(self, count: int, rank: int) -> Array:
        return _normalised(self.rng.normal(size=(count, rank, len(self.rows.X))))

    def _at_rank(self, V: Array, rank: int) -> Array:
        """The first directions of V, and random ones if it has too few."""
        return np.concatenate([V[:rank], self._random(1, max(rank - len(V), 0))[0]])

    def _strongest_first(self, link: Link) -> Array:
        Z = link.V @ self.rows.X
        strengths = np.square(link.c @ link.family.terms(Z)[1]).mean(axis=1) * Z.var(axis=1)
        return np.asarray(link.V[np.argsort(-strengths, kind="stable")])


def distance(B: Array, other: Array) -> float:
    """The sine of the largest angle between the smaller span of columns and the larger."""
    cosines = np.linalg.svd(np.linalg.qr(B)[0].T @ np.linalg.qr(other)[0], compute_uv=False)
    return float(np.sqrt(max(1 - cosines.min() ** 2, 0)))


def _spectral_filter(rows: Rows) -> Array:
    """(d, d): the square of ``sum_i T(y_i) x_i x_i^T``, where T centres y's ranks.

    Its leading eigenvectors are the directions along which y is curved.
    """
    ranks = (rows.y / rows.root).argsort(kind="stable").argsort()
    M = (rows.X * (2 * ranks + 1 - len(ranks)) * rows.root**2) @ rows.X.T
    M[-1] = M[:, -1] = 0
    return np.asarray(M @ M)


def _normalised(V: Array) -> Array:
    return np.asarray(V / (np.linalg.norm(V, axis=-1, keepdims=True) + TINY))
