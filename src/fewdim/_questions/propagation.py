"""How uncertain inputs spread to an output: its mean, its quantiles and its chances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._questions.answers import (
    COLUMNS,
    COVERAGE,
    ORDINARY_SHARE,
    POOLED_WIDTH,
    REPLICATES,
    one_output,
    ranged,
    standard_error,
    warn_of_extrapolation,
)
from fewdim._sampling.tails import PARTICLES, RAREST, Proposal
from fewdim._space.space import Space, seed_from

# The rows of one replicate.
ROWS = 4096
# A chance under this is taken from an importance sample of its tail.
TAIL = 0.05
# If constraints allow less of the cube than this, its tails are not explored.
LEAST_ALLOWED = 0.05
# A quantile's shift is averaged over chances within these factors of its own, since a single one
# would rest on a single row.
NEARBY = np.geomspace(0.8, 1.25, 9)
# The rows at a limit that are checked for extrapolation.
CHECKED = 256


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
        replicates = (self.weights * (self.y > limit)).mean(axis=1)
        p, drawn = replicates.mean(), self.weights[0] @ (self.draws > limit) / ROWS
        # The drawn functions share the first replicate's sampling error, which this ratio removes.
        drawn *= (p + self.resolution) / (replicates[0] + self.resolution)
        sampling = ranged(p, np.zeros(1), standard_error(replicates))[2] - p
        low, middle, high = np.quantile(drawn, [(1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2])
        # As in `ranged`, the range stretches over their spread about p too, here as ratios.
        unleaned = (p + self.resolution) / (middle + self.resolution)
        low, high = low * min(unleaned, 1) - p, high * max(unleaned, 1) - p
        below, above = np.hypot([min(low, 0), max(high, 0)], sampling)
        return np.array([p, p - below, max(p + above, self.resolution)]).clip(0, 1)

    def level(self, chance: float) -> Array:
        """(3,) the value that is passed with this chance, with its range."""
        chances = (chance * NEARBY).clip(0, 1)
        drawn = np.array([_passed(f, self.weights[0], chances) for f in self.draws.T])
        shifts = (drawn - _passed(self.y[0], self.weights[0], chances)).mean(axis=1)
        replicates = [_passed(y, w, chance) for y, w in zip(self.y, self.weights, strict=True)]
        estimate = _passed(self.y.ravel(), self.weights.ravel(), chance)
        return ranged(estimate, shifts, standard_error(np.array(replicates)), POOLED_WIDTH)


def _passed(y: Array, weights: Array, chances: Any) -> Array:
    order = np.argsort(-y)
    places = np.searchsorted(np.cumsum(weights[order]) / len(y), chances)
    return np.asarray(y[order[np.minimum(places, len(y) - 1)]])


class Propagation:
    """What `propagate` found. Each answer has an ``estimate``, and the ``lower`` and ``upper`` ends
    of a 90% range that includes the model's own error. All describe the output without its noise.

    Attributes
    ----------
    mean, std : Series
    samples : DataFrame
        4,096 rows that follow the space, with the prediction in the last column.
    """

    def __init__(self, surrogate: FittedSurrogate, rng: np.random.Generator) -> None:
        self._surrogate, self._seed = surrogate, int(rng.integers(2**63))
        cubes = [surrogate.domain.draw(ROWS, rng) for _ in range(REPLICATES)]
        X = surrogate.encoded(cubes[0])
        surrogate.try_single_precision(X[:CHECKED])
        y = np.array([surrogate(U) for U in cubes])
        draws, resolution = surrogate.draws(X)[:, 0], -np.log(1 - COVERAGE) / y.size
        self._start = cubes[0][:PARTICLES]
        self._plain = {
            sign: WeightedSample(sign * y, np.ones_like(y), X, sign * draws, resolution)
            for sign in (1, -1)
        }
        self._tails: dict[int, WeightedSample] = {}
        mean, std = (
            ranged(f(y), f(draws, axis=0) - f(y[0]), standard_error(f(y, axis=1)), POOLED_WIDTH)
            for f in (np.mean, np.std)
        )
        self.mean = pd.Series(mean, COLUMNS, name="mean")
        self.std = pd.Series(std.clip(0), COLUMNS, name="std")
        self.samples = surrogate.domain.from_unit(cubes[0])
        self.samples.insert(self.samples.shape[1], surrogate.name, y[0], allow_duplicates=True)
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
        return f"Propagation to {self._surrogate.name}\n{pd.DataFrame([self.mean, self.std])}"

    def _quantile(self, q: float) -> Array:
        sign, chance = (1, 1 - q) if q >= 0.5 else (-1, q)
        sample = self._plain[sign] if chance >= TAIL else self._tail(sign)
        if chance < sample.resolution:
            raise ValueError(
                f"q must be at least {sample.resolution:.0e} from 0 and 1, but is {float(q)!r}."
            )
        level = sample.level(chance)
        self._check(sample, level[0], f"beyond the {q:.10g} quantile")
        return level if sign > 0 else -level[[0, 2, 1]]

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
            surrogate, rng = self._surrogate, np.random.default_rng([self._seed, sign + 1])

            def f(U: Array) -> Array:
                return np.where(surrogate.domain.meets_constraints(U), sign * surrogate(U), -np.inf)

            proposal = Proposal(f, self._start, rng)
            U, ratios = zip(*(proposal.sample(ROWS, rng) for _ in range(REPLICATES)), strict=True)
            y, X = np.array([f(part) for part in U]), surrogate.encoded(U[0])
            weights = np.where(y > -np.inf, ratios, 0) / self._allowed_share
            draws = sign * surrogate.draws(X)[:, 0]
            self._tails[sign] = WeightedSample(y, weights, X, draws, RAREST)
        return self._tails[sign]


def _answer(rows: list[Array], asked: Array, name: str) -> Any:
    frame = pd.DataFrame(rows, pd.Index(asked.ravel(), name=name), COLUMNS)
    return frame if asked.ndim else frame.iloc[0]


def propagate(
    model: Any, space: Space, *, output: str | int | None = None, random_state: Any = None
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
    random_state : int, numpy.random.Generator or None
    """
    rng = np.random.default_rng(seed_from(random_state))
    return Propagation(one_output(model, space, output, rng), rng)
