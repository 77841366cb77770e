"""Huber's loss with a rejection point, by a few whole fits of least squares.

With a value's residual r and the scale s of the held-out errors at its row, the last fit takes

    y                        if |r| <= KINK s,
    f + KINK s sign(r)       if |r| <= REJECTION s,
    nothing                  otherwise.

The middle line is Huber's method of modified residuals, whose fixed point minimises his loss. The
last is needed because the search compares held-out losses by their ratios, and under Huber's loss
alone a few gross errors would be nearly all of each.

A fit that has seen an outlier bends toward it, and takes its region for a noisy one. So r and s
come from a trimmed fit, as in least trimmed squares: values with large held-out errors are left out
for as long as that makes the others easier to predict.

A table that has nothing to pull in gets the model of least squares itself. Of a streamed table the
rounds see the sample, and one more round sees every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from fewdim import _progress
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._math.arrays import Array
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.spread import TINY
from fewdim._model.uncertainty.support import CALIBRATION_ROWS
from fewdim._model.uncertainty.variance import Uncertainty
from fewdim._process_state import one_thread
from fewdim._solvers.problem import Block

# In standard deviations. With normal errors, the kink costs 4% of the efficiency, and one value in
# 150,000 is rejected.
KINK, REJECTION = 1.5, 4.5
# The scale is the upper quartile of the errors over a normal's. The median would be 0 in a table
# that is half zeros.
QUARTILE, NORMAL_QUARTILE = 0.75, 1.1503
NORMAL_MEDIAN = 0.6745
# A floor is one value that a share of the rows between these has. Past the second, the other rows
# are too few to be told from outliers.
FLOOR_SHARES = 0.5, 0.9
# An error under this share of the outputs' range is round-off, and never an outlier.
EXACT = 1e-4
# The first fit leaves out values further from the median than this many times the distance between
# the first and the last decile. Placeholders of several sizes would otherwise take a round each.
FAR_OUT = 10
# Another round is run if it would change the values by this share of the held-out squared error.
WORTHWHILE = 0.15
# Trimming leaves out errors of over this many standard deviations: 1.2% of normal ones. It goes on
# while a round leaves at most the second number times the trimmed squared error.
SUSPECT, BETTER = 2.5, 0.85
MOST_TRIMS, MOST_PULLS = 4, 3
# A row with a rejected output is left out whole, unless that would lose more than this share of the
# rows. Then its other outputs stay, and the prediction stands in for the rejected one.
MOST_ROWS_LOST = 0.25
# One or two rows at the edge do not yet show a fit how to bend there.
NEIGHBOURS = 3
# The share of the rows whose gaps are usual.
USUAL = 0.9
# Enough for the mean of the gradients' products.
GRADIENT_ROWS = 200


def robust_scale(errors: Array) -> Array:
    """(m,) the standard deviation of centred errors (n, m), which a few large ones do not move."""
    return np.asarray(np.quantile(np.abs(errors), QUARTILE, axis=0) / NORMAL_QUARTILE)


def off_floor_error(errors: Array, Y: Array) -> Array:
    """(m,) the median error where an output of Y (n, m) is off its floor, or 0 if it has none.

    A floor, such as the zeros under a threshold, is fitted almost exactly. Beside its errors, every
    other value would be an outlier.
    """
    medians, on_floor = np.zeros(Y.shape[1]), np.median(Y, axis=0) == Y
    shares = on_floor.mean(axis=0)
    for k in np.flatnonzero((FLOOR_SHARES[0] < shares) & (shares < FLOOR_SHARES[1])):
        medians[k] = np.median(np.abs(errors[~on_floor[:, k], k]))
    return medians


def output_units(result: FitResult) -> Array:
    """(m,) each output's standard deviation, or 1. In this unit, squared errors stay in range."""
    assert result.uncertainty is not None
    return np.where(result.uncertainty.y_scale > 0, result.uncertainty.y_scale, 1.0)


@dataclass(frozen=True)
class Gaps:
    """How much more a fit may miss a value by, where it has few rows nearby.

    A good value at the edge of the data looks like an outlier to a fit that has not seen it. A
    row's gap g is the distance to its third nearest training row, measured by how much the fit
    typically changes over it: ``g^2 = dz . mean(grad f grad f^T) dz``. The held-out errors speak
    for gaps up to a usual one, G. Past that, a limit L on the errors grows in proportion to the
    gap, but no faster than the function does:

        L + (g - G) min(L / G, 1).

    Distances are in standard deviations of the outputs, which `unit` (m,) holds.
    """

    model: NumericModel
    unit: Array
    #: (rank, rank) from the indices to the points of `tree`, which are the training rows.
    metric: Array
    #: None if the fit is a constant.
    tree: KDTree | None = None
    usual: float = 0.0

    @classmethod
    def of(cls, result: FitResult, X: Array) -> Self:
        model, unit = result.model, output_units(result)
        Z = model.indices(X[result.held_out.rows[:CALIBRATION_ROWS]])
        if not (rank := Z.shape[1]) or len(Z) < NEIGHBOURS:
            return cls(model, unit, np.eye(rank))
        G = model.link.gradient(Z[:GRADIENT_ROWS]).reshape(-1, len(unit), rank) / unit[:, None]
        G = G.reshape(-1, rank)
        values, vectors = np.linalg.eigh(G.T @ G / len(G))
        metric = vectors * np.sqrt(np.maximum(values, 0))
        tree = KDTree(Z @ metric)
        usual = np.quantile(tree.query(tree.data, [NEIGHBOURS])[0], USUAL)
        return cls(model, unit, metric, tree, float(usual))

    def widened(self, X: Array, limit: Array) -> Array:
        """(n, m) the limit at rows X, from that for a usual gap: of shape (m,) or (n, m)."""
        excess = np.zeros((len(X), 1))
        if self.tree is not None:
            gaps = self.tree.query(self.model.indices(X) @ self.metric, [NEIGHBOURS])[0]
            excess = np.maximum(gaps - self.usual, 0)
        return np.asarray(limit + excess * np.minimum(limit / (self.usual + TINY), self.unit))


@dataclass(frozen=True)
class Judge:
    """The residuals of any rows from a fit, and their scales.

    The scale follows the model's standard deviation, so neither a noisy region nor a row at the
    edge of the data is taken for an outlier. Its size comes from held-out errors, since a flexible
    fit leaves small residuals on its own rows.
    """

    model: NumericModel
    uncertainty: Uncertainty
    gaps: Gaps
    #: Each (m,): the median residual, a scale over a deviation, and the least deviation and scale.
    median: Array
    factor: Array
    least_deviation: Array
    least: Array

    @classmethod
    def of(cls, result: FitResult, X: Array, Y: Array, least: Array) -> Self:
        model, uncertainty = result.model, result.uncertainty
        assert uncertainty is not None
        rows, held_out = (
            a[:CALIBRATION_ROWS] for a in (result.held_out.rows, result.held_out.predictions)
        )
        F, errors = model.link.predict(model.indices(X[rows])), Y[rows] - held_out
        gaps = Gaps.of(result, X)
        deviations = np.hypot(*uncertainty.deviations(model, X[rows])) + TINY * gaps.unit
        ratios = (errors - np.median(errors, axis=0)) / deviations
        factor = np.maximum(robust_scale(ratios), off_floor_error(ratios, Y[rows]) / NORMAL_MEDIAN)
        median = np.median(Y[rows] - F.reshape(errors.shape), axis=0)
        return cls(model, uncertainty, gaps, median, factor, deviations.min(axis=0), least)

    def __call__(self, X: Array, Y: Array, kink: float = KINK) -> tuple[Array, Array, Array]:
        """The predictions, the residuals from their median, and the scale of each: all (n, m)."""
        F = self.model.link.predict(self.model.indices(X)).reshape(Y.shape)
        residuals = Y - F - self.median
        # A deviation is costly, and a residual that is small on any row's scale needs none.
        scale = np.tile(self.factor * self.least_deviation, (len(Y), 1))
        if (large := (np.abs(residuals) > kink * scale).any(axis=1)).any():
            deviations = np.hypot(*self.uncertainty.deviations(self.model, X[large]))
            limit = REJECTION * self.factor * deviations
            scale[large] = self.gaps.widened(X[large], limit) / REJECTION
        return F, residuals, np.maximum(scale, self.least)

    def cleaned(self, kink: float, block: Block) -> Block:
        """A block of a streamed table, as a further round would take it."""
        X, Y, weights = block
        F, residuals, scale = self(X, Y, kink)
        gross = np.abs(residuals) > REJECTION * scale
        Y = np.where(gross, F, Y - residuals + residuals.clip(-kink * scale, kink * scale))
        kept = ~gross.all(axis=1)
        return X[kept], Y[kept], weights[kept]


@dataclass(frozen=True)
class RobustFit:
    result: FitResult
    #: The values and weights that the last round was given.
    working: TrainingSet
    #: (n, m) the values that it left out.
    rejected: Array
    #: (m,) the loss's mean curvature: the share of the other values that were not pulled in.
    curvature: Array


@dataclass(frozen=True)
class Round:
    """One fit of least squares, to `values` less the `rejected`. The arrays have shape (n, m)."""

    result: FitResult
    working: TrainingSet
    values: Array
    rejected: Array
    #: Each row's prediction, by networks that did not see it if there are any.
    held_out: Array


def fit_huber(data: TrainingSet, fit: Callable[[TrainingSet], FitResult]) -> RobustFit:
    """`fit` is least squares. The scores and intervals are those of the values not rejected."""
    rounds = Rounds(replace(data, full_table=None), fit)
    last, Y = rounds.pulled_in(rounds.trimmed()), rounds.Y
    result, working, unchanged = last.result, last.working, last.values == Y
    if data.full_table:
        kink = REJECTION if (unchanged | last.rejected).all() else KINK
        cleaned = data.full_table.mapped(partial(rounds.judge(last).cleaned, kink))
        result = fit(replace(working, full_table=cleaned))
    if working is not rounds.data:
        result = rescored(result, data, np.where(last.rejected, last.values, Y))
        left_out = (working.weights < data.weights)[:, None]
        predictions = np.where(left_out, last.held_out, result.row_predictions)
        uncertainty = result.uncertainty
        assert uncertainty is not None
        noise = uncertainty.noise.with_gross(last.rejected * (Y - last.held_out))
        uncertainty = replace(uncertainty, noise=noise)
        result = replace(result, row_predictions=predictions, uncertainty=uncertainty)
    curvature = np.average(unchanged, axis=0, weights=working.weights[:, None] * ~last.rejected)
    return RobustFit(result, working, last.rejected, curvature)


class Rounds:
    """The fits to one table. Every round judges every value afresh."""

    def __init__(self, data: TrainingSet, fit: Callable[[TrainingSet], FitResult]) -> None:
        self.data, self._fit, self._count = data, fit, 0
        self.Y, self.used = data.Y.reshape(len(data.X), -1), data.weights > 0
        low, median, high = np.quantile(self.Y[self.used], [0.1, 0.5, 0.9], axis=0)
        self.least_scale = EXACT * (high - low)
        far = self._beyond(self.Y - median, FAR_OUT * (high - low)) & (high > low)
        self.first = self._fitted(np.where(far, median, self.Y), far)

    def trimmed(self) -> Round:
        """The last round that left out suspect values, and so predicted the others better."""
        last, weights = self.first, self.data.weights
        for _ in range(MOST_TRIMS):
            errors = self._errors(last)
            limit = SUSPECT * np.maximum(robust_scale(errors[self.used]), self.least_scale)
            limit = np.maximum(limit, off_floor_error(errors[self.used], self.Y[self.used]))
            suspect = self._beyond(errors, limit)
            rows, X = suspect.any(axis=1), self.data.X
            with one_thread():
                wider = Gaps.of(last.result, X).widened(X[rows], limit)
            suspect[rows] &= np.abs(errors[rows]) > wider
            if not self._differs(last, self.Y, suspect | last.rejected):
                break
            trial = self._fitted(np.where(suspect, last.held_out, self.Y), suspect)
            before, after = (
                weights @ np.square(e.clip(-limit, limit) / output_units(last.result))
                for e in (errors, self._errors(trial))
            )
            if not (after < BETTER * before).any():
                # Once there are outliers, a last one may hide behind the good rows that it spoils.
                return last if last is self.first else trial
            last = trial
        return last

    def pulled_in(self, last: Round) -> Round:
        """From a trimmed round to one under Huber's loss, which takes back what is not gross."""
        for number in range(MOST_PULLS):
            with one_thread():
                F, residuals, scale = self.judge(last)(self.data.X, self.Y)
            gross = self._beyond(residuals, REJECTION * scale)
            pulled = self.Y - (residuals - residuals.clip(-KINK * scale, KINK * scale))
            takes_back = (last.rejected & ~gross).any()
            # A trimmed fit extrapolates to the rows that it left out, and would pull them wrongly.
            pulls = (number or not takes_back) and self._worthwhile(
                last, ~gross * (pulled - self.Y)
            )
            values = pulled if pulls else self.Y
            if not pulls and (gross == self.first.rejected).all():
                following = self.first
            elif takes_back or self._differs(last, values, gross):
                following = self._fitted(np.where(gross, F, values), gross)
            else:
                following = last
            if following is last:
                break
            last = following
        return last

    def judge(self, last: Round) -> Judge:
        return Judge.of(last.result, self.data.X, self.Y, self.least_scale)

    def _fitted(self, values: Array, rejected: Array) -> Round:
        working = _working(self.data, values, rejected)
        with _progress.part(self._count, 1 + MOST_TRIMS + MOST_PULLS):
            result = self._fit(working)
        self._count += 1
        model, held_out = result.model, result.row_predictions
        with one_thread():
            F = model.link.predict(model.indices(working.X)).reshape(values.shape)
        return Round(result, working, values, rejected, np.where(np.isnan(held_out), F, held_out))

    def _beyond(self, errors: Array, limit: Array) -> Array:
        return np.asarray(self.used[:, None] & (np.abs(errors) > limit))

    def _errors(self, last: Round) -> Array:
        errors = self.Y - last.held_out
        return np.asarray(errors - np.median(errors[self.used], axis=0))

    def _differs(self, last: Round, values: Array, rejected: Array) -> bool:
        """Whether a round on these values would be worth its time after `last`."""
        new = np.where(rejected, last.held_out, values)
        return self._worthwhile(last, new - np.where(last.rejected, last.held_out, last.values))

    def _worthwhile(self, last: Round, changes: Array) -> bool:
        held_out, unit = last.result.held_out, output_units(last.result)
        errors = (last.values[held_out.rows] - held_out.predictions) / unit
        change = np.average(np.square(changes / unit), axis=0, weights=self.data.weights)
        return bool((change > WORTHWHILE * held_out.weights @ errors**2).any())


def _working(data: TrainingSet, values: Array, rejected: Array) -> TrainingSet:
    if np.array_equal(values.ravel(), data.Y.ravel()):
        return data
    kept = data.weights * ~rejected.any(axis=1)
    few = np.count_nonzero(kept) >= (1 - MOST_ROWS_LOST) * np.count_nonzero(data.weights)
    return replace(data, Y=values.reshape(data.Y.shape), weights=kept if few else data.weights)


def rescored(result: FitResult, data: TrainingSet, Y: Array) -> FitResult:
    """The result, judged by the values Y as they were before any was pulled in."""
    model, uncertainty, held_out = result.model, result.uncertainty, result.held_out
    assert uncertainty is not None
    weights, actual = held_out.weights, Y[held_out.rows]
    errors, unit = np.abs(actual - held_out.predictions), output_units(result)
    pulled = model.errors / unit
    squares = weights @ np.square(errors / unit)
    variance = weights @ np.square((actual - weights @ actual) / unit)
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
    growth = np.sqrt((squares + TINY) / (weights @ pulled**2 + TINY))
    uncertainty = replace(uncertainty, spread=uncertainty.spread.times(growth))
    return replace(result, model=model, uncertainty=uncertainty)
