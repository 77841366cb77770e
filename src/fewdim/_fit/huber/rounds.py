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

import numpy as np

from fewdim import _progress
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.huber.gaps import Gaps, output_units
from fewdim._fit.huber.judge import KINK, REJECTION, Judge, off_floor_error, robust_scale
from fewdim._fit.huber.rescoring import rescored
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread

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
    rounds = Rounds(replace(data, whole=None), fit)
    last, Y = rounds.pulled_in(rounds.trimmed()), rounds.Y
    result, working, unchanged = last.result, last.working, last.values == Y
    if data.whole:
        kink = REJECTION if (unchanged | last.rejected).all() else KINK
        cleaned = data.whole.mapped(partial(rounds.judge(last).cleaned, kink))
        result = fit(replace(working, whole=cleaned))
    if working is not rounds.data:
        result = rescored(result, data, np.where(last.rejected, last.values, Y))
        left_out = (working.weights < data.weights)[:, None]
        predictions = np.where(left_out, last.held_out, result.row_predictions)
        result = replace(result, row_predictions=predictions)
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
