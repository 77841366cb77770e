"""What the questions share: the model that they ask, an answer's 90% range, and their warnings."""

import warnings
from typing import Any

import numpy as np
from scipy.stats import t

from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array
from fewdim._model.finding import DataWarning
from fewdim._model.fitted import FittedModel
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._space.domain import Domain
from fewdim._space.space import Space, domain_of
from fewdim._text.wording import named, quoted

TINY = float(np.finfo(float).tiny)
COLUMNS = ["estimate", "lower", "upper"]
COVERAGE = 0.9
# A sample is made of this many independent ones, whose disagreement shows the sampling's error.
REPLICATES = 8
# The drawn functions' spread counts this much in an answer that pools many predictions: a mean, a
# quantile, a chance or a likelihood. A real model's errors are more alike than theirs.
POOLED_WIDTH = 1.2
# The share of rows that may extrapolate without a warning. Of held-out rows, up to 3% do.
ORDINARY_SHARE = 0.1
# A model cannot resolve a space over which its error has this share of the predictions' variance.
UNRESOLVED = 0.1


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
    return fitted.without_rows()


def one_output(model: Any, output: object) -> int:
    """The place of the output that a question is about."""
    targets = fitted_model(model).encoder.targets
    if output is None and len(targets) > 1:
        raise ValueError(
            f"The model has several outputs ({named(column.name for column in targets)}). Say "
            "which one with output=."
        )
    return 0 if output is None else output_position(model, output)


def varying_domain(space: Space) -> Domain:
    if not (domain := domain_of(space)).dimension:
        raise ValueError("Every input of the space is fixed, so the output does not vary.")
    return domain


def standard_error(replicates: Array) -> Array:
    """That of the mean over the last axis."""
    return np.asarray(replicates.std(axis=-1, ddof=1) / np.sqrt(replicates.shape[-1]))


def aligned_error(y: Array, draws: Array) -> float:
    """How much of the model's error may line up with one shape, over the spread of y (n, 1).

    The drawn functions (n, draws) spread their error over all shapes, but a fit that shrinks gets
    its slopes wrong together, most of all in a small space. The part rho of their root mean square
    that is common to the whole space says how orderly the errors are: about 0.2 where the rows fill
    the space, and 0.9 near a search's best run. The result is ``rho sd(errors) / sd(y)``.
    """
    errors = draws - y
    common, varying = np.square(errors.mean(axis=0)).mean(), errors.var(axis=0).mean()
    if not (spread := float(y.std())) > 0:
        return 0.0
    return float(np.sqrt(common / (common + varying + TINY) * varying)) / spread


def ranged(estimate: Array, shifts: Array, error: Array, width: float = POOLED_WIDTH) -> Array:
    """(..., 3) from estimates (...), the drawn functions' shifts of them (..., draws), and the
    standard errors of sampling (...). The shifts' spread counts `width` times.

    A drawn function has more variance than the fit, so the shifts lean to one side. The truth leans
    as far if the model smoothed it, and not at all if the model's error is its own scatter. So the
    range stretches over both.
    """
    low, lean, high = np.quantile(shifts, [(1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2], axis=-1)
    sampling = t.ppf((1 + COVERAGE) / 2, REPLICATES - 1) * error
    below = np.hypot(width * (lean - low), sampling) - np.minimum(lean, 0)
    above = np.hypot(width * (high - lean), sampling) + np.maximum(lean, 0)
    return np.stack([estimate, estimate - below, estimate + above], axis=-1)


def ranged_by_ratios(
    estimate: float, drawn: Array, reference: float, error: Array, floor: float = TINY
) -> Array:
    """(3,) `ranged` in logarithms, for an answer that cannot be negative.

    The `drawn` answers share the rows, and so the sampling error, of the estimate's `reference`.
    Answers under the `floor` are all much the same.
    """
    middle, shifts = estimate + floor, np.log(drawn + floor) - np.log(reference + floor)
    ends = np.exp(ranged(np.log(middle), shifts, error / middle / POOLED_WIDTH, 1)[1:]) / middle
    # A ratio is widened toward 0 by a power, and upward in proportion, so that it cannot explode.
    # That restores the sampling's error to its own size.
    lower, above = middle * ends[0] ** POOLED_WIDTH - floor, middle * (ends[1] - 1) * POOLED_WIDTH
    return np.array([estimate, np.clip(lower, 0, estimate), estimate + above])


def ranged_chance(weights: Array, holds: Array, drawn: Array, resolution: float) -> Array:
    """(3,) the chance of an event, with its range.

    `holds` (REPLICATES, n) says where it happens among cases of these weights, and `drawn`
    (n, draws) where it could in the first replicate. Chances under `resolution` look like 0.
    """
    n = weights.shape[1]
    replicates, chances = (weights * holds).mean(axis=1), weights[0] @ drawn / n
    # One replicate cannot tell apart chances that differ by less than a typical row's weight.
    w = weights[holds] if replicates.any() else weights[0, drawn.any(axis=1)]
    floor = max(w @ w / (w.sum() + TINY) / n, resolution)
    error = standard_error(replicates)
    found = ranged_by_ratios(replicates.mean(), chances, replicates[0], error, floor)
    return np.array([*found[:2], max(found[2], resolution)]).clip(0, 1)


def complement(chances: Array) -> Array:
    """(..., 3) those of the reverse events, with their ranges."""
    return np.asarray(1 - chances[..., [0, 2, 1]])


def warn_of_extrapolation(share: float, where: str) -> None:
    if share > ORDINARY_SHARE:
        warn(
            f"The model extrapolates {where.format(f'{share:.0%}')}, so the answer and its range "
            "rest on a guess. Add runs there."
        )


def unresolved_share(surrogate: FittedSurrogate, y: Array, draws: Array) -> float:
    """The variance of an exact simulator's errors over that of its predictions y (n, 1), or 0.

    It is 0 unless it is large enough to warn of. That happens in a small space, such as that around
    the best design of a search, whose runs did not vary each input there.
    """
    uncertainty, variance = surrogate.fitted.uncertainty, float(y.var())
    if uncertainty is None or uncertainty.noise.fractions.any() or not variance > 0:
        return 0.0
    share = float(np.quantile((draws - y).var(axis=0), COVERAGE)) / variance
    if not share > UNRESOLVED:
        return 0.0
    warn(
        f"The model's own error may be {share**0.5:.0%} of the variation of "
        f"{quoted(surrogate.name)} over this space, so it cannot tell well which inputs matter "
        "there. Add runs that follow the space."
    )
    return share


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    warnings.warn(message, category, stacklevel=3)
