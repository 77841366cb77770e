"""How uncertain inputs spread to an output: its mean, its quantiles and its chances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array
from fewdim._model.fitted import FittedModel
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._questions.answers import (
    COLUMNS,
    COVERAGE,
    ORDINARY_SHARE,
    REPLICATES,
    TINY,
    aligned_error,
    one_output,
    ranged,
    ranged_by_ratios,
    standard_error,
    warn_of_extrapolation,
)
from fewdim._sampling.designs import normal_scores, sobol
from fewdim._sampling.tails import PARTICLES, RAREST, Proposal
from fewdim._space.space import Space, seed_from
from fewdim._text.wording import counted

# The rows of one replicate, and those that `samples` shows.
ROWS, SHOWN_ROWS = 2048, 4096
# A chance under this is taken from an importance sample of its tail.
TAIL = 0.005
# If constraints allow less of the cube than this, its tails are not explored.
LEAST_ALLOWED = 0.05
# A quantile's shift is averaged over chances within these factors of its own, since a single one
# would rest on a single row.
NEARBY = np.geomspace(0.8, 1.25, 9)
# The rows at a limit that are checked for extrapolation.
CHECKED = 256
# An observation has this many coordinates besides its inputs: for its noise, and a gross error.
NOISE_LEVELS = 2
# The standard deviation of a drawn function's gain, in units of `aligned_error`.
ALONG_PREDICTION = 1.2


@dataclass(frozen=True)
class WeightedSample:
    """Values that stand for an upper tail. A lower one is that of the values' negatives."""

    #: (REPLICATES, ROWS) values, and weights whose mean is about 1.
    y: Array
    weights: Array
    #: The first replicate's encoded rows, and the drawn functions there: (ROWS, draws).
    X: Array
    draws: Array
    #: The least chance that it can tell from 0.
    resolution: float

    def chance(self, limit: float) -> Array:
        """(3,) that of a value over `limit`, with its range."""
        passes, drawn_passes = self.y > limit, self.draws > limit
        replicates, drawn = (
            (self.weights * passes).mean(axis=1),
            self.weights[0] @ drawn_passes / ROWS,
        )
        # One replicate cannot tell apart chances that differ by less than a typical row's weight.
        w = self.weights[passes] if replicates.any() else self.weights[0, drawn_passes.any(axis=1)]
        floor = max(w @ w / (w.sum() + TINY) / ROWS, self.resolution)
        error = standard_error(replicates)
        found = ranged_by_ratios(replicates.mean(), drawn, replicates[0], error, floor)
        return np.array([*found[:2], max(found[2], self.resolution)]).clip(0, 1)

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


class Gains(NamedTuple):
    """The part of each draw's error that lines up with the prediction F: ``g (F - centre)``.

    It makes the output's spread, and both of its tails, larger or smaller together.
    """

    centre: float
    #: (1 + draws,) each g, which is 0 for the prediction itself.
    g: Array

    @classmethod
    def of(cls, functions: Array, rng: np.random.Generator) -> "Gains":
        """From the prediction and the draws (n, 1 + draws), at rows that follow the space."""
        F, draws = functions[:, :1], functions[:, 1:]
        levels = (rng.permutation(draws.shape[1]) + 0.5) / draws.shape[1]
        g = ALONG_PREDICTION * aligned_error(F, draws) * normal_scores(levels)
        return cls(float(F.mean()), np.r_[0, g])

    def applied(self, functions: Array) -> Array:
        return np.asarray(functions + self.g * (functions[:, :1] - self.centre))


class Propagation:
    """What `propagate` found. Each answer has an ``estimate``, and the ``lower`` and ``upper`` ends
    of a 90% range that includes the model's own error.

    Attributes
    ----------
    mean, std : Series
    samples : DataFrame
        4,096 rows that follow the space, with the output in the last column.
    """

    def __init__(self, surrogate: FittedSurrogate, noise: bool, rng: np.random.Generator) -> None:
        self._surrogate, self._noise, self._seed = surrogate, noise, int(rng.integers(2**63))
        self._is_positive = surrogate.fitted.encoder.targets[0].log_link
        U = self._cube(rng)
        X = self._encoded(U[:ROWS])
        surrogate.try_single_precision(X[:CHECKED])
        functions = self._functions(X)
        self._gains = Gains.of(surrogate.warp(functions), rng)
        y = self._values(U).reshape(REPLICATES, -1)
        draws = self._draws(U[:ROWS], X, functions)
        self._start, resolution = U[:PARTICLES], -np.log(1 - COVERAGE) / y.size
        self._plain = {
            sign: WeightedSample(sign * y, np.ones_like(y), X, sign * draws, resolution)
            for sign in (1, -1)
        }
        self._tails: dict[int, WeightedSample] = {}
        mean, std = (
            (float(f(y)), f(draws, axis=0), f(y[0]), standard_error(f(y, axis=1)))
            for f in (np.mean, np.std)
        )
        self.mean = pd.Series(self._ranged(*mean), COLUMNS, name="mean")
        self.std = pd.Series(ranged_by_ratios(*std), COLUMNS, name="std")
        self.samples = surrogate.domain.from_unit(U[:SHOWN_ROWS, : surrogate.domain.dimension])
        self.samples.insert(
            self.samples.shape[1], surrogate.name, y.ravel()[:SHOWN_ROWS], allow_duplicates=True
        )
        self._extrapolated = surrogate.fitted.extrapolates(X).mean()
        warn_of_extrapolation(self._extrapolated, "in {} of the space")

    def quantile(self, q: ArrayLike) -> Any:
        """The value that the output stays under with chance `q`, between 0 and 1.

        One number gives a Series, and several give a DataFrame with a row for each.
        """
        chances = finite_array(q, "q", 0, 1)
        if ((chances <= 0) | (chances >= 1)).any():
            raise ValueError(f"q must be between 0 and 1, such as 0.99, but is {q!r}.")
        return _answer([self._quantile(x) for x in chances.flat], chances, "quantile")

    def exceedance(self, limit: ArrayLike) -> Any:
        """The chance that the output is over `limit`. One minus it is the chance of the reverse.

        One number gives a Series, and several give a DataFrame with a row for each. Chances down to
        1e-6 of either kind are found by importance sampling. Under an equality constraint the
        sampling is plain, and the range shows that chances under 1e-4 are not resolved.
        """
        limits = finite_array(limit, "limit", 0, 1)
        return _answer([self._exceedance(x) for x in limits.flat], limits, "limit")

    def __repr__(self) -> str:
        table = pd.DataFrame([self.mean, self.std])
        included = what_is_included(self._surrogate.fitted, self._noise)
        return f"Propagation to {self._surrogate.name}\n{table}\n{included}"

    def _cube(self, rng: np.random.Generator) -> Array:
        """The replicates' rows in turn: the space's coordinates, and then any of the noise.

        They are blocks of one Sobol sequence, which fill each other's gaps. So their mean is at
        least as exact as their disagreement says.
        """
        domain, extra = self._surrogate.domain, NOISE_LEVELS * self._noise
        U = sobol(REPLICATES * ROWS, domain.dimension + extra, rng)
        if domain.constrained:
            allowed = [rng.permutation(domain.draw(ROWS, rng)) for _ in range(REPLICATES)]
            return np.asarray(np.c_[np.vstack(allowed), U[:, :extra]])
        return np.asarray(np.c_[domain.snapped(U[:, extra:]), U[:, :extra]])

    def _encoded(self, U: Array) -> Array:
        return self._surrogate.encoded(U[:, : self._surrogate.domain.dimension])

    def _values(self, U: Array) -> Array:
        """(n,) the output as estimated."""
        y = self._surrogate.predict(X := self._encoded(U))
        return self._observed(U, X, y)[:, 0]

    def _functions(self, X: Array) -> Array:
        """(n, 1 + draws) the prediction, and then the drawn functions."""
        return np.asarray(np.c_[self._surrogate.predict(X), self._surrogate.draws(X)[:, 0]])

    def _draws(self, U: Array, X: Array, functions: Array) -> Array:
        """(n, draws) the output as it could be."""
        y = self._surrogate.unwarp(self._gains.applied(self._surrogate.warp(functions)))
        return self._observed(U, X, y)[:, 1:]

    def _observed(self, U: Array, X: Array, y: Array) -> Array:
        return self._surrogate.observed(X, U[:, -NOISE_LEVELS:], y) if self._noise else y

    def _ranged(self, estimate: float, drawn: Array, reference: float, error: Array) -> Array:
        """(3,) a value of the output, with a range that stays where the output can be."""
        if self._is_positive and min(estimate, reference, drawn.min()) > 0:
            return ranged_by_ratios(estimate, drawn, reference, error)
        found = ranged(np.asarray(estimate), drawn - reference, error)
        return np.asarray(found.clip(0) if self._is_positive else found)

    def _quantile(self, q: float) -> Array:
        sign, chance = (1, 1 - q) if q >= 0.5 else (-1, q)
        sample = self._plain[sign] if chance >= TAIL else self._tail(sign)
        if chance < sample.resolution:
            raise ValueError(
                f"q must be at least {sample.resolution:.0e} from 0 and 1, but is {float(q)!r}."
            )
        level, drawn, reference, error = sample.level(chance)
        self._check(sample, level, f"beyond the {q:.10g} quantile")
        return self._ranged(sign * level, sign * drawn, sign * reference, error)

    def _exceedance(self, limit: float) -> Array:
        over = (self._plain[1].y > limit).mean()
        sign = 1 if over <= 0.5 else -1
        sample = self._plain[sign] if min(over, 1 - over) >= TAIL else self._tail(sign)
        # Not to be over the limit is for the negative to be at or over the limit's.
        bound = limit if sign > 0 else np.nextafter(-limit, -np.inf)
        self._check(sample, bound, f"beyond {limit:g}")
        chance = sample.chance(bound)
        return chance if sign > 0 else 1 - chance[[0, 2, 1]]

    def _check(self, sample: WeightedSample, bound: float, where: str) -> None:
        if self._extrapolated > ORDINARY_SHARE:  # the warning about the whole space has been given
            return
        rows = np.flatnonzero((sample.y[0] > bound) & (sample.weights[0] > 0))
        if len(rows := rows[np.argsort(-sample.weights[0, rows], kind="stable")[:CHECKED]]):
            flags = self._surrogate.fitted.extrapolates(sample.X[rows])
            share = np.average(flags, weights=sample.weights[0, rows])
            warn_of_extrapolation(share, f"in {{}} of the cases {where}")

    @cached_property
    def _allowed_share(self) -> float:
        domain, rng = self._surrogate.domain, np.random.default_rng(self._seed)
        return float(domain.meets_constraints(rng.random((8 * ROWS, domain.dimension))).mean())

    def _tail(self, sign: int) -> WeightedSample:
        """The importance sample of one tail, which is drawn when it is first needed."""
        if self._allowed_share < LEAST_ALLOWED:
            return self._plain[sign]
        if sign not in self._tails:
            domain, rng = self._surrogate.domain, np.random.default_rng([self._seed, sign + 1])

            def f(U: Array) -> Array:
                allowed = domain.meets_constraints(U[:, : domain.dimension])
                return np.where(allowed, sign * self._values(U), -np.inf)

            proposal = Proposal(f, self._start, rng)
            U, ratios = zip(*(proposal.sample(ROWS, rng) for _ in range(REPLICATES)), strict=True)
            y, X = f(np.vstack(U)).reshape(REPLICATES, -1), self._encoded(U[0])
            weights = np.where(y > -np.inf, ratios, 0) / self._allowed_share
            draws = sign * self._draws(U[0], X, self._functions(X))
            self._tails[sign] = WeightedSample(y, weights, X, draws, RAREST)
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
    space: Space,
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
    space : Space
        It must have each of the model's inputs: by name, or in order if they had no names.
    output : str or int, optional
        Which of several outputs.
    noise : bool, default=True
        Describe new observations, with their noise and with gross errors like those that Huber's
        loss set aside. If false, describe the noise-free function, which is their mean at each row.
    random_state : int, numpy.random.Generator or None
    """
    rng = np.random.default_rng(seed_from(random_state))
    return Propagation(one_output(model, space, output, rng), noise, rng)
