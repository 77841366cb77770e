"""Fitting by the loss that the user names, under the logarithms that suit it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logsumexp

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._fit.checked_rows import CheckedRows, EncodedRows
from fewdim._fit.dataset import mean_and_spread
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.huber import RobustFit, fit_huber
from fewdim._fit.logarithms.search import best_fit
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._model.likelihood import LIKELIHOODS, Calibrated, Likelihood
from fewdim._solvers.losses import Deviance, Loss

#: `fit_arrays`, with its folds, options and seed settled.
Search: TypeAlias = Callable[[TrainingSet, Loss], FitResult]


@dataclass(frozen=True)
class Outcome:
    """A fit, and the rows that it is of, under the logarithms that it chose."""

    chosen: EncodedRows
    result: FitResult
    #: What Huber's loss did to the rows, and None for any other loss.
    robust: RobustFit | None = None

    @property
    def working(self) -> TrainingSet:
        """What the networks were trained on."""
        return self.chosen.data if self.robust is None else self.robust.working


def regression_rows(
    loss: Any, encoder: Encoder, rows: CheckedRows, Y: Array, groups: Any, gradients: Any
) -> EncodedRows:
    """A regressor's rows, or a ValueError if `loss` cannot fit them."""
    if not isinstance(loss, str) or loss not in LIKELIHOODS:
        *others, last = (f'"{name}"' for name in LIKELIHOODS)
        raise ValueError(f"loss must be {', '.join(others)} or {last}, but is {loss!r}.")
    used, names = rows.weights > 0, rows.names_of_targets(encoder)
    values = Y.reshape(len(Y), -1) if used.all() else Y.reshape(len(Y), -1)[used]
    targets = LIKELIHOODS[loss].checked_targets(
        encoder.targets, names, values, gradients is not None
    )
    return EncodedRows.of(replace(encoder, targets=targets), rows, Y, groups, gradients)


def fit_by(loss: str | None, given: EncodedRows, search: Search) -> Outcome:
    """Fit by a regressor's `loss`, or by a classifier's deviance if that is None."""
    if loss is None:
        return Outcome(*best_fit(given, lambda data: search(data, Deviance())))
    fit = partial(_fit_likelihood, LIKELIHOODS[loss], search)
    return _smeared(_robust(given, fit) if loss == "huber" else Outcome(*best_fit(given, fit)))


def _smeared(outcome: Outcome) -> Outcome:
    """With the network of each logged output raised, so that its exponential is the mean.

    The factor is ``sum(y) / sum(exp(F))`` over the held-out rows: Duan's (1983) smearing, with each
    row weighted by its prediction, so that large errors in tiny values do not inflate the rest.
    """
    result, logged = outcome.result, [column.log for column in outcome.chosen.encoder.targets]
    if not any(logged):
        return outcome
    assert result.uncertainty is not None
    held_out, link = result.held_out, result.model.link
    Y = outcome.working.Y.reshape(-1, len(logged))[held_out.rows]
    F, weights = held_out.predictions.clip(Y.min(axis=0), Y.max(axis=0)), held_out.weights[:, None]
    ratio = logsumexp(Y, axis=0, b=weights) - logsumexp(F, axis=0, b=weights)
    # No mean is under the geometric one, or further over it than Hoeffding's lemma allows. More
    # would be a chance bias of the held-out rows, which can outweigh an exact fit's errors.
    smearing = np.where(logged, ratio.clip(0, np.square(result.model.errors).max(axis=0) / 2), 0)
    c = link.c + smearing.reshape(link.c.shape)
    model = replace(result.model, link=Network(link.W, link.b, link.a, c, softness=link.softness))
    uncertainty = replace(result.uncertainty, smearing=smearing)
    return replace(outcome, result=replace(result, model=model, uncertainty=uncertainty))


def _fit_likelihood(likelihood: Likelihood, search: Search, data: TrainingSet) -> FitResult:
    """The network and the held-out predictions are on the link's scale, and the scores on Y's."""
    Y, used = data.Y.reshape(len(data.X), -1), np.flatnonzero(data.weights)
    mean, spread = mean_and_spread(Y, used, data.weights[used])
    result = search(data, likelihood.loss(mean, spread))
    assert result.uncertainty is not None
    held_out = replace(
        result.held_out, predictions=likelihood.link(result.held_out.predictions, mean)
    )
    plain = Calibrated(result.model, result.uncertainty)
    model, uncertainty, dispersion = likelihood.calibrated(plain, mean, data.X, Y, held_out)
    return replace(
        result,
        model=model,
        uncertainty=uncertainty,
        dispersion=dispersion,
        held_out=held_out,
        row_predictions=likelihood.link(result.row_predictions, mean),
    )


def _robust(given: EncodedRows, fit: Callable[[TrainingSet], FitResult]) -> Outcome:
    """Logarithms are chosen by least squares, on the rows that a first robust fit keeps."""
    rows, chooses = given.rows, given.rows.chooses_logarithms
    with _progress.part(0, 3 if chooses else 1):
        robust = fit_huber(replace(given.data, full_table=None) if chooses else given.data, fit)
    if chooses:
        kept = replace(rows, weights=robust.working.weights, streamed=None)
        with _progress.part(1, 3):
            plain = EncodedRows.of(given.encoder, kept, given.Y, given.groups, given.gradients)
            chosen = best_fit(plain, fit)[0]
        if chosen is not plain or rows.streamed:
            rows = replace(chosen.rows, weights=rows.weights, streamed=rows.streamed)
            given = EncodedRows.of(chosen.encoder, rows, given.Y, given.groups, given.gradients)
            with _progress.part(2, 3):
                robust = fit_huber(given.data, fit)
    return Outcome(given, robust.result, robust)
