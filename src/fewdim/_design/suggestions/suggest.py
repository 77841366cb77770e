"""The next run: inputs that a fitted model expects to meet a goal."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fewdim._design.suggestions.bounds import bounded_domain, keeps_dependences, with_dependences
from fewdim._design.suggestions.response import LogOdds, response_of
from fewdim._design.suggestions.search import Search
from fewdim._estimators.base import MultiIndexModel, fitted_model
from fewdim._estimators.inputs import seed_from
from fewdim._math.arrays import Array, checked_integer
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._space.space import Space
from fewdim._text.wording import counted

# The share of outputs that a suggestion's interval is meant to hold, as in `predict_interval`.
COVERAGE = 0.9

# More than anyone can choose among.
MAX_SUGGESTIONS = 1000


@dataclass(frozen=True, eq=False)
class Suggestions:
    """Designs, and what the model expects of them.

    Attributes
    ----------
    X : array or data frame of shape (n, d)
        In the form that the model takes: a data frame if its inputs have names.
    prediction : array shaped like ``model.predict(X)``
        For a classifier, the probability of the chosen class.
    lower, upper : arrays shaped like `prediction`
        The 90% interval of `predict_interval`, or NaN for a classifier. It widens for a design
        far from the training rows, but is calibrated only on rows like them.
    """

    X: Any
    prediction: Array
    lower: Array
    upper: Array


def suggest(
    model: MultiIndexModel,
    goal: Literal["min", "max"] | float,
    *,
    bounds: Space | ArrayLike | None = None,
    n: int = 1,
    output: object = None,
    random_state: int | np.random.RandomState | None = None,
) -> Suggestions:
    """Find inputs within bounds that minimise or maximise the prediction, or reach a value.

    Inputs that move together or sum to a constant in the training rows do so in the designs too.

    This is the model's best guess, and a loop on it proposes the same design again. To search for
    the best design run by run, with limits and failed runs, use `Study`.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
    goal : "min", "max" or float
        For a classifier, the goal is for the probability of one class.
    bounds : Space or array of shape (d, 2), optional
        A `Space`, with its whole numbers, choices and constraints. An input that it leaves out
        has the range of the training rows. Or each input's lower and upper limit, in its own
        units. None or NaN then stands for the limit of the training rows, and equal limits hold
        an input fixed, a category too. A data frame that is labelled by input is matched by name,
        and may leave inputs out.
    n : int, default=1
        The number of designs, up to 1,000. The first is the nearest to the training rows' mean
        among those with the best indices. The others are spread along the inactive directions.
        If the bounds leave no room for that, as at a corner, they move the inputs that matter
        least, and give up at most 1% of the prediction's standard deviation within the bounds.
        All have the same whole numbers and categories.
    output : int, str or class label, optional
        Which of several outputs the goal is for, by number or name, or which class. Of two
        classes the default is ``classes_[1]``.
    random_state : int, RandomState or None, default=None
        Seeds the starts of the search, and the spread of the designs.

    Returns
    -------
    Suggestions
        With ``X``, ``prediction``, ``lower`` and ``upper``. If the bounds allow fewer than n
        distinct designs, it has those, and a warning says so.

    Raises
    ------
    ValueError
        If the value cannot be reached. The message gives the range that can.
    """
    fitted = fitted_model(model)
    is_value = isinstance(goal, Real) and not isinstance(goal, bool) and np.isfinite(float(goal))
    if not is_value and not (isinstance(goal, str) and goal in ("min", "max")):
        raise ValueError(f"goal must be 'min', 'max' or a finite number, but is {goal!r}.")
    if checked_integer(n, "n", 1) > MAX_SUGGESTIONS:
        raise ValueError(f"n must be at most {MAX_SUGGESTIONS:,}, but is {n:,}.")
    if not model.rank_:
        raise ValueError("The model kept no direction, so it predicts the same for all inputs.")

    response = response_of(model, bounded_domain(fitted, bounds), output)
    surrogate, rng = response.surrogate, np.random.default_rng(seed_from(random_state))
    searched = with_dependences(surrogate)
    search, centre = Search(response, searched, rng), _centre(surrogate)
    if is_value:
        lead = _leading_to(search, float(goal))
        U = search.alternatives(lead(centre), centre, n, lead)
    else:
        U = search.alternatives(search.extreme(1 if goal == "max" else -1), centre, n, None)

    # A value to reach is an equality, and so is a dependence among the inputs.
    frame = surrogate.domain.designs(U, precise=is_value or searched is not surrogate.domain)
    U = surrogate.domain.to_unit(frame)
    encoded = surrogate.encoded(U)
    if not keeps_dependences(fitted, encoded):
        warnings.warn(
            "Within these bounds, the inputs cannot depend on each other as they do in the "
            "training rows, so the predictions of these designs are guesses.",
            stacklevel=2,
        )
    if len(U) < n:
        warnings.warn(
            f"The bounds leave room for only {counted(len(U), 'such design')}.", stacklevel=2
        )
    frame = frame[surrogate.columns]
    frame.columns = fitted.encoder.input_names
    X = frame if fitted.encoder.has_names else frame.to_numpy(copy=True)
    if isinstance(response, LogOdds):
        return Suggestions(X, response.in_units(response(U)), *np.full((2, len(U)), np.nan))
    prediction = fitted.link(surrogate.indices(encoded))
    return Suggestions(X, prediction, *fitted.interval(encoded, COVERAGE))


def _centre(surrogate: FittedSurrogate) -> Array:
    """The point of the cube that is nearest to the mean of the training rows."""
    fitted, domain = surrogate.fitted, surrogate.domain
    frame = domain.from_unit(np.full((1, domain.dimension), 0.5))
    frame[surrogate.columns] = fitted.encoder.decode(fitted.numeric.mean[None])
    return np.asarray(np.nan_to_num(domain.to_unit(frame)[0]).clip(0, 1))


def _leading_to(search: Search, value: float) -> Callable[[Array], Array]:
    """A function that leads any design to one with this predicted value."""
    response, extremes = search.response, np.array([search.extreme(-1), search.extreme(1)])
    level, levels = response.level(value), response(extremes)
    figures = [value, *response.in_units(levels).tolist()]
    rounded = [f"{figure:.6g}" for figure in figures]
    asked, low, high = map(repr, figures) if rounded[0] in rounded[1:] else rounded
    problem = (
        f"The value {asked} is out of reach. Within the bounds, the model predicts from {low} to "
        f"{high} for {response.name}"
    )
    if not levels[0] <= level <= levels[1]:
        raise ValueError(f"{problem}.")
    if (ends := search.bracket(level, extremes)) is None:
        raise ValueError(f"{problem}, but with gaps between categories or whole numbers.")
    return partial(search.crossing, level=level, ends=ends)
