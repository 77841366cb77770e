"""A fit to counts, whose network gives the logarithm of their mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.scaling import mean_and_spread
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.counts import CountUncertainty
from fewdim._model.uncertainty.support import CALIBRATION_ROWS
from fewdim._solvers.losses import LOG_REACH, Loss, Poisson


def fit_poisson(data: TrainingSet, fit: Callable[[TrainingSet, Loss], FitResult]) -> FitResult:
    """The network and the held-out predictions are logarithms. The scores are those of counts."""
    Y, used = data.Y.reshape(len(data.X), -1), np.flatnonzero(data.weights)
    mean, spread = mean_and_spread(Y, used, data.weights[used])
    result = fit(data, Poisson(tuple(np.where(spread > 0, spread / mean, 1.0).tolist())))
    assert result.posterior is not None
    model, held_out = _in_logarithms(result.model, mean), result.held_out
    floor = mean * np.exp(-LOG_REACH)

    # The folds have shuffled their rows, so evenly spaced ones are a fair sample.
    some = slice(None, None, -(-len(held_out.rows) // CALIBRATION_ROWS))
    rows, weights = held_out.rows[some], held_out.weights[some]
    means = np.maximum(held_out.predictions, floor)
    fitted = np.exp(model.link.predict(model.indices(data.X[rows]))).reshape(len(rows), -1)
    posterior = CountUncertainty.around(
        result.posterior, Y[rows], means[some], fitted, weights / weights.sum()
    )
    return replace(
        result,
        model=model,
        posterior=posterior,
        held_out=replace(held_out, predictions=np.log(means)),
        row_predictions=np.log(np.maximum(result.row_predictions, floor)),
    )


def _in_logarithms(model: NumericModel, mean: Array) -> NumericModel:
    """From the link ``L = mean (1 + s F)``, as a fit on standardised targets leaves it, to
    ``log mu = log(mean) + L / mean - 1``.
    """
    link, subspace, mean = model.link, model.subspace, mean.reshape(model.link.c.shape)
    a, c = link.a / mean, np.log(mean) + link.c / mean - 1
    values = subspace.singular_values / (mean.item() if mean.size == 1 else 1)
    return replace(
        model,
        link=Network(link.W, link.b, a, c, softness=link.softness),
        subspace=ActiveSubspace(values, subspace.basis),
    )
