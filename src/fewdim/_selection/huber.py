"""Huber's loss with a rejection point, by a few whole fits of least squares.

With a value's residual r and the scale s of the held-out errors at its row, the next fit takes

    y                        if |r| <= KINK s,
    f + KINK s sign(r)       if |r| <= REJECTION s,
    nothing                  otherwise.

The middle line is Huber's method of modified residuals, whose fixed point minimises his loss. The
last is needed because the search compares held-out losses by their ratios, and under Huber's loss
alone a few gross errors would be nearly all of each. Every round judges every value afresh.

A table that has nothing to pull in gets one round, and so the model of least squares itself.
Of a streamed table the rounds see the sample, and one more round sees every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._selection.fit import FitResult, TrainingSet
from fewdim._selection.model import NumericModel
from fewdim._selection.posterior.spread import TINY
from fewdim._selection.posterior.support import CALIBRATION_ROWS
from fewdim._selection.posterior.variance import Posterior
from fewdim._selection.process_state import one_thread
from fewdim._solvers.whole import Block

# In standard deviations. With normal errors, the kink costs 4% of the efficiency, and one value in
# 150,000 is rejected.
KINK, REJECTION = 1.5, 4.5
# The scale is the upper quartile of the errors over a normal's. The median would be 0 in a table
# that is half zeros.
QUARTILE, NORMAL_QUARTILE = 0.75, 1.1503
# An error under this share of the outputs' range is round-off, and never an outlier.
EXACT = 1e-4
# The first fit leaves out values further from the median than this many times the distance between
# the first and the last decile. Placeholders of several sizes would otherwise take a round each.
FAR_OUT = 10
# Another round is run if it would change the values by this share of the held-out squared error.
WORTHWHILE = 0.15
MOST_ROUNDS = 6
# A row with a rejected output is left out whole, unless that would lose more than this share of the
# rows. Then its other outputs stay, and the prediction stands in for the rejected one.
MOST_ROWS_LOST = 0.25


@dataclass(frozen=True)
class RobustFit:
    result: FitResult
    #: The values and weights that the last round was given.
    working: TrainingSet
    #: (n, m) the values that it left out.
    rejected: Array
    #: (m,) the loss's mean curvature: the share of the other values that were not pulled in.
    curvature: Array


def fit_huber(data: TrainingSet, fit: Callable[[TrainingSet], FitResult]) -> RobustFit:
    """`fit` is least squares. The scores and intervals are those of the values not rejected."""
    whole, data = data.whole, replace(data, whole=None)
    Y, used = data.Y.reshape(len(data.X), -1), data.weights[:, None] > 0
    low, median, high = np.quantile(Y[used[:, 0]], [0.1, 0.5, 0.9], axis=0)
    rejected = used & (np.abs(Y - median) > FAR_OUT * (high - low)) & (high > low)
    values = np.where(rejected, median, Y)
    for number in range(MOST_ROUNDS):
        working = _working(data, values, rejected)
        with _progress.part(number, MOST_ROUNDS):
            result = fit(working)
        with one_thread():
            judge = _Judge.of(result, data.X, Y, EXACT * (high - low))
            F, residuals, scale = judge(data.X, Y)
        gross = used & (np.abs(residuals) > REJECTION * scale)
        held_out = result.held_out
        error = held_out.weights @ np.square(values[held_out.rows] - held_out.predictions)
        flipped = np.where(gross & ~rejected, values - F, 0) + np.where(
            rejected & ~gross, residuals, 0
        )
        stable = not _worthwhile(flipped, data.weights, error)
        # Until the gross errors are out, the fit is too poor to pull other values toward.
        pulled = Y - residuals + residuals.clip(-KINK * scale, KINK * scale) if stable else Y
        changes = np.where(gross | rejected, flipped, pulled - values)
        if number == MOST_ROUNDS - 1 or not _worthwhile(changes, data.weights, error):
            break
        values, rejected = np.where(gross, F, pulled), gross
    if whole:
        kink = KINK if ((values != Y) & ~rejected).any() else REJECTION
        result = fit(replace(working, whole=whole.mapped(partial(judge.cleaned, kink))))
    if working is not data:
        result = _rescored(result, data, np.where(rejected, values, Y))
        # No network has seen a row that was left out, so its prediction is a held-out one.
        left_out = (working.weights < data.weights)[:, None]
        result = replace(result, row_predictions=np.where(left_out, F, result.row_predictions))
    unchanged = np.average(values == Y, axis=0, weights=working.weights[:, None] * ~rejected)
    return RobustFit(result, working, rejected, unchanged)


def _working(data: TrainingSet, values: Array, rejected: Array) -> TrainingSet:
    if np.array_equal(values.ravel(), data.Y.ravel()):
        return data
    kept = data.weights * ~rejected.any(axis=1)
    few = np.count_nonzero(kept) >= (1 - MOST_ROWS_LOST) * np.count_nonzero(data.weights)
    return replace(data, Y=values.reshape(data.Y.shape), weights=kept if few else data.weights)


def _worthwhile(changes: Array, weights: Array, error: Array) -> bool:
    return bool((weights @ np.square(changes) > WORTHWHILE * weights.sum() * error).any())


@dataclass(frozen=True)
class _Judge:
    """The residuals of any rows from a fit, and their scales.

    The scale follows the posterior's standard deviation, so neither a noisy region nor a row at the
    edge of the data is taken for an outlier. Its size comes from held-out errors, since a flexible
    fit leaves small residuals on its own rows.
    """

    model: NumericModel
    posterior: Posterior
    #: Each (m,): the median residual, a scale over a deviation, and the least deviation and scale.
    median: Array
    factor: Array
    least_deviation: Array
    least: Array

    @classmethod
    def of(cls, result: FitResult, X: Array, Y: Array, least: Array) -> "_Judge":
        model, posterior = result.model, result.posterior
        assert posterior is not None
        rows, held_out = (
            a[:CALIBRATION_ROWS] for a in (result.held_out.rows, result.held_out.predictions)
        )
        F, errors = model.link.predict(model.indices(X[rows])), Y[rows] - held_out
        deviations = posterior.deviation(model, X[rows]) + TINY
        sizes = np.abs(errors - np.median(errors, axis=0)) / deviations
        factor = np.quantile(sizes, QUARTILE, axis=0) / NORMAL_QUARTILE
        median = np.median(Y[rows] - F.reshape(errors.shape), axis=0)
        return cls(model, posterior, median, factor, deviations.min(axis=0), least)

    def __call__(self, X: Array, Y: Array, kink: float = KINK) -> tuple[Array, Array, Array]:
        """The predictions, the residuals from their median, and the scale of each: all (n, m)."""
        F = self.model.link.predict(self.model.indices(X)).reshape(Y.shape)
        residuals = Y - F - self.median
        # A deviation is costly, and a residual that is small on any row's scale needs none.
        scale = np.tile(self.factor * self.least_deviation, (len(Y), 1))
        if (large := (np.abs(residuals) > kink * scale).any(axis=1)).any():
            scale[large] = self.factor * self.posterior.deviation(self.model, X[large])
        return F, residuals, np.maximum(scale, self.least)

    def cleaned(self, kink: float, block: Block) -> Block:
        """A block of a streamed table, as a further round would take it."""
        X, Y, weights = block
        F, residuals, scale = self(X, Y, kink)
        gross = np.abs(residuals) > REJECTION * scale
        Y = np.where(gross, F, Y - residuals + residuals.clip(-kink * scale, kink * scale))
        kept = ~gross.all(axis=1)
        return X[kept], Y[kept], weights[kept]


def _rescored(result: FitResult, data: TrainingSet, Y: Array) -> FitResult:
    """The result, judged by the values Y as they were before any was pulled in."""
    model, posterior, held_out = result.model, result.posterior, result.held_out
    assert posterior is not None
    weights, actual = held_out.weights, Y[held_out.rows]
    errors = np.abs(actual - held_out.predictions)
    squares, variance = weights @ errors**2, weights @ np.square(actual - weights @ actual)
    scores = 1 - np.divide(squares, variance, out=np.ones_like(squares), where=variance > 0)
    # What was pulled in is noise, which lowers every rank's R² in the same proportion.
    old, new = model.output_scores.mean(), scores.mean()
    share = float(np.clip(new / old, 0, 1)) if old > 0 else 1.0
    model = replace(
        model,
        errors=errors,
        output_scores=share * model.output_scores,
        rank_scores=share * model.rank_scores,
        linear_score=share * model.linear_score,
        given=data.extras,
    )

    # Each conformal score grows as the error of the same rank among the errors does.
    before, after = np.sort(result.model.errors, axis=0), np.sort(errors, axis=0)
    places = posterior.scores.argsort(axis=0).argsort(axis=0) * len(errors) // len(posterior.scores)
    growth = np.take_along_axis((after + TINY) / (before + TINY), places, axis=0)
    overall = np.sqrt((squares + TINY) / (weights @ result.model.errors**2 + TINY))
    posterior = replace(
        posterior,
        spread=posterior.spread.times(overall),
        scores=posterior.scores * growth / overall,
    )
    return replace(result, model=model, posterior=posterior)
