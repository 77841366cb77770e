"""A regressor's variance at each row, in two parts, and the intervals that follow from it.

With the process's variance v, the spread h and the novelty rho, both parts are

    noise(x)     = h(x)^2 q
    epistemic(x) = h(x)^2 (1 - q) (v(x) / typical v)^p + var(y) far(rho(x))^2.

`Noise` says how much of the second may be detail that the model missed.

The noise's share q is ``sqrt(training error / held-out error)``, which is exact for a linear
smoother by the formula of generalised cross-validation. The held-out rows cannot show how wrong the
model is where there are none, so `far` rises from 0 at the edge of the support to y's own spread.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.epistemic import (
    LEAST_NUGGET,
    NUGGET_SHARE,
    AnchoredProcess,
    metric_of,
    mixing_of,
    prior_draws,
)
from fewdim._model.uncertainty.noise import Noise
from fewdim._model.uncertainty.spread import TINY, Spread
from fewdim._model.uncertainty.support import LARGEST, Split, Support, coordinates
from fewdim._solvers.problem import Fold

# The power p. It is under 1 because the process only stands in for the model.
POWER = 0.8
# The search fits the noise of the held-out rows as about this many parameters would, so their
# errors are too small by that many rows' worth of it, and by at most the second number.
OPTIMISM, MOST_OPTIMISM = 20, 0.4


@dataclass(frozen=True)
class Uncertainty:
    """All of its arrays that are not described have an entry for each of the m outputs."""

    support: Support
    #: (k,) the factor of each coordinate in the process's kernel.
    metric: Array
    nugget: float
    typical_variance: float
    #: (functions, m): a draw's outputs are these mixtures of independent functions.
    mixing: Array
    noise_share: Array
    spread: Spread
    y_scale: Array
    #: (held-out rows, m) and (held-out rows,): errors over their standard deviations, and weights.
    scores: Array
    score_weights: Array
    #: (held-out rows,) each row's score for a simultaneous band.
    worst_scores: Array
    #: How far the network lies above the centre of the errors. It is the logarithm of the smearing
    #: factor, by which a logged output's network gives its mean, and 0 for any other output.
    smearing: Array
    noise: Noise

    @classmethod
    def learn(
        cls,
        numeric: NumericModel,
        support: Support,
        splits: list[Split],
        folds: list[Fold],
        Y: Array,
        tested: Array,
        y_scale: Array,
    ) -> Self:
        """Calibrate on the folds' held-out rows, at which their networks gave `tested`.

        That and Y (n, m) are in the user's units.
        """
        places = np.concatenate([split.places for split in splits])
        X, C = np.concatenate([s.X for s in splits]), np.concatenate([s.C for s in splits])
        rows = np.concatenate([fold.test.rows for fold in folds])[places]
        unit, weights = np.where(y_scale > 0, y_scale, 1), numeric.error_shares[places]
        errors, weights = numeric.errors[places] / unit, weights / weights.sum()
        (F, S), held_out = _level_and_slope(numeric, X, unit), weights @ errors**2
        share = np.sqrt(weights @ np.square(Y[rows] / unit - F) / (held_out + TINY))
        share = np.minimum(share, 1 - 1 / (1 + numeric.n_distinct_rows))  # even a mean is estimated

        metric = metric_of(numeric.subspace.singular_values, support.anchors)
        nugget = NUGGET_SHARE * float(held_out.mean()) + LEAST_NUGGET
        processes = (AnchoredProcess(s.anchors * metric, nugget) for s in splits)
        v = np.concatenate(
            [p.variance(s.C * metric) for p, s in zip(processes, splits, strict=True)]
        )
        typical = float(weights @ v**POWER) ** (1 / POWER)
        shape = np.sqrt(share + (1 - share) * (v[:, None] / typical) ** POWER)
        spread, h, unpulled = Spread.learn(errors / shape, weights * len(weights), F, S, C)

        # From typical errors to standard deviations.
        scores = errors / (shape * h)
        factor = np.sqrt(weights @ scores**2) + TINY
        optimism = np.sqrt(1 + share * min(OPTIMISM / len(rows), MOST_OPTIMISM))
        spread = spread.times(factor * optimism)
        mixing = mixing_of((tested[places] / unit - F) * np.sqrt(weights)[:, None] / (shape * h))
        process = support, metric, nugget, typical, mixing
        scores /= factor
        worst = largest_scores(scores, weights, h / unpulled)
        once = np.sort(np.unique(rows, return_index=True)[1])
        signed, values = np.sign(Y[rows] - tested[places]) * scores, Y[rows[once]] / unit
        noise = Noise.learn(C[once], values, values - F[once], signed[once], weights[once])
        noise = noise.mixed_by(mixing, signed)
        smearing = np.zeros_like(share)
        return cls(*process, share, spread, y_scale, scores, weights, worst, smearing, noise)

    def summarised(self) -> Self:
        """From anchors that are training rows. Held-out rows keep their typical variance."""
        totals = np.full(2, TINY)
        for *both, held in self.support.folds_of_rows():
            processes = (AnchoredProcess(anchors * self.metric, self.nugget) for anchors in both)
            totals += [np.sum(p.variance(held * self.metric) ** POWER) for p in processes]
        typical = self.typical_variance * float(totals[1] / totals[0]) ** (1 / POWER)
        return replace(self, support=self.support.summarised(), typical_variance=typical)

    @cached_property
    def _process(self) -> AnchoredProcess:
        return AnchoredProcess(self.support.anchors * self.metric, self.nugget)

    def of_outputs(self, at: list[int]) -> Self:
        """That of some outputs alone."""
        return replace(
            self,
            mixing=self.mixing[:, at] if at[1:] else np.ones((1, 1)),
            noise_share=self.noise_share[at],
            spread=self.spread.of_outputs(at),
            y_scale=self.y_scale[at],
            scores=self.scores[:, at],
            smearing=self.smearing[at],
            noise=self.noise.of_outputs(at),
        )

    def typical_errors(self, numeric: NumericModel, X: Array, C: Array) -> Array:
        """(n, m) the spread h, at rows X whose coordinates are C."""
        unit = np.where(self.y_scale > 0, self.y_scale, 1)
        F, S = _level_and_slope(numeric, X, unit)
        return np.asarray(self.y_scale * self.spread(F - self.smearing / unit, S, C))

    def deviations(self, numeric: NumericModel, X: Array) -> tuple[Array, Array]:
        """The epistemic standard deviations (n, m), and those of the noise."""
        h = self.typical_errors(numeric, X, C := coordinates(numeric, X))
        relative = self._process.variance(C * self.metric)[:, None] / self.typical_variance
        beyond = np.log(np.maximum(self.support.novelty(numeric, X, C), 1))[:, None]
        near = h * np.sqrt((1 - self.noise_share) * relative**POWER)
        far = self.y_scale * beyond**2 / (1 + beyond)
        return np.hypot(near, far), h * np.sqrt(self.noise_share)

    def draws(self, numeric: NumericModel, X: Array, count: int, seed: int, plain: bool) -> Array:
        """(n, m, count) draws of the noise-free function, less the prediction.

        Each is ``s (epistemic(x) f(x) + noise(x) (sqrt(1 - t) g(x) + z / sqrt(rows)))``. The smooth
        f is the error in what the model learned, the rough g is the detail that it missed, and the
        number z is the mean of the rows' noise. `Noise` gives each draw its size s and fraction t.
        `plain` draws, which are those of format 2, have only the first term.
        """
        (epistemic, noise), C = self.deviations(numeric, X), coordinates(numeric, X)
        rng, functions = np.random.default_rng(seed), count * len(self.mixing)

        def mixed(values: Array) -> Array:
            return np.asarray(
                (values.reshape(len(values), count, len(self.mixing)) @ self.mixing).mT
            )

        smooth = self._process.draws(C * self.metric, functions, rng, single=not plain)
        draws = epistemic[:, :, None] * mixed(smooth)
        if plain:
            return np.asarray(draws)
        for_means, for_detail = rng.spawn(2)
        rest = mixed(for_means.normal(size=(1, functions))) / np.sqrt(self.noise.counts.sum())
        if (detail := np.sqrt(1 - self.noise.drawn_fractions(count, seed))).any():
            rest = rest + detail * mixed(prior_draws(C / self.noise.length, functions, for_detail))
        draws += self.noise.coherence * noise[:, :, None] * rest
        return np.asarray(draws * self.noise.drawn_sizes(count, seed))


def largest_scores(scores: Array, weights: Array, pulls: Array | float = 1) -> Array:
    """(n,) the largest of each row's scores (n, m), as it would be if the row were a new one.

    A large error widens the deviation that it is divided by: through the spread, by the factor
    `pulls`, and through the scores' mean square. That is slight for a typical error, but the
    largest of many is far from typical.
    """
    if scores.shape[1] == 1:
        return scores[:, 0]
    w = weights[:, None]
    others = np.maximum(1 - w * scores**2 / (weights @ scores**2 + TINY), TINY) / (1 - w + TINY)
    return np.asarray((scores * np.maximum(pulls / np.sqrt(others), 1)).max(axis=1))


def _level_and_slope(numeric: NumericModel, X: Array, unit: Array) -> tuple[Array, Array]:
    """The predictions and their squared gradients in the indices, each (n, m), over `unit`."""
    Z, link, m = numeric.indices(X).clip(-LARGEST, LARGEST), numeric.link, len(unit)
    F, S = np.empty((2, len(Z), m))
    for rows in row_blocks(len(Z), m * Z.shape[1] // 8):
        F[rows] = link.predict(Z[rows]).reshape(-1, m) / unit
        slopes = link.gradient(Z[rows]).reshape(len(F[rows]), m, Z.shape[1])
        S[rows] = np.square(slopes / unit[:, None]).sum(axis=2)
    return F, S
