"""The regressor's `loss`: what each asks of the targets, and how it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._estimators.inputs import CheckedRows
from fewdim._estimators.logarithms import Problem, best_fit
from fewdim._estimators.parameters import LossName
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.huber.rounds import RobustFit, fit_huber
from fewdim._fit.poisson import fit_poisson
from fewdim._math.arrays import Array
from fewdim._solvers.losses import Loss
from fewdim._text.wording import named, quoted

# The variance of a count holds the square of its mean, which must neither overflow nor vanish.
LARGEST_COUNT = 1e80


@dataclass(frozen=True)
class Outcome:
    """A fit, and the rows that it is of, under the logarithms that it chose."""

    problem: Problem
    result: FitResult
    #: What Huber's loss did to the rows, and None for any other loss.
    robust: RobustFit | None = None

    @property
    def working(self) -> TrainingSet:
        """What the networks were trained on."""
        return self.problem.data if self.robust is None else self.robust.working


def problem_for(
    loss: Any, encoder: Encoder, rows: CheckedRows, Y: Array, groups: Any, gradients: Any
) -> Problem:
    """A regressor's rows, or a ValueError if `loss` cannot fit them."""
    if not isinstance(loss, str) or loss not in get_args(LossName):
        raise ValueError(f'loss must be "squared_error", "huber" or "poisson", but is {loss!r}.')
    if loss != "poisson":
        return Problem.of(encoder, rows, Y, groups, gradients)
    if any(column.log for column in encoder.targets):
        raise ValueError(
            "The Poisson loss already fits the logarithm of the mean, so do not ask for the "
            "target's logarithm too."
        )
    if gradients is not None:
        raise ValueError("The Poisson loss takes no gradients, since counts have none.")
    names = rows.target_names or [column.name for column in encoder.targets]
    sizes = np.abs(Y.reshape(len(Y), -1)[rows.weights > 0]).max(axis=0)
    if (empty := sizes == 0).any():
        raise ValueError(
            "The Poisson loss needs at least one count above 0, but there is none in "
            f"{named(names[at] for at in np.flatnonzero(empty))}."
        )
    if (extreme := (sizes > LARGEST_COUNT) | (sizes < 1 / LARGEST_COUNT)).any():
        at = int(extreme.argmax())
        raise ValueError(
            f"The Poisson loss needs a largest value from {1 / LARGEST_COUNT:g} to "
            f"{LARGEST_COUNT:g}, but that of {quoted(names[at])} is {sizes[at]:g} in size. Leave "
            "it out if it is a placeholder, or else change the units."
        )
    encoder = replace(encoder, targets=tuple(replace(c, counts=True) for c in encoder.targets))
    return Problem.of(encoder, replace(rows, auto_targets=False), Y, groups, None)


def fit_under(
    name: LossName, given: Problem, fit: Callable[[TrainingSet, Loss], FitResult], plain: Loss
) -> Outcome:
    """Fit by the loss of this name. `plain` is the squared error, or a classifier's deviance."""

    def fit_plainly(data: TrainingSet) -> FitResult:
        return fit(data, plain)

    if name == "huber":
        return _robust(given, fit_plainly)
    if name == "poisson":
        return Outcome(*best_fit(given, partial(fit_poisson, fit=fit)))
    return Outcome(*best_fit(given, fit_plainly))


def _robust(given: Problem, fit: Callable[[TrainingSet], FitResult]) -> Outcome:
    """Logarithms are chosen by least squares, on the rows that a first robust fit keeps."""
    rows, chooses = given.rows, given.rows.auto_inputs or given.rows.auto_targets
    with _progress.part(0, 3 if chooses else 1):
        robust = fit_huber(replace(given.data, whole=None) if chooses else given.data, fit)
    if chooses:
        kept = replace(rows, weights=robust.working.weights, streamed=None)
        with _progress.part(1, 3):
            problem = Problem.of(given.encoder, kept, given.Y, given.groups, given.gradients)
            chosen = best_fit(problem, fit)[0]
        if chosen is not problem or rows.streamed:
            rows = replace(chosen.rows, weights=rows.weights, streamed=rows.streamed)
            given = Problem.of(chosen.encoder, rows, given.Y, given.groups, given.gradients)
            with _progress.part(2, 3):
                robust = fit_huber(given.data, fit)
    return Outcome(given, robust.result, robust)
