"""The design of least mean cost among those that the processes vouch for."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from fewdim._design.maximise import Ball, maximise
from fewdim._design.optimiser.beliefs import MOST_RUNS
from fewdim._design.optimiser.search import FIRST_RADIUS
from fewdim._design.policy import History
from fewdim._design.robust.outputs import Outputs
from fewdim._design.robust.scatter import Scatter
from fewdim._design.robust.survey import Indices, Sample, Survey, log_odds, sample_of
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals

# The median, and the ends of a 90% range. A design is vouched for if the lower end is high enough.
LEVELS = np.array([0.5, 0.05, 0.95])
# So each output counts as this many of its standard deviations worse than its mean.
CAUTION = float(ndtri(LEVELS[2]))
# What it is first taken to cost, as a share of the cost's range, to cut failures by a factor of e.
FIRST_PRICE = 0.01
# At these prices only the cost counts, and only the failures.
PRICES = (1e-5, 100.0)
# A step tries up to this many prices, until the excess is this near to 0.
PRICINGS, SETTLED = 4, 0.2
# The penalty's curvature, and the most by which a price differs from the one before.
STIFFNESS, MOST_CHANGE = 3.0, 30.0
# The start is the middlemost of this many of the latest designs.
LATEST = 7

# The answer's surveys have this many parts, and follow this many for each output.
PARTS, FOLLOWED = 2048, 32
# Its steps. Up to as many again follow while none is vouched for, each aiming farther inside.
STEPS = 4
# Then it halves the way to a cheaper step this often, since steps of scatter make the share jump.
HALVINGS = 4
# It aims this far inside the logarithm of the odds that are allowed, so that it ends within them.
INSIDE = 0.03
# The most by which a survey corrects that logarithm. Where every part or none fails, it is endless.
MOST_CORRECTION = 1.0


class Merit:
    """An `Acquisition` by the method of multipliers: ``-cost / price - penalty(excess)``.

    The excess is the logarithm of the odds of failure over those allowed. With x STIFFNESS times
    that, the penalty's slope is ``exp(x)`` below 0 and ``1 + x`` above it. So the maximum has no
    excess if the price is right, and the price times that slope is a better one (Bertsekas, 1982).
    """

    def __init__(self, indices: Indices, price: float, correction: float = 0.0) -> None:
        self._indices, self._price = indices, price
        self._allowed = logit(indices.risk) - np.log(indices.overlap) - correction

    def __call__(self, U: Array) -> Array:
        return np.array([self._value(at)[0] for at in _rows(self._indices.posterior(U))])

    def with_slope(self, u: Array) -> tuple[float, Array]:
        at, means, deviations = self._indices.with_slopes(u)
        value, by_means = self._value(at)
        return value, by_means @ means - CAUTION * abs(by_means) @ deviations

    def excess(self, u: Array) -> tuple[float, Array]:
        """Also each condition's share of the failures."""
        return self._excess(_rows(self._indices.posterior(u[None]))[0])[:2]

    def _excess(self, at: Marginals) -> tuple[float, Array, Array]:
        odds, slopes = log_odds(at.mean[1:] - CAUTION * at.deviation[1:])
        total = np.logaddexp.reduce(odds)
        return float(total - self._allowed), np.exp(odds - total), slopes

    def _value(self, at: Marginals) -> tuple[float, Array]:
        """With its derivatives in the means."""
        excess, shares, slopes = self._excess(at)
        penalty, by_excess = _penalty(excess)
        value = -(at.mean[0] + CAUTION * at.deviation[0]) / self._price - penalty
        return float(value), np.append(-1 / self._price, -by_excess * shares * slopes)


def _rows(found: Marginals) -> list[Marginals]:
    return [Marginals(*row, found.noise) for row in zip(found.mean, found.deviation, strict=True)]


def _penalty(excess: float) -> tuple[float, float]:
    """And its slope."""
    if (x := STIFFNESS * excess) < 0:
        return np.exp(x) / STIFFNESS, np.exp(x)
    return (1 + x + x * x / 2) / STIFFNESS, 1 + x


class Descent:
    """Steps towards the optimum. Each maximises the `Merit` that the last survey gives."""

    def __init__(self, outputs: Outputs, sample: Sample, designs: Array) -> None:
        """It starts from the best of the `designs`, of which the latest come last."""
        self._outputs, self._sample, self._price = outputs, sample, FIRST_PRICE
        latest = designs[-LATEST:]
        self.u = latest[abs(latest[:, None] - latest).sum(axis=(1, 2)).argmin()]
        self.look()
        self.u = designs[Merit(self.indices, self._price)(designs).argmax()]

    def look(self) -> None:
        """Survey the design u."""
        self.survey = Survey(self._outputs, self._sample, self.u)
        self.indices = Indices(self.survey, self._outputs)

    def step(self, others: int, rng: np.random.Generator, correction: float = 0.0) -> None:
        """From u, or from a better one of some `others` around it."""
        u, within = self.u, []
        for _ in range(PRICINGS):
            merit = Merit(self.indices, self._price, correction)
            ball = Ball(self._sample.scatter.design, u, FIRST_RADIUS)
            candidates = np.vstack([u, around(ball, others, rng)])
            u = maximise(merit, ball, candidates, candidates[:0], starts=1)[0]
            excess = merit.excess(u)[0]
            change = np.clip(_penalty(excess)[1], 1 / MOST_CHANGE, MOST_CHANGE)
            self._price = float(np.clip(self._price * change, *PRICES))
            within += [u] * (excess < SETTLED)
            if abs(excess) < SETTLED or self._price in PRICES:
                break
        # Among steps, no price may give a design without excess, and the maxima then alternate.
        self.u = within[-1] if within and not self._sample.scatter.design.continuous.all() else u


def around(ball: Ball, count: int, rng: np.random.Generator) -> Array:
    """Some of a ball's candidates. Each is judged at many parts, so all would take too long."""
    directions = np.diag(~ball.domain.unordered).astype(float)
    return rng.permutation(ball.candidates(directions, rng))[:count]


def designs_of(scatter: Scatter, runs: History) -> Array:
    """An allowed design near each run."""
    return scatter.design.repair(scatter.split(runs.U)[0])


class Verdict(NamedTuple):
    """A design with its mean cost, and the share of its parts that are good, with a 90% range."""

    u: Array
    cost: float
    reliability: float
    lower: float
    upper: float


def verdict(
    outputs: Outputs, scatter: Scatter, reliability: float, runs: History, seed: int
) -> Verdict:
    """On the cheapest design that is vouched for, or else on the one that comes nearest."""
    rng, risk = np.random.default_rng([seed, 2]), 1 - reliability
    sample = sample_of(scatter, risk, len(outputs.signs), PARTS, FOLLOWED, rng)
    descent = Descent(outputs, sample, designs_of(scatter, runs[runs.done])[-MOST_RUNS:])

    def judged(survey: Survey) -> Verdict:
        figures = survey.reliability(LEVELS, np.random.default_rng([seed, 3])).tolist()
        return Verdict(survey.u, survey.cost, *figures)

    found: list[Verdict] = []
    correction = 0.0
    for step in range(2 * STEPS):
        descent.look()
        found.append(last := judged(descent.survey))
        if step >= STEPS and any(each.lower >= reliability for each in found):
            break
        if step and 0 < last.lower < 1:
            modelled = Merit(descent.indices, FIRST_PRICE).excess(last.u)[0]
            error = logit(reliability) - logit(last.lower) - modelled
            correction = float(np.clip(error, -MOST_CORRECTION, MOST_CORRECTION))
        descent.step(FOLLOWED, rng, correction + INSIDE * 3 ** max(step - STEPS + 1, 0))
    for _ in range(HALVINGS):
        best = _best(found, reliability)
        if best.lower < reliability or not (cheaper := [v for v in found if v.cost < best.cost]):
            break
        middle = (best.u + max(cheaper, key=lambda each: each.cost).u) / 2
        found.append(judged(Survey(outputs, sample, scatter.design.repair(middle[None])[0])))
    return _best(found, reliability)


def _best(found: list[Verdict], reliability: float) -> Verdict:
    if vouched := [each for each in found if each.lower >= reliability]:
        return min(vouched, key=lambda each: each.cost)
    return max(reversed(found), key=lambda each: (each.lower, each.reliability))
