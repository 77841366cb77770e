"""What the questions share: the model that they ask, an answer's 90% range, and their warnings."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import t

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array
from fewdim._model.finding import DataWarning
from fewdim._model.fitted import FittedModel
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._space.space import Space, domain_of, seed_from
from fewdim._text.wording import named

COLUMNS = ["estimate", "lower", "upper"]
COVERAGE = 0.9
# A sample is made of this many independent ones, whose disagreement shows the sampling's error.
REPLICATES = 8
# The drawn functions' spread counts this much in an answer that pools many predictions: a mean, a
# quantile or a likelihood. A real model's errors are more alike than theirs, so they cancel less.
POOLED_WIDTH = 2.0
# The share of rows that may extrapolate without a warning. Of held-out rows, up to 3% do.
ORDINARY_SHARE = 0.1


def regressor_of(model: Any) -> FittedModel:
    """What a model has learned, if it can say how unsure it is."""
    fitted = fitted_model(model)
    if fitted.classes is not None:
        raise ValueError(
            "This needs a model of a numeric output, but the model is a classifier. Fit a "
            "regressor to the quantity that decides the class."
        )
    if fitted.uncertainty is None:
        raise ValueError(
            "This model was fitted by the first release, which kept nothing to give the ranges "
            "of these answers from. Refit it on its table."
        )
    return fitted


def one_output(
    model: Any, space: Space, output: object, rng: np.random.Generator
) -> FittedSurrogate:
    """The output that a question is about, for an answer that averages over the space."""
    fitted, domain = regressor_of(model), domain_of(space)
    targets = fitted.encoder.targets
    if output is None and len(targets) > 1:
        raise ValueError(
            f"The model has several outputs ({named(column.name for column in targets)}). Say "
            "which one with output=."
        )
    at = 0 if output is None else output_position(model, output)
    if not domain.dimension:
        raise ValueError("Every input of the space is fixed, so the output does not vary.")
    return FittedSurrogate(_with_inflated_variance(fitted), domain, [at], seed_from(rng))


def _with_inflated_variance(fitted: FittedModel) -> FittedModel:
    """The model, with drawn functions that carry its whole held-out error, noise included.

    Noise cannot be told from detail that the fit missed, and an average over the space errs by
    either one over the root of the rows. A drawn function is only as rough as its anchors are many,
    so in a larger table it carries that share of the noise.
    """
    if (uncertainty := fitted.uncertainty) is None:
        return fitted
    left = max(1 - len(uncertainty.support.anchors) / fitted.numeric.n_distinct_rows, 0)
    return replace(
        fitted, uncertainty=replace(uncertainty, noise_share=left * uncertainty.noise_share)
    )


def standard_error(replicates: Array) -> Array:
    """That of the mean over the last axis."""
    return np.asarray(replicates.std(axis=-1, ddof=1) / np.sqrt(replicates.shape[-1]))


def ranged(estimate: Array, shifts: Array, error: Array, width: float = 1.0) -> Array:
    """(..., 3) from estimates (...), the drawn functions' shifts of them (..., draws), and the
    standard errors of sampling (...). The shifts' spread counts `width` times.

    A drawn function has more variance than the fit, so the shifts lean to one side. The truth leans
    as far if the model's error is detail that it missed, and not at all if it is noise. So the
    range stretches over both.
    """
    lean = shifts.mean(axis=-1)
    spread = np.quantile(np.abs(shifts - lean[..., None]), COVERAGE, axis=-1)
    half = np.hypot(width * spread, t.ppf((1 + COVERAGE) / 2, REPLICATES - 1) * error)
    ends = estimate + np.minimum(lean, 0) - half, estimate + np.maximum(lean, 0) + half
    return np.stack([estimate, *ends], axis=-1)


def warn_of_extrapolation(share: float, where: str) -> None:
    if share > ORDINARY_SHARE:
        warn(
            f"The model extrapolates {where.format(f'{share:.0%}')}, so the answer and its range "
            "rest on a guess. Add runs there."
        )


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    warnings.warn(message, category, stacklevel=3)
