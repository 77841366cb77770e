"""Shapley effects: shares of an output's variance that add up to 1, also for dependent inputs.

An input's effect is the rise in ``Var E[f | x_S]`` as it joins the inputs S that come before it, on
average over all orders (Owen, 2014). Take a row a and a random order. Let a_s keep the first s
inputs of a, and draw the others given those. The mean of ``t_s = (f(a) - f(a_s))^2 / 2`` is
``E Var[f | x_S]``, so the input that comes s-th gains ``t_(s-1) - t_s`` (Goda, 2021).

The other inputs come from a partner row b. In coordinates w of covariance C,

    w_rest = b_rest + C_rest,S C_S,S^-1 (a_S - b_S).

For normal scores under a Gaussian copula, that is an exact draw, whichever row b is. An input that
a rule names has its own value as w, so that linear equalities still hold, and b is then the allowed
row that is nearest to a in the kept inputs of that kind.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fewdim._math.arrays import Array, row_blocks
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._questions.answers import REPLICATES, TINY, ranged, standard_error
from fewdim._sampling.designs import normal_scores, sobol
from fewdim._space.domain import Domain

# A replicate has about this many rows in all, on paths whose number lies between the next two.
STEPS, FEWEST_PATHS, MOST_PATHS = 2**14, 32, 1024
# Under rules, a replicate's partners are the nearest of this many rows.
PARTNERS = 2048
# Keeps the covariance invertible, as that under an equality is not.
JITTER = 1e-10


class Paths(NamedTuple):
    """n paths over d inputs."""

    #: (n, d) the inputs in the order in which they are kept
    orders: Array
    #: (n, 1 + d, d) the coordinates w of each a_s. The last is a itself.
    W: Array

    def gains(self, F: Array) -> Array:
        """(m, d) each input's mean gain, from the values (n, 1 + d, m) of m functions."""
        steps = -np.diff(np.square(F - F[:, -1:]) / 2, axis=1)
        places = self.orders.argsort(axis=1)[..., None]
        return np.asarray(np.take_along_axis(steps, places, axis=1).mean(axis=0).T)


class Sampler:
    """Draws `Paths` on a domain."""

    def __init__(self, domain: Domain, rng: np.random.Generator) -> None:
        self._domain, self._rng = domain, rng
        self._dependent = np.flatnonzero(domain.tied | domain.copula.linked)
        #: The inputs whose law the rules change, which are taken from allowed rows.
        self._ruled = self._dependent if domain.constrained else self._dependent[:0]
        self._scale, self._covariance = np.ones(domain.dimension), domain.copula.matrix.copy()
        if domain.constrained:
            W, at = self._allowed(PARTNERS), self._ruled
            self._scale = np.where(domain.tied & (np.ptp(W, axis=0) > 0), W.std(axis=0), 1)
            self._covariance[np.ix_(at, at)] = np.cov((W / self._scale)[:, at].T)

    def paths(self, n: int) -> Paths:
        domain, d = self._domain, self._domain.dimension
        first, second, keys = np.split(sobol(n, 3 * d, self._rng), 3, axis=1)
        orders = keys.argsort(axis=1)
        places = orders.argsort(axis=1)
        kept = places[:, None] < np.arange(1 + d)[:, None]
        A, B = (normal_scores(domain.copula.correlated(V)) for V in (first, second))
        B = np.repeat(B[:, None], 1 + d, axis=1)
        if len(at := self._ruled):
            own, pool = np.split(self._allowed(n + PARTNERS), [n])
            A[:, at], B[..., at] = own[:, at], pool[:, at][self._partners(own, pool, orders)]
        at = self._dependent
        for rows in row_blocks(n, len(at) ** 2) if len(at) else ():
            gaps = (A[rows, None] - B[rows])[..., at]
            B[rows, :, at] += self._regression(gaps, places[rows, at], kept[rows, :, at])
        return Paths(orders, np.where(kept, A[:, None], B))

    def to_unit(self, W: Array) -> Array:
        U, free = ndtr(W), self._domain.free
        for at in np.flatnonzero(self._domain.tied):
            item = free[at]
            x = (W[:, at] * self._scale[at]).clip(item.low, item.high)
            U[:, at] = item.unit(item.nearest(x) if item.step else x)
        return np.asarray(U)

    def sampling_error(self, paths: Paths, y: Array) -> Array:
        """(d,) that of `gains`, for the linear function of w that is nearest to the values y.

        That function is a control variate. Its slopes c gain exactly ``(c^T L)^2``, where L is the
        Cholesky factor of C in the path's order. The part that rules change is left to sampling.
        """
        (n, _, d), W = paths.W.shape, paths.W
        if n <= 2 * d:
            return np.zeros(d)
        ends = np.vstack([W[:, 0], W[:, -1]])
        slopes = np.linalg.lstsq(np.c_[ends, np.ones(2 * n)], np.r_[y[:, 0], y[:, -1]])[0][:-1]
        ruled = slopes * np.isin(range(d), self._ruled)
        c, L = (slopes - ruled)[paths.orders], self._factors(paths.orders)
        exact = np.take_along_axis(np.vecdot(c[:, None], L.mT) ** 2, paths.orders.argsort(1), 1)
        whole, part = paths.gains(W @ np.c_[slopes, ruled])
        return np.asarray(whole - part - exact.mean(axis=0))

    def _allowed(self, n: int) -> Array:
        """The coordinates w of n allowed rows, in random order."""
        domain, rng = self._domain, self._rng
        U = rng.permutation(domain.draw(n, rng))
        latent = [item.unsnapped(u, rng) for item, u in zip(domain.free, U.T, strict=True)]
        scores = normal_scores(np.column_stack(latent))
        return np.where(domain.tied, domain.values(U) / self._scale, scores)

    def _partners(self, A: Array, pool: Array, orders: Array) -> Array:
        """(n, 1 + d) the row of the pool for each step: a random one of the nearest."""
        partners = np.empty((len(A), 1 + A.shape[1]), dtype=np.intp)
        for a, order, found in zip(A, orders, partners, strict=True):
            is_tied = self._domain.tied[order]
            squares = np.square(pool[:, order[is_tied]] - a[order[is_tied]])
            distances = np.c_[JITTER * self._rng.random(len(pool)), squares].cumsum(axis=1)
            found[:] = distances.argmin(axis=0)[np.r_[0, is_tied.cumsum()]]
        return partners

    def _regression(self, gaps: Array, places: Array, kept: Array) -> Array:
        """``C_.S C_SS^-1 gaps_S`` for the k dependent inputs. Gaps and `kept` are (n, steps, k).

        With L the Cholesky factor in the path's order, that is L times the kept part of L^-1 gaps.
        """
        order = places.argsort(axis=1)
        L = self._factors(self._dependent[order])
        gaps, kept = (np.take_along_axis(x, order[:, None], axis=2) for x in (gaps, kept))
        moves = L @ (np.linalg.solve(L, gaps.mT) * kept.mT)
        return np.take_along_axis(moves.mT, order.argsort(axis=1)[:, None], axis=2)

    def _factors(self, orders: Array) -> Array:
        """(n, k, k) Cholesky's, of the covariance of the inputs in each row of `orders`."""
        C = self._covariance[orders[:, :, None], orders[:, None]]
        return np.linalg.cholesky(C + JITTER * np.eye(orders.shape[1]))


def shapley_effects(surrogate: FittedSurrogate, rng: np.random.Generator) -> Array:
    """(d, 3) with ranges from the sampling's error and from the drawn functions."""
    sampler, d = Sampler(surrogate.domain, rng), surrogate.domain.dimension
    n = int(np.clip(STEPS // (1 + d), FEWEST_PATHS, MOST_PATHS))

    def along(f: Callable[[Array], Array], X: Array) -> Array:
        return f(X).reshape(n, 1 + d, -1)

    gains = []
    for _ in range(REPLICATES):
        paths = sampler.paths(n)
        X = surrogate.encoded(sampler.to_unit(paths.W.reshape(-1, d)))
        y = along(surrogate.predict, X)
        gains.append(paths.gains(y)[0] - sampler.sampling_error(paths, y[..., 0]))
    # The drawn functions share the last replicate's sampling error, which this removes.
    shifts = _shares(paths.gains(along(surrogate.draws, X))) - _shares(paths.gains(y))
    estimates = _shares(np.mean(gains, axis=0))
    return ranged(estimates, shifts.T, standard_error(_shares(np.array(gains)).T), 1)


def _shares(gains: Array) -> Array:
    return np.asarray(gains / np.maximum(gains.sum(axis=-1, keepdims=True), TINY))
