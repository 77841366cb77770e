"""The scores and intervals of a fit to values that were pulled in, made true of the given ones."""

from dataclasses import replace

import numpy as np

from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.huber.gaps import output_units
from fewdim._math.arrays import Array
from fewdim._model.uncertainty.spread import TINY


def rescored(result: FitResult, data: TrainingSet, Y: Array) -> FitResult:
    """The result, judged by the values Y as they were before any was pulled in."""
    model, posterior, held_out = result.model, result.posterior, result.held_out
    assert posterior is not None
    weights, actual = held_out.weights, Y[held_out.rows]
    errors, unit = np.abs(actual - held_out.predictions), output_units(result)
    pulled, given = model.errors / unit, errors / unit
    squares, variance = weights @ given**2, weights @ np.square((actual - weights @ actual) / unit)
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
    before, after = np.sort(pulled, axis=0), np.sort(given, axis=0)
    places = posterior.scores.argsort(axis=0).argsort(axis=0) * len(errors) // len(posterior.scores)
    growth = np.take_along_axis((after + TINY) / (before + TINY), places, axis=0)
    overall = np.sqrt((squares + TINY) / (weights @ pulled**2 + TINY))
    grown = posterior.scores * growth / overall
    widening = (grown.max(axis=1) + TINY) / (posterior.scores.max(axis=1) + TINY)
    posterior = replace(
        posterior,
        spread=posterior.spread.times(overall),
        scores=grown,
        worst_scores=posterior.worst_scores * widening,
    )
    return replace(result, model=model, posterior=posterior)
