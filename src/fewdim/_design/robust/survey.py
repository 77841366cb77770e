"""Many parts of one design, as the processes predict them, and what they say of other designs.

Few parts fail, so most are drawn where they would (importance sampling). A part's scores are those
of the scatter, and then one for each condition's noise. A plain pilot regresses each margin on
them. The others come from a normal about each condition's most probable point of failure, and from
a wide one for failures that no slope points to.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from fewdim._design.optimiser.hypervolume import hazard_and_gain
from fewdim._design.robust.outputs import Followed, Outputs
from fewdim._design.robust.scatter import Scatter
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals
from fewdim._sampling.designs import normal_scores, sobol

# The pilot's size, and the wide normal's, over the sample's.
PILOT, WIDE = 0.5, 0.25
# The conditions share the chance of failure. Each is known between these parts of the whole chance,
# and is sampled as if it took at least the second.
SHARES = (1.0, 0.1)
# A margin's scatter counts as at least this share of its output's range, so that a limit which the
# scatter leaves alone is no sheer wall.
LEAST_SPREAD = 1e-3
# Among the parts that a condition follows, this many of the worst have one opposite.
PER_OPPOSITE = 3
# Draws of the processes, from which the range of a reliability comes.
DRAWS = 400
# The step of the differences that give the slope of the cost's warp.
STEP = 1e-6


class Sample(NamedTuple):
    """What surveys share. As their random numbers are the same, designs compare well."""

    scatter: Scatter
    risk: float  #: the share of parts that may fail
    scores: Array  #: (N, s + J), standard normal
    plain: Array  #: the parts of the pilot's scores
    typical: Array  #: (K, D): a few parts, whose scores have the mean 0 and the variance 1


def sample_of(
    scatter: Scatter, risk: float, J: int, N: int, K: int, rng: np.random.Generator
) -> Sample:
    s = scatter.parts.dimension
    scores = normal_scores(sobol(N, max(s + J, 1), rng))[:, : s + J]
    left, _, right = np.linalg.svd(scores[: K // 2, :s], full_matrices=False)
    half = left @ right  # whose columns are uncorrelated too, if it has rows enough
    half /= np.sqrt(np.square(half).mean(axis=0))
    plain = scatter.drawn(scores[: int(PILOT * N), :s])
    return Sample(scatter, risk, scores, plain, scatter.drawn(np.vstack([half, -half])))


class Survey:
    """Of the design u.

    Attributes
    ----------
    cost : its mean, in the user's units
    scores, parts : (N, s) and (N, D)
    weights, margins : the parts' chances (N,), and (N, J) with noise
    """

    def __init__(self, outputs: Outputs, sample: Sample, u: Array) -> None:
        self.outputs, self.sample, self.u = outputs, sample, u
        pilot = sample.scores[: len(sample.plain)]
        means = outputs.means(sample.scatter.placed(u, sample.plain))
        self.cost = float(outputs.cost.unwarped(means[:, 0]).mean())
        scores, self.weights = _towards_failure(sample, pilot, self._margins(means, pilot))
        self.scores = scores[:, : sample.scatter.parts.dimension]
        self.parts = sample.scatter.drawn(self.scores)
        self._X = sample.scatter.placed(u, self.parts)
        self.margins = self._margins(outputs.means(self._X), scores)

    def reliability(self, levels: Array, rng: np.random.Generator) -> Array:
        """Quantiles of the share of good parts, with the errors of the models and the sample."""
        fails = np.zeros((len(self._X), DRAWS), dtype=bool)
        for margins, errors in zip(
            self.margins.T, self.outputs.errors(self._X, DRAWS, rng), strict=True
        ):
            fails |= margins[:, None] < errors
        weights = self.weights[:, None] * rng.exponential(size=fails.shape)  # a Bayesian bootstrap
        bad, good = (weights * fails).sum(axis=0), (weights * ~fails).sum(axis=0)
        # The smaller of the two is the better known.
        shares = np.where(bad < good, 1 - bad, good).clip(0, 1)
        return np.asarray(np.quantile(shares, levels))

    @property
    def overlap(self) -> float:
        """The chance of failing any condition, over the sum of the chances of failing each."""
        fails = self.margins < 0
        each = self.weights @ fails.sum(axis=1)
        return float(self.weights @ fails.any(axis=1) / each) if each else 1.0

    def worst(self, levels: Array) -> tuple[Array, Array]:
        """(J, levels): each margin's quantiles, and the positions of the parts that have them."""
        order = np.argsort(self.margins.T, axis=1)
        below = np.cumsum(self.weights[order], axis=1)
        places = (below[:, None] < levels[:, None]).sum(axis=2).clip(max=order.shape[1] - 1)
        rows = np.take_along_axis(order, places, axis=1)
        return np.take_along_axis(self.margins.T, rows, axis=1), rows

    def _margins(self, means: Array, scores: Array) -> Array:
        noise = self.outputs.noise[1:] * scores[:, self.sample.scatter.parts.dimension :]
        return np.asarray(self.outputs.margins(means) + noise)


def _towards_failure(sample: Sample, pilot: Array, margins: Array) -> tuple[Array, Array]:
    """Scores from a mixture of normals, and their weights: the true density over the mixture's."""
    (N, size), J = sample.scores.shape, margins.shape[1]
    if not J:
        return sample.scores, np.full(N, 1 / N)
    distance = -ndtri(sample.risk * np.sqrt(np.prod(SHARES)))
    middle, spread = margins.mean(axis=0), margins.std(axis=0) + np.finfo(float).tiny ** 0.5
    slopes = np.linalg.lstsq(pilot - pilot.mean(axis=0), (margins - middle) / spread)[0].T
    needs = np.clip(ndtr(-middle / spread) / sample.risk, SHARES[1], 1)
    ends = np.round(N * np.cumsum(np.r_[0, WIDE, (1 - WIDE) * needs / needs.sum()])).astype(int)
    centres, counts = np.vstack([np.zeros(size), -distance * slopes]), np.diff(ends)
    scales = np.r_[np.sqrt(1 + distance**2 / max(size - J, 1)), np.ones(J)][:, None] * np.ones(size)
    scales[:, size - J :] = 1
    scores = np.repeat(centres, counts, axis=0) + np.repeat(scales, counts, axis=0) * sample.scores
    squares = np.square((scores[:, None] - centres) / scales).sum(axis=2)
    ratios = np.exp((np.vecdot(scores, scores)[:, None] - squares) / 2) / scales.prod(axis=1)
    return scores, 1 / (ratios @ counts)


def log_odds(index: Array) -> tuple[Array, Array]:
    """Those of failure, ``Phi(-index) / Phi(index)``, and their slope. Neither ever levels off."""
    bad, good = log_ndtr(-index), log_ndtr(index)
    return bad - good, -(hazard_and_gain(index)[0] + hazard_and_gain(-index)[0])


class Indices:
    """A `Surrogate` on the designs: the mean cost, as warped, and each condition's index.

    An index b says that a share Phi(-b) of the parts fails the condition. At the surveyed design it
    comes from two quantiles of the margin. At another, a few of the worst parts stand for equal
    shares of the failures, and each one's index moves by the change in its margin, in standard
    deviations. Some of them are also followed with their scores negated. Those opposites stand for
    failures on the far side of a peak, which the design would otherwise walk into.
    """

    def __init__(self, survey: Survey, outputs: Outputs) -> None:
        sample, self.outputs, self.overlap = survey.sample, outputs, survey.overlap
        self.risk, self._scatter, K = sample.risk, sample.scatter, len(sample.typical)
        few, J = K // (PER_OPPOSITE + 1), len(outputs.signs)
        many, opposed = K - few, PER_OPPOSITE * np.arange(few) + 1
        quantiles, rows = survey.worst(sample.risk * np.r_[SHARES, (np.arange(many) + 0.5) / many])
        rows = rows[:, len(SHARES) :]
        near, far = -ndtri(sample.risk * np.array(SHARES))
        self._spread = np.maximum((quantiles[:, 0] - quantiles[:, 1]) / (far - near), LEAST_SPREAD)
        self._first, self._steepness = near + quantiles[:, 0] / self._spread, max(near, 1)
        opposites = self._scatter.drawn(-survey.scores[rows[:, opposed].ravel()])
        opposites = opposites.reshape(J, few, opposites.shape[1])
        #: (m K, D): those that the cost follows, and then those of each condition.
        self.parts = np.vstack([sample.typical, *np.hstack([survey.parts[rows], opposites])])
        #: (m, K): their shares in the averages whose deviations count.
        self.shares = np.array([np.full(K, 1 / K), *[(np.arange(K) < many) / many] * J])
        self._per_mean = -(outputs.signs / self._spread)[:, None]
        self._origins = self._per_mean * self._followed(survey.u)[0].means[1:]
        leads = np.maximum(self._origins[:, many:] - self._origins[:, opposed], 0)
        self._origins[:, many:] -= leads
        # An opposite that is as bad already has its failures counted among the worst parts'.
        counted = np.exp(-self._steepness * leads)
        masses = np.hstack([self.shares[1:, :many], (1 - counted) ** 2 / few])
        masses /= 1 + np.vecdot(masses[:, many:], counted)[:, None]
        self._origins += np.log(np.maximum(masses, np.finfo(float).eps)) / self._steepness
        ordered = ~self._scatter.design.unordered
        self._among = np.searchsorted(outputs.features.ordered, self._scatter.columns[ordered])

    def warp(self, Y: Array) -> Array:
        return np.concatenate([self.outputs.cost.warped(Y[..., :1]), Y[..., 1:]], axis=-1)

    def posterior(self, U: Array) -> Marginals:
        each = [self._joined(self._followed(u)[0]) for u in U]
        means, deviations = np.array([[at.mean, at.deviation] for at, _ in each]).transpose(1, 0, 2)
        return Marginals(means, deviations, each[0][0].noise)

    def with_slopes(self, u: Array) -> tuple[Marginals, Array, Array]:
        """At one design, with the slopes of the means and deviations in its ordered inputs."""
        followed, X = self._followed(u)
        found, by_means = self._joined(followed)
        stretch = self._scatter.stretch(u, self.parts, X)[:, ~self._scatter.design.unordered]
        stretch = stretch.reshape(*by_means.shape, len(self._among))
        means = (by_means[..., None] * followed.mean_slopes[..., self._among] * stretch).sum(axis=1)
        deviations = (followed.deviation_slopes[..., self._among] * stretch).sum(axis=1)
        return found, means, deviations / np.r_[1, self._spread][:, None]

    def _followed(self, u: Array) -> tuple[Followed, Array]:
        X = self._scatter.placed(u, self.parts)
        return self.outputs.followed(X, self.shares), X

    def _joined(self, followed: Followed) -> tuple[Marginals, Array]:
        """Also the slope (m, K) of each mean in those of its parts.

        The chance of failure falls about as ``exp(-b change)``, hence their soft minimum.
        """
        cost, K = self.outputs.cost, followed.means.shape[1]
        t = np.append(followed.means[0], cost.warped(cost.unwarped(followed.means[0]).mean()))
        rates = np.diff(cost.unwarped(t + np.array([[-STEP], [STEP]])), axis=0)[0]
        changes = self._per_mean * followed.means[1:] - self._origins
        least = changes.min(axis=1)
        shares = np.exp(self._steepness * (least[:, None] - changes))
        indices = self._first + least - np.log(shares.sum(axis=1)) / self._steepness
        by_cost = rates[:-1] / rates[-1] / K if rates[-1] else np.zeros(K)
        by_means = np.vstack([by_cost, self._per_mean * shares / shares.sum(axis=1, keepdims=True)])
        deviations = followed.deviation / np.append(1, self._spread)
        return Marginals(np.append(t[-1], indices), deviations, 0 * deviations), by_means
