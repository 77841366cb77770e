"""What a fit leaves over: how much of it is noise, how that is distributed, and gross errors.

A residual is noise, or detail that the model missed. Only near rows can tell the two apart, since
they share their detail and not their noise. With the noise's fraction t and the detail's length l,
the residuals of two rows at a distance d have the correlation

    rho = (1 - t) k(d / l).

Whatever the size of their errors, the cosine ``c = 2 r r' / (r^2 + r'^2)`` then has the likelihood
``sqrt(1 - rho^2) / (1 - rho c)``. Each drawn function takes its own t from the posterior. So where
no rows are near enough to tell, a range covers both a noisy process and an exact simulator.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, softmax

from fewdim._math.arrays import Array, squared_distances
from fewdim._model.uncertainty.epistemic import KERNEL
from fewdim._model.uncertainty.spread import TINY
from fewdim._sampling.designs import normal_scores
from fewdim._sampling.microaggregation import GROUP

# The fractions t that are tried, and their prior: an exact simulator, or mostly noise.
FRACTIONS = np.array([0, 0.01, 0.1, 0.5, 1.0])
PRIOR = np.array([0.45, 0.05, 0.05, 0.05, 0.4])
# The lengths l that are tried, over the rows' root-mean-square distance from their mean.
# Detail that is shorter than any gap would pass for noise, so the short ones need evidence.
LENGTHS = np.array([0.02, 0.04, 0.08, 0.15, 0.3, 0.6])
LENGTH_PRIOR = np.array([0.001, 0.003, 0.01, 0.046, 0.47, 0.47])
# No correlation is taken as over this, so that one rounded pair does not decide.
MOST_CORRELATION = 0.9999
# The posterior is kept as this many equally likely values.
KEPT = 8
# The most rows that are paired with their nearest. The time grows with their square.
PAIRED_ROWS = 1000
# The sorted scores are averaged in groups, which end at these normal scores.
EDGES = np.linspace(-3, 3, 13)
# Gross errors' sizes are taken to differ by this much, in logarithms, until several are seen. Their
# mean is rounded to the second number, so that a single one is not kept.
GROSS_SPREAD, GROSS_ROUNDING = 0.5, 0.25
# No gross error is drawn further than this many standard deviations from their mean.
GROSS_REACH = 2.5


@dataclass(frozen=True)
class Noise:
    """Of m outputs, on the scale of the network."""

    #: (KEPT, m) values of t, in rising order.
    fractions: Array
    #: l, in the units of the coordinates.
    length: float
    #: (groups, m) the means of groups of sorted scores, with mean 0 and mean square 1.
    scores: Array
    #: (groups,) the rows in each group.
    counts: Array
    #: (3, 2, m) for gross errors down and up: their number, and their log sizes' mean and spread.
    gross: Array
    #: A factor on the detail: from 1, if the scores vary over the outputs as the model can, to near
    #: 0 for a curve's jitter from point to point, which is no part of any function.
    coherence: float = 1.0

    @classmethod
    def normal(cls, outputs: int, rows: int) -> Self:
        """Normal noise, and no detail."""
        scores = np.tile(ndtri((np.arange(rows) + 0.5) / rows)[:, None], outputs)
        grouped = _grouped(scores, np.full(rows, 1 / rows))
        return cls(np.ones((KEPT, outputs)), 1.0, *grouped, np.zeros((3, 2, outputs)))

    @classmethod
    def learn(cls, C: Array, Y: Array, residuals: Array, scores: Array, weights: Array) -> Self:
        """From distinct rows: their coordinates (n, k), values, residuals, and held-out scores."""
        some, m = slice(None, None, -(-len(C) // PAIRED_ROWS)), Y.shape[1]
        posterior = _posterior(C[some] / _radius(C), Y[some], residuals[some])
        return cls(*_summary(posterior, C), *_grouped(scores, weights), np.zeros((3, 2, m)))

    def mixed_by(self, mixing: Array, scores: Array) -> Self:
        """With the slope of the scores' correlations (m, m) on the draws', ``mixing^T mixing``."""
        unit = scores / (np.linalg.norm(scores, axis=0) + TINY)
        slope = np.square(unit @ mixing.T).sum() / np.square(mixing @ mixing.T).sum()
        return replace(self, coherence=min(float(slope), 1.0))

    def of_unknown_kind(self, C: Array) -> Self:
        """With the prior of t and l, for rows at coordinates C whose residuals are not known."""
        prior = np.outer(LENGTH_PRIOR, PRIOR)[..., None].repeat(self.scores.shape[1], axis=2)
        fractions, length = _summary(prior, C)
        return replace(self, fractions=fractions, length=length)

    def with_gross(self, errors: Array) -> Self:
        """`errors` (n, m) are 0 but for the values that Huber's loss set aside."""
        sizes = np.array([-errors, errors])
        counts = (seen := sizes > 0).sum(axis=1)
        logs = np.log(np.where(seen, sizes, 1))
        mean = logs.sum(axis=1) / np.maximum(counts, 1)
        squares = (seen * np.square(logs - mean[:, None])).sum(axis=1)
        spread = np.sqrt((squares + GROSS_SPREAD**2) / np.maximum(counts, 1))
        rounded = GROSS_ROUNDING * np.round(mean / GROSS_ROUNDING)
        return replace(self, gross=np.array([counts, rounded, spread]))

    def of_outputs(self, at: list[int]) -> Self:
        return replace(
            self,
            fractions=self.fractions[:, at],
            scores=self.scores[:, at],
            gross=self.gross[..., at],
            coherence=self.coherence if at[1:] else 1.0,
        )

    def drawn_fractions(self, count: int, seed: int) -> Array:
        """(m, count) each drawn function's t."""
        return np.asarray(self.fractions[_stream(seed, 1).integers(KEPT, size=count)].T)

    def drawn_sizes(self, count: int, seed: int) -> Array:
        """(count,) factors on the size of the errors, which few or uneven errors leave unsure.

        A mean square of n values with the kurtosis k has ``2 n / (k - 1)`` degrees of freedom.
        """
        n = self.counts.sum()
        kurtosis = np.mean(self.counts @ self.scores**4) / n
        degrees = 2 * n / max(kurtosis - 1, 2)
        return np.asarray(np.sqrt(degrees / _stream(seed, 2).chisquare(degrees, count)))

    def standard(self, u: Array, count: int, seed: int) -> Array:
        """(n, 1 + count) the first output's scores at the levels u: as estimated, and as drawn.

        Each draw weighs the groups afresh, as in Rubin's (1981) Bayesian bootstrap. Between the
        groups, a score is linear in the normal score of u, and so it is beyond them.
        """
        z, values, rng = normal_scores(u), self.scores[:, 0], _stream(seed, 3)
        if len(values) < 2:
            return np.tile(z[:, None], 1 + count)
        weights = np.vstack([self.counts, rng.gamma(self.counts, size=(count, len(values)))])
        ends = np.pad(
            (weights / weights.sum(axis=1, keepdims=True)).cumsum(axis=1), ((0, 0), (1, 0))
        )
        # The mean normal score of each group.
        densities = np.exp(-np.square(normal_scores(ends)) / 2) / np.sqrt(2 * np.pi)
        knots = -np.diff(densities) / np.diff(ends)
        centred = values - (np.diff(ends) @ values)[:, None]
        columns = []
        for x, y in zip(knots, centred, strict=True):
            beyond = y[0] / x[0] * np.minimum(z - x[0], 0) + y[-1] / x[-1] * np.maximum(
                z - x[-1], 0
            )
            columns.append(np.interp(z, x, y) + beyond)
        return np.array(columns).T

    def gross_errors(self, u: Array, n_rows: int, count: int, seed: int) -> Array:
        """(n, 1 + count) the first output's, which are 0 but at the two ends of the levels u.

        A drawn rate follows Jeffreys' posterior. `n_rows` is the number of rows that were kept.
        """
        errors, rng = np.zeros((len(u), 1 + count)), _stream(seed, 4)
        for sign, level, (k, mean, spread) in zip(
            (-1, 1), (u, 1 - u), self.gross[..., 0].T, strict=True
        ):
            if k:
                rate = np.r_[k / (n_rows + k), rng.beta(k + 0.5, n_rows + 0.5, count)]
                centre = mean + np.r_[0, rng.normal(0, spread / np.sqrt(k), count)]
                rows = np.flatnonzero(level < rate.max())
                within = level[rows, None] / rate
                z = -normal_scores(within).clip(-GROSS_REACH, GROSS_REACH)
                errors[rows] += sign * (within < 1) * np.exp(centre + spread * z)
        return errors


def _stream(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose])


def _radius(C: Array) -> float:
    return float(np.sqrt(C.var(axis=0).sum())) or 1.0


def _summary(posterior: Array, C: Array) -> tuple[Array, float]:
    """Evenly spaced quantiles of each output's t, and the geometric mean of l."""
    levels = (np.arange(KEPT) + 0.5) / KEPT
    places = (posterior.sum(axis=0).cumsum(axis=0) < levels[:, None, None]).sum(axis=1)
    length = np.exp(np.log(LENGTHS) @ posterior.sum(axis=1).mean(axis=1))
    return FRACTIONS[places], _radius(C) * float(length)


def _posterior(points: Array, Y: Array, residuals: Array) -> Array:
    """(lengths, fractions, m) from each row and its nearest."""
    squares = squared_distances(points, points)
    np.fill_diagonal(squares, np.inf)
    pairs = np.sort(np.c_[np.arange(len(points)), squares.argmin(axis=1)], axis=1)
    i, j = np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0).T
    first, second = residuals[i], residuals[j]
    cosines = 2 * first * second / (first**2 + second**2 + TINY)
    differ = Y[i] != Y[j]  # equal values, as rounding and floors give, are no sign of smoothness
    logs = np.empty((len(LENGTHS), len(FRACTIONS), Y.shape[1]))
    for at, length in enumerate(LENGTHS):
        shared = MOST_CORRELATION * KERNEL.profile(squares[i, j, None] / length**2)[0]
        for place, rho in enumerate((1 - FRACTIONS)[:, None, None] * shared):
            terms = np.log1p(-(rho**2)) / 2 - np.log1p(-rho * cosines)
            logs[at, place] = np.log(LENGTH_PRIOR[at] * PRIOR[place]) + (differ * terms).sum(axis=0)
    return np.asarray(softmax(logs, axis=(0, 1)))


def _grouped(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Standardised means of groups of sorted scores (n, m), and the rows that each stands for."""
    n = len(scores)
    rows = 1 / np.square(weights / weights.sum()).sum()
    # Evenly spaced quantiles of the weighted scores stand for the rows.
    order, levels = scores.argsort(axis=0), (np.arange(n) + 0.5) / n
    places = [np.searchsorted(w.cumsum(), levels * w.sum()) for w in weights[order].T]
    even = np.take_along_axis(np.take_along_axis(scores, order, 0), np.array(places).T, 0)
    starts = [0]
    for edge in np.searchsorted(ndtri(levels), EDGES).clip(GROUP, n - GROUP):
        if edge >= starts[-1] + GROUP:
            starts.append(edge)
    sizes = np.diff([*starts, n])
    means = np.add.reduceat(even, starts) / sizes[:, None]
    means -= sizes @ means / n
    return means / np.sqrt(sizes @ means**2 / n + TINY), sizes * rows / n
