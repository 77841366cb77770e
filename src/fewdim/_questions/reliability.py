"""`reliability`: the chance that all the limits on a model's outputs are met at once.

With the limits in order of how often they are broken, the chance of a failure is

    sum_j P(limit j is broken, and none before it is).

The terms of the common limits come from the plain sample. Each rare limit has an importance sample
of its own tail, so no way to fail can hide behind another.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fewdim._estimators.outputs import output_position
from fewdim._math.arrays import Array
from fewdim._questions.answers import COLUMNS, complement, ranged_chance, regressor_of
from fewdim._questions.cases import TAIL, Outcomes, Sample
from fewdim._sampling.tails import RAREST
from fewdim._space.constraints import limit_ends
from fewdim._space.space import Space, seed_from


class Limit(NamedTuple):
    """It is broken where ``sign * y > sign * value``, for the output y at this place."""

    at: int
    sign: int
    value: float

    def is_broken(self, Y: Array) -> Array:
        """By outputs (., ., m)."""
        return np.asarray(self.sign * Y[..., self.at] > self.sign * self.value)


class Term(NamedTuple):
    """The cases of a sample that break one of the `limits`, and none of the `earlier` ones."""

    sample: Sample
    limits: list[Limit]
    earlier: list[Limit]

    def holds(self, Y: Array) -> Array:
        found = np.zeros(Y.shape[:2], dtype=bool)
        for limit in self.limits:
            found |= limit.is_broken(Y)
        for limit in self.earlier:
            found &= ~limit.is_broken(Y)
        return found


def reliability(
    model: Any,
    space: Space | pd.DataFrame,
    limits: Mapping[Any, tuple[float | None, float | None]],
    noise: bool = True,
    random_state: Any = None,
) -> pd.Series:
    """The chance that all the limits are met at once, when the inputs follow `space`.

    Over a space, chances of failure down to 1e-6 are found by importance sampling. A `DataWarning`
    says if the cases, or those that fail, lie where the model extrapolates.

    Parameters
    ----------
    model : fitted MultiIndexRegressor
        A model of all the limited outputs.
    space : Space or DataFrame
        As for `propagate`.
    limits : dict
        ``(lower, upper)`` for each limited output, with None for an open end.
    noise : bool, default=True
        Describe new observations, as `propagate` does. Each output's noise is its own.
    random_state : int, numpy.random.Generator or None

    Returns
    -------
    Series
        The ``estimate``, and the ``lower`` and ``upper`` ends of a 90% range that includes the
        model's own error.
    """
    fitted, rng = regressor_of(model), np.random.default_rng(seed_from(random_state))
    outputs, checked = _limits(model, limits)
    chance = _chance(Outcomes(fitted, outputs, space, noise, rng), checked)
    return pd.Series(chance, COLUMNS, name="reliability")


def _limits(model: Any, given: Any) -> tuple[list[int], list[Limit]]:
    """The limited outputs' places in the model, and each limit, with its place among those."""
    if not isinstance(given, Mapping):
        raise ValueError("limits must be a dict, such as {'stress': (None, 200)}.")
    found = [
        Limit(at, sign, value)
        for name, ends in given.items()
        for at in [output_position(model, name)]
        for sign, value in zip((-1, 1), limit_ends(str(name), ends), strict=True)
        if sign * value < np.inf
    ]
    if not found:
        raise ValueError("limits must hold at least one limit, such as {'stress': (None, 200)}.")
    outputs = sorted({limit.at for limit in found})
    return outputs, [limit._replace(at=outputs.index(limit.at)) for limit in sorted(found)]


def _chance(outcomes: Outcomes, limits: list[Limit]) -> Array:
    """(3,) that of meeting them all, with its range."""
    plain, resolution = outcomes.plain, outcomes.resolution
    whole = Term(plain, limits, [])
    terms = [whole]
    if whole.holds(plain.Y).mean() > 0.5:  # a range is found for the smaller of the two chances
        meets, drawn = ~whole.holds(plain.Y), ~whole.holds(plain.draws.mT)
        outcomes.check(plain.X, 1.0 * meets[0], "that meet the limits")
        return ranged_chance(plain.weights, meets, outcomes.cases.resampled(drawn), resolution)
    if split := _by_tails(outcomes, limits):
        terms, resolution = split, RAREST
    weights = len(terms) * np.hstack([term.sample.weights for term in terms])
    fails = np.hstack([term.holds(term.sample.Y) for term in terms])
    drawn = np.vstack(
        [outcomes.cases.resampled(term.holds(term.sample.draws.mT)) for term in terms]
    )
    X = np.vstack([term.sample.X for term in terms])
    outcomes.check(X, weights[0] * fails[0], "that break a limit")
    return complement(ranged_chance(weights, fails, drawn, resolution))


def _by_tails(outcomes: Outcomes, limits: list[Limit]) -> list[Term]:
    """The terms of the chance of a failure, or none if the plain sample must serve alone."""
    shares = {limit: limit.is_broken(outcomes.plain.Y).mean() for limit in limits}
    order = sorted(shares, key=lambda limit: -shares[limit])
    common, terms = [limit for limit in order if shares[limit] >= TAIL], []
    for j in range(len(common), len(order)):
        if (tail := outcomes.tail(order[j].at, order[j].sign)) is None:
            return []
        terms.append(Term(tail, [order[j]], order[:j]))
    return [Term(outcomes.plain, common, []), *terms] if terms and common else terms
