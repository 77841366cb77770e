"""The search's processes for the cost and the limits, as they are read at many parts at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from fewdim._design.failures import classify
from fewdim._design.optimiser.beliefs import FAILURE_POWER, MOST_RUNS, WIDEST
from fewdim._design.optimiser.fitting import fit, flat
from fewdim._design.optimiser.processes import (
    DEGREE,
    DERIVATIVES,
    JITTER,
    Features,
    OutputProcess,
    Processes,
)
from fewdim._design.optimiser.search import FEWEST_RUNS
from fewdim._design.policy import Request
from fewdim._gp.kernels import Points
from fewdim._gp.process import Process
from fewdim._math.arrays import Array

# Runs share their hyperparameters, which are fitted again this often as the runs double. So a fit
# can afford more evaluations of the evidence than one that is made for every run.
FITS_PER_DOUBLING, EVALUATIONS = 4, 100
# The cost is to be most exact at its median over this many of the latest runs.
LATEST = 10
# Errors are drawn jointly at this many parts, and follow from those at the others.
JOINT = 256
# A variance below this share of the kernel's is round-off.
ROUND_OFF = 1e-12


class Followed(NamedTuple):
    """Each of m outputs at K parts of its own. Slopes are in the p ordered inputs of each part."""

    means: Array  #: (m, K)
    deviation: Array  #: (m,), of the average over the parts
    mean_slopes: Array  #: (m, K, p)
    deviation_slopes: Array  #: (m, K, p)


class _PartsProcess:
    """Several processes, each of which is asked about K points."""

    def __init__(self, process: Process) -> None:
        self.kernel, self.points = process.kernel, process.points
        self._weights, self._whitener = process.weights, process.whitener

    def mean(self, points: Points) -> Array:
        return np.asarray((self.kernel(points, self.points) @ self._weights.mT)[..., 0])

    def averaged(self, points: Points, shares: Array) -> tuple[Array, Array, Points]:
        """The means (m, K), the variance (m,) of their average, and both's slopes (2, m, K, size).

        With the `shares` a (m, K), that variance is ``a . k(P, P) a - |W k(X, P) a|^2``.
        """
        k, pull = self.kernel.linearize(points, self.points)
        prior, pull_prior = self.kernel.linearize(points, points)
        a, pairs = shares[:, None], shares[:, None] * shares[..., None]
        explained = a @ k @ self._whitener.mT
        slopes = pull(np.array([self._weights, -2 * explained @ self._whitener]))
        for part, slope in pull_prior(2 * pairs).items():
            slopes[part] = slopes[part] * [np.ones_like(a.mT), a.mT]
            slopes[part][1] += slope
        variance = (pairs * prior).sum(axis=(1, 2)) - np.vecdot(explained, explained)[:, 0]
        return (k @ self._weights.mT)[..., 0], variance, slopes


class Outputs(Processes):
    """The cost's process, and then one for each of J conditions: a limit's end, or success.

    A part meets a condition where ``sign (threshold - output)``, its margin, is positive.
    """

    def __init__(
        self,
        features: Features,
        X: Array,
        processes: Sequence[OutputProcess],
        signs: Array,
        thresholds: Array,
    ) -> None:
        super().__init__(features, X, processes)
        self._over_parts = _PartsProcess(self._process)
        self.features, self.cost, self.signs = features, processes[0], signs
        self.noise, self._X, self._each, self._thresholds = self._noise, X, processes, thresholds

    @classmethod
    def of(cls, request: Request, is_final: bool = False) -> Self | None:
        """None while the runs say too little. Only if `is_final` do all shape the kernel."""
        runs, goal = request.runs, request.goal
        done = runs[runs.done]
        if len(done) < FEWEST_RUNS:
            return None
        stride = 1 if is_final else max(2 ** (len(done).bit_length() - 1) // FITS_PER_DOUBLING, 1)
        fitted = len(done) - len(done) % stride
        done, n = done[np.arange(max(fitted - MOST_RUNS, 0), len(done))], min(fitted, MOST_RUNS)
        features, costs = Features.of(request.domain, done.X[:n]), goal.costs(done.Y)[:, 0]
        processes = [_process(features, done.X, costs, np.median(costs[:n][-LATEST:]), n)]
        signs, thresholds = [], []
        for y, lower, upper in zip(goal.limited(done.Y).T, *goal.ends, strict=True):
            for sign, end in (-1, lower), (1, upper):
                if np.isfinite(end) and (np.ptp(y) or sign * (end - y[0]) < 0):
                    processes.append(_process(features, done.X, y, end, n))
                    signs.append(sign)
                    thresholds.append(processes[-1].warped(end))
        X = np.vstack([done.X, runs.X[runs.failed][-MOST_RUNS:]])
        if len(X) > len(done):
            processes.append(classify(features, X, np.arange(len(X)) >= len(done)))
            signs.append(1)
            thresholds.append(np.zeros(()))
        return cls(features, X, processes, np.array(signs), np.array(thresholds))

    def expecting(self, waiting: Array) -> "Outputs":
        """If the runs `waiting` turn out as predicted."""
        if not len(waiting):
            return self
        X = np.vstack([self._X, waiting])
        return Outputs(self.features, X, self._each, self.signs, self._thresholds)

    def means(self, X: Array) -> Array:
        """(n, 1 + J): the posterior's, in a fraction of its time."""
        return self._warped(self._over_parts.mean(self._points(X)[0])).T

    def margins(self, means: Array) -> Array:
        """(n, J), from `means`."""
        return np.asarray(self.signs * (self._thresholds - means[:, 1:]))

    def followed(self, X: Array, shares: Array) -> Followed:
        """At the runs X (m K, D), of which each output has K in turn, with these `shares`."""
        (points, stretch, T), m = self._points(X), len(self._each)

        def own(part: Array) -> Array:
            return np.asarray(part.reshape(m, m, -1, part.shape[-1])[range(m), range(m)])

        points = {name: own(part) for name, part in points.items()}
        means, variance, by = self._over_parts.averaged(points, shares)
        p, scale = T.shape[1], np.reshape(self._all.scale, (-1, 1, 1))
        slopes = (by["projected"] @ self._all.projection)[..., :p] * own(stretch)
        by_T = (by["polynomials"] * self._amplitudes).reshape(*slopes.shape, DEGREE)
        of_T = 2 * T[..., :-1].reshape(m, -1, p, DEGREE) @ DERIVATIVES.T
        slopes = scale * (slopes + np.vecdot(by_T, of_T) / self.features.span)
        root = np.sqrt(np.maximum(variance, 0) + JITTER / 100)
        by_deviation = slopes[1] / (2 * root[:, None, None])
        return Followed(self._warped(means), self._all.scale * root, slopes[0], by_deviation)

    def explained(self, X: Array, shares: Array) -> Array:
        """(m, m K): the share of the variance of each average in `followed` that a run removes.

        It counts for less if the run may fail, as in the usual search.
        """
        found, m = self._process.predict(self._points(X)[0]), len(self._each)
        covariance = self._process.covariance(found, found).reshape(m, m, -1, len(X))
        with_average = (shares[:, None] @ covariance[range(m), range(m)])[:, 0]
        of_average = np.vecdot(with_average.reshape(m, m, -1)[range(m), range(m)], shares)
        of_run = np.maximum(found.variance, 0) + np.reshape(self._all.nugget, (-1, 1))
        removed = with_average**2 / of_run / np.maximum(of_average, JITTER)[:, None]
        if len(self._each[-1].values) > len(self.cost.values):  # the last is that of failure
            removed *= ndtr(-found.mean[-1] / np.sqrt(of_run[-1])) ** FAILURE_POWER
        return np.asarray(removed)

    def errors(self, X: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """For each condition, (n, count) draws of what its mean has wrong at the runs X.

        With C the covariance at some of the runs, S, the draws are ``cov(X, S) C^-1/2 e``. What
        that leaves of a run's variance is drawn for it alone.
        """
        found = self._process.predict(self._points(X)[0])
        some = list(range(0, len(X), max(len(X) // JOINT, 1)))
        covariances = self._process.covariance(found, found.take(some))
        for at, covariance in enumerate(covariances[1:], 1):
            values, vectors = np.linalg.eigh(covariance[some])
            kept = values > max(ROUND_OFF, -10 * values[0])
            root = covariance @ (vectors[:, kept] / np.sqrt(values[kept]))
            rest = np.sqrt(np.maximum(found.variance[at] - np.vecdot(root, root), 0))
            joint = root @ rng.standard_normal((len(some), count))[kept]
            alone = rest[:, None] * rng.standard_normal((len(X), count))
            yield self._each[at].scale * (joint + alone)

    def _warped(self, values: Array) -> Array:
        level, scale = (np.reshape(part, (-1, 1)) for part in (self._all.level, self._all.scale))
        return np.asarray(level + scale * values)


@dataclass(frozen=True)
class _Runs:
    """What a fit is given. It is the same fit if the `key` is."""

    key: bytes
    features: Features = field(compare=False)
    X: Array = field(compare=False)
    y: Array = field(compare=False)
    focus: float


@lru_cache(maxsize=64)
def _fitted(runs: _Runs) -> OutputProcess:
    return fit(runs.features, runs.X, runs.y, runs.focus, EVALUATIONS)


def _process(features: Features, X: Array, y: Array, focus: float, n: int) -> OutputProcess:
    """For the values y, with the hyperparameters that the first n of them give."""
    if not np.ptp(y):
        return flat(features, X, y[0])
    n = n if np.ptp(y[:n]) else len(y)
    focus = float(np.clip(focus, y[:n].min(), y[:n].max()))
    distances = abs(y[:n] - focus)
    reach = WIDEST * np.quantile(distances[distances > 0], 0.25, method="higher")
    y = y.clip(focus - reach, focus + reach)
    seen = features(X[:n], 0.0)[0], features.log_ratios, features.ordered, y[:n]
    key = b"".join(part.tobytes() for part in seen)
    process = _fitted(_Runs(key, features, X[:n], y[:n], focus))
    # The nugget grows with the squared distance from the focus, for later runs as for the first.
    t = process.warped(y)
    squares = np.square(t - process.warped(focus))
    growth = (process.noise - process.nugget).sum() / squares[:n].sum()
    values = (t - process.level) / process.scale
    return process._replace(values=values, noise=process.nugget + growth * squares)
