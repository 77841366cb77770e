"""How uncertain inputs spread to an output: its mean, its quantiles and its chances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array
from fewdim._model.fitted import FittedModel
from fewdim._questions.answers import (
    COLUMNS,
    complement,
    one_output,
    ranged,
    ranged_by_ratios,
    ranged_chance,
    regressor_of,
    standard_error,
)
from fewdim._questions.cases import TAIL, Outcomes, Sample, TableCases
from fewdim._sampling.tails import RAREST
from fewdim._space.space import Space, seed_from
from fewdim._text.wording import counted

# A quantile's shift is averaged over chances within these factors of its own, since a single one
# would rest on a single row.
NEARBY = np.geomspace(0.8, 1.25, 9)


@dataclass(frozen=True)
class WeightedSample:
    """Values that stand for an upper tail. A lower one is that of the values' negatives."""

    #: (REPLICATES, n) values, and weights whose mean is about 1.
    y: Array
    weights: Array
    #: The first replicate's encoded rows, and the drawn functions there: (n, draws).
    X: Array
    draws: Array
    #: The least chance that it can tell from 0.
    resolution: float

    def chance(self, limit: float) -> Array:
        """(3,) that of a value over `limit`, with its range."""
        return ranged_chance(self.weights, self.y > limit, self.draws > limit, self.resolution)

    def level(self, chance: float) -> tuple[float, Array, float, Array]:
        """The value that is passed with this chance, as `ranged_by_ratios` takes it."""
        pooled, replicates, drawn = self._sorted
        nearby = np.mean([drawn.passed(x) for x in chance * NEARBY], axis=0)
        error = standard_error(replicates.passed(chance))
        return float(pooled.passed(chance)[0]), nearby[1:], float(nearby[0]), error

    @cached_property
    def _sorted(self) -> tuple["Sorted", "Sorted", "Sorted"]:
        drawn = np.vstack([self.y[0], self.draws.T])
        return (
            Sorted.of(self.y.reshape(1, -1), self.weights.reshape(1, -1)),
            Sorted.of(self.y, self.weights),
            Sorted.of(drawn, np.broadcast_to(self.weights[0], drawn.shape)),
        )


class Sorted(NamedTuple):
    """Each row's values from the greatest down, and the chance of each value or more."""

    values: Array
    chances: Array

    @classmethod
    def of(cls, y: Array, weights: Array) -> "Sorted":
        order = np.argsort(-y, axis=1)
        values, weights = (np.take_along_axis(x, order, axis=1) for x in (y, weights))
        return cls(values, weights.cumsum(axis=1) / y.shape[1])

    def passed(self, chance: float) -> Array:
        places = np.minimum((self.chances < chance).sum(axis=1), self.chances.shape[1] - 1)
        return np.asarray(self.values[np.arange(len(places)), places])


class Propagation:
    """What `propagate` found. Each answer has an ``estimate``, and the ``lower`` and ``upper`` ends
    of a 90% range that includes the model's own error.

    Attributes
    ----------
    mean, std : Series
    samples : DataFrame
        4,096 rows that follow the space, with the output in the last column. From a table of
        samples it has all the rows, or 4,096 at random if there are over 8,192.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes, self._name = outcomes, outcomes.model.name
        self._is_positive = outcomes.model.fitted.encoder.targets[0].log_link
        self._plain = {
            sign: self._weighted(outcomes.plain, sign, outcomes.resolution) for sign in (1, -1)
        }
        self._tails: dict[int, WeightedSample] = {}
        y, draws = self._plain[1].y, self._plain[1].draws
        mean, std = (
            (float(f(y)), f(draws, axis=0), f(y[0]), standard_error(f(y, axis=1)))
            for f in (np.mean, np.std)
        )
        self.mean = pd.Series(self._ranged(*mean), COLUMNS, name="mean")
        self.std = pd.Series(ranged_by_ratios(*std), COLUMNS, name="std")
        self.samples = outcomes.cases.shown(outcomes.U)
        rows, columns = self.samples.shape
        self.samples.insert(columns, self._name, y.ravel()[:rows], allow_duplicates=True)

    def quantile(self, q: ArrayLike) -> Any:
        """The value that the output stays under with chance `q`, between 0 and 1.

        One number gives a Series, and several give a DataFrame with a row for each. If a table of
        samples is too short to bound a quantile, the outer end of its range is infinite.
        """
        chances = finite_array(q, "q", 0, 1)
        if ((chances <= 0) | (chances >= 1)).any():
            raise ValueError(f"q must be between 0 and 1, such as 0.99, but is {q!r}.")
        return _answer([self._quantile(x) for x in chances.flat], chances, "quantile")

    def exceedance(self, limit: ArrayLike) -> Any:
        """The chance that the output is over `limit`. One minus it is the chance of the reverse.

        One number gives a Series, and several give a DataFrame with a row for each. Chances down to
        1e-6 of either kind are found by importance sampling. Under an equality constraint the
        sampling is plain, and the range shows that chances under 1e-4 are not resolved. So it is
        for a table of samples, which resolves no more than its rows do.
        """
        limits = finite_array(limit, "limit", 0, 1)
        return _answer([self._exceedance(x) for x in limits.flat], limits, "limit")

    def __repr__(self) -> str:
        table = pd.DataFrame([self.mean, self.std])
        included = what_is_included(self._outcomes.model.fitted, self._outcomes.noise)
        return f"Propagation to {self._name}\n{table}\n{included}"

    def _weighted(self, sample: Sample, sign: int, resolution: float) -> WeightedSample:
        y = np.where(sample.weights > 0, sign * sample.Y[..., 0], -np.inf)
        draws = sign * self._outcomes.cases.resampled(sample.draws[:, 0])
        return WeightedSample(y, sample.weights, sample.X, draws, resolution)

    def _ranged(self, estimate: float, drawn: Array, reference: float, error: Array) -> Array:
        """(3,) a value of the output, with a range that stays where the output can be."""
        if self._is_positive and min(estimate, reference, drawn.min()) > 0:
            return ranged_by_ratios(estimate, drawn, reference, error)
        found = ranged(np.asarray(estimate), drawn - reference, error)
        return np.asarray(found.clip(0) if self._is_positive else found)

    def _quantile(self, q: float) -> Array:
        sign, chance = (1, 1 - q) if q >= 0.5 else (-1, q)
        sample = self._plain[sign] if chance >= TAIL else self._tail(sign)
        is_open = chance < sample.resolution
        if is_open and not isinstance(self._outcomes.cases, TableCases):
            raise ValueError(
                f"q must be at least {sample.resolution:.0e} from 0 and 1, but is {float(q)!r}."
            )
        level, drawn, reference, error = sample.level(chance)
        self._check(sample, level, f"beyond the {q:.10g} quantile")
        found = self._ranged(sign * level, sign * drawn, sign * reference, error)
        if is_open:
            found[2 if sign > 0 else 1] = 0 if sign < 0 and self._is_positive else sign * np.inf
        return found

    def _exceedance(self, limit: float) -> Array:
        over = (self._plain[1].y > limit).mean()
        sign = 1 if over <= 0.5 else -1
        sample = self._plain[sign] if min(over, 1 - over) >= TAIL else self._tail(sign)
        # Not to be over the limit is for the negative to be at or over the limit's.
        bound = limit if sign > 0 else np.nextafter(-limit, -np.inf)
        self._check(sample, bound, f"beyond {limit:g}")
        chance = sample.chance(bound)
        return chance if sign > 0 else complement(chance)

    def _check(self, sample: WeightedSample, bound: float, where: str) -> None:
        self._outcomes.check(sample.X, sample.weights[0] * (sample.y[0] > bound), where)

    def _tail(self, sign: int) -> WeightedSample:
        """The importance sample of one tail, which is drawn when it is first needed."""
        if sign not in self._tails:
            tail = self._outcomes.tail(0, sign)
            self._tails[sign] = self._weighted(tail, sign, RAREST) if tail else self._plain[sign]
        return self._tails[sign]


def what_is_included(fitted: FittedModel, noise: bool, at: int = 0) -> str:
    """What the answers about the output at this place describe, in one line."""
    assert fitted.uncertainty is not None
    if not noise:
        return "This describes the noise-free function, and not single observations."
    found = fitted.uncertainty.noise.of_outputs([at])
    if gross := int(found.gross[0].sum()):
        return (
            "This describes new observations, with their noise, and with gross errors like the "
            f"{counted(gross, 'value')} that the fit set aside."
        )
    if not found.fractions.any():
        return "This describes new observations, in which the fit found no noise."
    return "This describes new observations, with their noise."


def _answer(rows: list[Array], asked: Array, name: str) -> Any:
    frame = pd.DataFrame(rows, pd.Index(asked.ravel(), name=name), COLUMNS)
    return frame if asked.ndim else frame.iloc[0]


def propagate(
    model: Any,
    space: Space | pd.DataFrame,
    *,
    output: str | int | None = None,
    noise: bool = True,
    random_state: Any = None,
) -> Propagation:
    """How an output varies when the inputs follow their distributions in `space`.

    A `DataWarning` says if the space, or the cases past a limit, lie where the model extrapolates.

    Parameters
    ----------
    model : fitted MultiIndexRegressor
    space : Space or DataFrame
        It must have each of the model's inputs: by name, or in order if they had no names. A frame
        holds samples of them, and the ranges then allow for the number of its rows.
    output : str or int, optional
        Which of several outputs.
    noise : bool, default=True
        Describe new observations, with their noise and with gross errors like those that Huber's
        loss set aside. If false, describe the noise-free function, which is their mean at each row.
    random_state : int, numpy.random.Generator or None
    """
    fitted, rng = regressor_of(model), np.random.default_rng(seed_from(random_state))
    return Propagation(Outcomes(fitted, [one_output(model, output)], space, noise, rng))
