"""The cases that an answer averages over, from a space or a table, and a model's outputs at them.

A case is a row U: its coordinates, and then any levels of the outputs' noise. A sample has
`REPLICATES` equal blocks of them, and the functions that the model could be are drawn at the first.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._model.fitted_surrogate import NOISE_LEVELS, FittedOutputs, FittedSurrogate
from fewdim._questions.answers import (
    COVERAGE,
    ORDINARY_SHARE,
    REPLICATES,
    aligned_error,
    varying_domain,
    warn_of_extrapolation,
)
from fewdim._sampling.designs import normal_scores, sobol
from fewdim._sampling.tails import PARTICLES, Proposal
from fewdim._space.space import Space, seed_from
from fewdim._text.wording import counted

# The rows of one replicate, and those that are shown to the user.
ROWS, SHOWN_ROWS = 2048, 4096
# A chance under this is taken from an importance sample of its tail.
TAIL = 0.005
# If constraints allow less of the space than this, its tails are not explored.
LEAST_ALLOWED = 0.05
# The rows at a limit that are checked for extrapolation.
CHECKED = 256
# The standard deviation of a drawn function's gain, in units of `aligned_error`.
ALONG_PREDICTION = 1.2
# Each replicate has all of a table of up to the first number of rows. A longer table is shared out
# among them, and they take at most the second number each, which bounds the draws' memory.
WHOLE_TABLE, MOST_ROWS = 8192, 2**15
# Fewer samples than this tell nothing of a distribution, and may have been meant as a space.
FEWEST_SAMPLES = 10


class Cases(Protocol):
    model: FittedOutputs
    #: The words for them all, the coordinates of one, and how many independent ones a sample has.
    noun: str
    dimension: int
    count: int

    def sample(self, extra: int, rng: np.random.Generator) -> Array:
        """The replicates' rows in turn, each with `extra` levels of noise."""

    def encoded(self, U: Array) -> Array:
        """The model's encoded rows."""

    def shown(self, U: Array) -> pd.DataFrame:
        """The inputs of a sample's first rows, in the user's units."""

    def resampled(self, drawn: Array) -> Array:
        """Values (n, draws) at the first replicate, with any doubt about the cases themselves."""

    def tail(
        self, f: Callable[[Array], Array], U: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | None:
        """Rows and weights (REPLICATES, n) for the upper tail of f, if any. U is a sample."""


class SpaceCases:
    """The `Cases` that follow a space."""

    noun, count = "the space", REPLICATES * ROWS

    def __init__(self, surrogate: FittedSurrogate, seed: int) -> None:
        self.model: FittedOutputs = surrogate
        self._surrogate, self._domain, self._seed = surrogate, surrogate.domain, seed
        self.dimension = surrogate.domain.dimension

    def sample(self, extra: int, rng: np.random.Generator) -> Array:
        """The replicates are blocks of one Sobol sequence, which fill each other's gaps. So their
        mean is at least as exact as their disagreement says.
        """
        domain = self._domain
        U = sobol(self.count, domain.dimension + extra, rng)
        if domain.constrained:
            allowed = [rng.permutation(domain.draw(ROWS, rng)) for _ in range(REPLICATES)]
            return np.asarray(np.c_[np.vstack(allowed), U[:, :extra]])
        correlated = domain.copula.correlated(U[:, extra:])
        return np.asarray(np.c_[domain.snapped(correlated), U[:, :extra]])

    def encoded(self, U: Array) -> Array:
        return self._surrogate.encoded(U[:, : self.dimension])

    def shown(self, U: Array) -> pd.DataFrame:
        return self._domain.from_unit(U[:SHOWN_ROWS, : self.dimension])

    def resampled(self, drawn: Array) -> Array:
        return drawn

    def tail(
        self, f: Callable[[Array], Array], U: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | None:
        """The importance sampler works on independent coordinates V."""
        if self._allowed_share < LEAST_ALLOWED:
            return None
        copula = self._domain.copula

        def at_independent(V: Array) -> Array:
            U = copula.correlated(V)
            return np.where(self._allowed(U), f(U), -np.inf)

        proposal = Proposal(at_independent, copula.independent(U[:PARTICLES]), rng)
        V, ratios = zip(*(proposal.sample(ROWS, rng) for _ in range(REPLICATES)), strict=True)
        U = copula.correlated(np.vstack(V))
        return U, self._allowed(U).reshape(REPLICATES, -1) * np.array(ratios) / self._allowed_share

    def _allowed(self, U: Array) -> Array:
        return self._domain.meets_constraints(U[:, : self.dimension])

    @cached_property
    def _allowed_share(self) -> float:
        V = np.random.default_rng(self._seed).random((self.count, self.dimension))
        return float(self._allowed(self._domain.copula.correlated(V)).mean())


class TableCases:
    """The `Cases` in a table, whose one coordinate is the row's position.

    The table is itself a sample. The replicates of a long one show that error, as they have
    different rows. For a short one, each drawn function has its own bootstrap of the rows.
    """

    noun, dimension = "the samples", 1

    def __init__(self, model: FittedOutputs, table: pd.DataFrame, seed: int) -> None:
        self.model, self._seed = model, seed
        if len(table) < FEWEST_SAMPLES:
            raise ValueError(
                f"The table of samples has {counted(len(table), 'row')}, but needs at least "
                f"{FEWEST_SAMPLES}."
            )
        self._inputs = model.fitted.encoder.select(table)
        self._X = model.fitted.encoder.encode(self._inputs)
        self.count, self._is_short = (
            min(len(table), REPLICATES * MOST_ROWS),
            len(table) <= WHOLE_TABLE,
        )

    def sample(self, extra: int, rng: np.random.Generator) -> Array:
        if self._is_short:
            rows = np.tile(np.arange(self.count), REPLICATES * math.ceil(ROWS / self.count))
        else:
            size = REPLICATES * math.ceil(self.count / REPLICATES)
            rows = np.resize(rng.permutation(len(self._X)), size)
        # In its own order, the sequence would give each repeat of a row much the same noise.
        return np.asarray(np.c_[rows, rng.permutation(sobol(len(rows), extra + 1, rng))[:, 1:]])

    def encoded(self, U: Array) -> Array:
        return np.asarray(self._X[U[:, 0].astype(int)])

    def shown(self, U: Array) -> pd.DataFrame:
        rows = U[: self.count if self._is_short else SHOWN_ROWS, 0].astype(int)
        return self._inputs.iloc[rows].copy()

    def resampled(self, drawn: Array) -> Array:
        if not self._is_short:
            return drawn
        repeats = drawn.reshape(-1, self.count, drawn.shape[1])
        rows = np.random.default_rng(self._seed).integers(self.count, size=repeats[:1].shape)
        return np.take_along_axis(repeats, rows, axis=1).reshape(drawn.shape)

    def tail(self, f: Callable[[Array], Array], U: Array, rng: np.random.Generator) -> None:
        return None


class Gains(NamedTuple):
    """The part of each draw's error that lines up with the prediction F: ``g (F - centre)``.

    It makes an output's spread, and both of its tails, larger or smaller together.
    """

    #: (m, 1)
    centre: Array
    #: (m, 1 + draws) each g, which is 0 for the prediction itself.
    g: Array

    @classmethod
    def of(cls, functions: Array, rng: np.random.Generator) -> "Gains":
        """From the predictions and the draws (n, m, 1 + draws), at rows that follow the cases."""
        count, g = functions.shape[2] - 1, []
        for F in functions.swapaxes(0, 1):
            scores = normal_scores((rng.permutation(count) + 0.5) / count)
            g.append(np.r_[0, ALONG_PREDICTION * aligned_error(F[:, :1], F[:, 1:]) * scores])
        return cls(functions[..., :1].mean(axis=0), np.array(g))

    def applied(self, functions: Array) -> Array:
        return np.asarray(functions + self.g * (functions[..., :1] - self.centre))


class Sample(NamedTuple):
    """m outputs at cases, whose weights have a mean of about 1."""

    #: (REPLICATES, n, m) as estimated, and (REPLICATES, n)
    Y: Array
    weights: Array
    #: The first replicate's encoded rows, and the outputs as they could be there: (n, m, draws).
    X: Array
    draws: Array


class Outcomes:
    """Some outputs of a model over a space or a table, and their `plain` sample.

    Attributes
    ----------
    resolution : the least chance that the plain sample can tell from 0
    """

    def __init__(
        self,
        fitted: FittedModel,
        outputs: Sequence[int],
        source: Space | pd.DataFrame,
        noise: bool,
        rng: np.random.Generator,
    ) -> None:
        if len(outputs) == 1:
            fitted, outputs = fitted.of_output(outputs[0]), [0]
        seed, self._seed, self.noise = seed_from(rng), int(rng.integers(2**63)), noise
        self.cases: Cases
        if isinstance(source, pd.DataFrame):
            self.cases = TableCases(FittedOutputs(fitted, outputs, seed), source, self._seed)
        elif isinstance(source, Space):
            surrogate = FittedSurrogate(fitted, varying_domain(source), outputs, seed)
            self.cases = SpaceCases(surrogate, self._seed)
        else:
            raise TypeError(
                "space must be a fewdim.Space or a DataFrame of samples, but is a "
                f"{type(source).__name__}."
            )
        self.model, self.resolution = self.cases.model, -np.log(1 - COVERAGE) / self.cases.count
        self.U = self.cases.sample(NOISE_LEVELS * len(outputs) * noise, rng)
        X = self.cases.encoded(self.U[: len(self.U) // REPLICATES])
        self.model.try_single_precision(X[:CHECKED])
        functions = self._functions(X)
        self._gains = Gains.of(functions, rng)
        self.plain = self._sample(self.U, np.ones((REPLICATES, len(X))), X, functions)
        self._extrapolated = self.model.fitted.extrapolates(X).mean()
        warn_of_extrapolation(self._extrapolated, f"in {{}} of {self.cases.noun}")

    def tail(self, at: int, sign: int) -> Sample | None:
        """The importance sample of one output's upper or lower tail, if the cases have one."""
        rng = np.random.default_rng([self._seed, sign + 1, at])
        if (found := self.cases.tail(lambda U: sign * self._values(U)[:, at], self.U, rng)) is None:
            return None
        U, weights = found
        X = self.cases.encoded(U[: weights.shape[1]])
        return self._sample(U, weights, X, self._functions(X))

    def check(self, X: Array, weights: Array, where: str) -> None:
        """Warn if the model extrapolates in the cases behind an answer. Others have no weight."""
        if self._extrapolated > ORDINARY_SHARE:  # the warning about all the cases has been given
            return
        rows = np.flatnonzero(weights > 0)
        if len(rows := rows[np.argsort(-weights[rows], kind="stable")[:CHECKED]]):
            share = np.average(self.model.fitted.extrapolates(X[rows]), weights=weights[rows])
            warn_of_extrapolation(share, f"in {{}} of the cases {where}")

    def _sample(self, U: Array, weights: Array, X: Array, functions: Array) -> Sample:
        Y = self.model.unwarp(self._gains.applied(functions).mT).mT
        draws = self._observed(U[: len(X)], X, Y)[..., 1:]
        return Sample(self._values(U).reshape(*weights.shape, -1), weights, X, draws)

    def _values(self, U: Array) -> Array:
        """(n, m) the outputs as estimated."""
        Y = self.model.predict(X := self.cases.encoded(U))
        return self._observed(U, X, Y[..., None])[..., 0]

    def _functions(self, X: Array) -> Array:
        """(n, m, 1 + draws) the prediction, and then the drawn functions, on the model's scale."""
        Y = np.concatenate([self.model.predict(X)[..., None], self.model.draws(X)], axis=2)
        return np.asarray(self.model.warp(Y.mT).mT)

    def _observed(self, U: Array, X: Array, Y: Array) -> Array:
        return self.model.observed(X, U[:, self.cases.dimension :], Y) if self.noise else Y
