"""Sobol indices and Shapley effects: the shares of an output's variance that inputs account for."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._questions.anova import Polynomial, crossed, partial_variances
from fewdim._questions.answers import (
    COLUMNS,
    REPLICATES,
    TINY,
    aligned_error,
    one_output,
    ranged,
    regressor_of,
    standard_error,
    unresolved_share,
    varying_domain,
    warn_of_extrapolation,
)
from fewdim._questions.shapley import shapley_effects
from fewdim._sampling.designs import sobol
from fewdim._space.space import Space, seed_from
from fewdim._text.wording import quoted

# The pairs of rows in one replicate.
ROWS = 256
# Inputs are measured this many at a time, the strongest first. Only the first group has pairs.
GROUP = 32
# The pairs of rows that rank the inputs, and that measure the later groups in each replicate.
FEW_ROWS = 32
# An effect that is under this many rows' share of the held-out error can go unseen.
UNSEEN_ROWS = 3
# The 90% bound of the error along one input's effect, in units of `aligned_error`.
ALONG_INPUT = 0.65
# A prediction whose spread is under this share of its size is constant but for round-off.
FLAT = 1e-13


class NoIndices(ValueError):
    """The model and the space suit each other, but define no such shares."""


class _Sobol(NamedTuple):
    first: pd.DataFrame
    total: pd.DataFrame
    pairs: pd.DataFrame


class _Doubt(NamedTuple):
    """What a share's range allows for, besides the drawn functions and the sampling's error."""

    along_input: float  #: the error that may lie along one input's effect, as `_stretched` takes it
    unresolved: float  #: the same, in a space that the model cannot resolve
    least_seen: float  #: the share of variance that an input may have although the fit dropped it

    @classmethod
    def of(cls, surrogate: FittedSurrogate, X: Array, y: Array) -> "_Doubt":
        """From encoded rows that follow the space, and the predictions (n, 1) at them."""
        if not y.std() > FLAT * abs(y.mean()):
            raise NoIndices(
                f"The model predicts the same {quoted(surrogate.name)} all over the space, so "
                "there is no variance to share out."
            )
        warn_of_extrapolation(
            surrogate.fitted.extrapolates(X[: 2 * ROWS]).mean(), "in {} of the space"
        )
        first, drawn = y[:ROWS], surrogate.draws(X[:ROWS])[:, 0]
        share = np.square(drawn - first).mean() / y.var()
        return cls(
            ALONG_INPUT * aligned_error(first, drawn),
            unresolved_share(surrogate, first, drawn) ** 0.5,
            float(UNSEEN_ROWS * share / surrogate.fitted.numeric.n_distinct_rows),
        )

    def of_any(self, found: Array) -> Array:
        """Shares (., 3) with their ranges widened."""
        found = _stretched(found, self.along_input)
        found[:, 2] = np.maximum(found[:, 2], self.least_seen)
        return found.clip(0, 1)

    def of_inputs(self, found: Array) -> Array:
        """The further widening of single inputs' shares (..., 3)."""
        return _stretched(found, self.unresolved).clip(0, 1) if self.unresolved else found


class Sensitivity:
    """What `sensitivity` found. Each frame has an ``estimate``, and the ``lower`` and ``upper``
    ends of a 90% range that includes the model's own error.

    The Sobol indices `first`, `total` and `pairs` are defined for independent inputs. If the space
    has correlations or constraints, reading one raises a ValueError, and `shapley` is the answer.

    Attributes
    ----------
    output : str
    """

    def __init__(
        self, surrogate: FittedSurrogate, doubt: _Doubt, sobol: _Sobol | None, seed: int
    ) -> None:
        self._surrogate, self._doubt, self._found, self._seed = surrogate, doubt, sobol, seed
        self.output = surrogate.name

    @property
    def first(self) -> pd.DataFrame:
        """For each input that is not fixed, the share of the variance that it causes alone."""
        return self._sobol().first

    @property
    def total(self) -> pd.DataFrame:
        """The share that each takes part in: what would be left if all the others were known."""
        return self._sobol().total

    @property
    def pairs(self) -> pd.DataFrame:
        """For each two inputs, in the space's order, the share of their interaction alone.

        Of more than 32 inputs, the strongest 32 are paired.
        """
        return self._sobol().pairs

    @cached_property
    def shapley(self) -> pd.DataFrame:
        """Each input's Shapley effect, which is computed when it is first read. They add up to 1.

        Inputs share equally what they cause together, by interacting or by moving together.
        """
        found = shapley_effects(self._surrogate, np.random.default_rng(self._seed))
        found = self._doubt.of_inputs(self._doubt.of_any(found))
        least, most = np.zeros_like(found), np.ones_like(found)
        if self._found is not None:  # it lies between the Sobol indices, which are more exact
            least, most = self.first.to_numpy(), self.total.to_numpy()
        estimates = _adding_up(found[:, 0], least[:, 0], most[:, 0])
        lower, upper = np.maximum(found[:, 1], least[:, 1]), np.minimum(found[:, 2], most[:, 2])
        found = np.c_[estimates, np.minimum(lower, estimates), np.maximum(upper, estimates)]
        return pd.DataFrame(found, pd.Index(self._surrogate.domain.names, name="input"), COLUMNS)

    def __repr__(self) -> str:
        if self._found is None:
            return f"Shapley effects on {self.output}\n{self.shapley.round(4)}"
        both = pd.concat({"first": self.first, "total": self.total}, axis=1)
        return f"Sobol indices of {self.output}\n{both.round(4)}"

    def _sobol(self) -> _Sobol:
        if self._found is None:
            cause = "constraints" if self._surrogate.domain.constrained else "correlations"
            raise NoIndices(
                f"Sobol indices need independent inputs, and the space's {cause} make them "
                "dependent. Read the Shapley effects, as sensitivity(...).shapley."
            )
        return self._found


def _adding_up(shares: Array, least: Array, most: Array) -> Array:
    """The shares times the one factor for which they add up to 1, when kept within their bounds."""
    scaled = (np.geomspace(0.5, 2, 1001)[:, None] * shares).clip(least, most)
    nearest = scaled[abs(scaled.sum(axis=1) - 1).argmin()]
    return np.asarray(nearest / nearest.sum())


class _Sample:
    """Pairs of independent rows, on the cube (U) and encoded (X): shape (2, replicates, ROWS, .)"""

    def __init__(self, surrogate: FittedSurrogate, rng: np.random.Generator) -> None:
        domain, self.surrogate = surrogate.domain, surrogate
        points = np.array([sobol(ROWS, 2 * domain.dimension, rng) for _ in range(REPLICATES)])
        self.U = np.array(np.split(points, 2, axis=2))
        self.rows = surrogate.encoded(self.U.reshape(-1, domain.dimension))
        surrogate.try_single_precision(self.rows[:ROWS])
        self.X, self.y = self.rows.reshape(2, REPLICATES, ROWS, -1), surrogate.predict(self.rows)
        self.doubt = _Doubt.of(surrogate, self.rows, self.y)
        owners = np.array(surrogate.columns)[surrogate.fitted.encoder.owners]
        #: (inputs, encoded columns): which belong to each input of the domain.
        self.masks = np.array(domain.names)[:, None] == owners

    def strongest_first(self) -> Array:
        A, B = self.X[:, 0, :FEW_ROWS]
        changes = [
            self.surrogate.predict(np.where(m, B, A)) - self.y[:FEW_ROWS] for m in self.masks
        ]
        return np.argsort(-np.square(changes).sum(axis=(1, 2)), kind="stable")

    def effects(self, f: Callable[[Array], Array], pairs: Array, inputs: Array) -> Array:
        """(m, size) the partial variances of the m functions of `f`, from encoded (2, n, .)."""
        X = crossed(pairs[0], pairs[1], self.masks[inputs])
        return partial_variances(f(X.reshape(-1, X.shape[-1])).reshape(*X.shape[:-1], -1))

    def sampling_errors(self, inputs: Array) -> Array:
        """(replicates, size) those of a polynomial in these inputs that is near the model."""
        U, free = self.U[..., inputs], self.surrogate.domain.free
        normal = np.array([free[at].kind == "distribution" for at in inputs])
        near = Polynomial.fit(U.reshape(-1, len(inputs)), self.y[:, 0], normal)
        sampled = [
            partial_variances(near.at_crossed(*pair)[..., None]) for pair in U.swapaxes(0, 1)
        ]
        return np.asarray(np.vstack(sampled) - near.partial_variances())

    def indices(self, inputs: Array, rows: int) -> Array:
        """(size, 3) the first-order, total and pair indices of these inputs, with their ranges."""
        predict, draws = self.surrogate.predict, self.surrogate.draws
        replicates = self.X[:, :, :rows].swapaxes(0, 1)
        V = np.vstack([self.effects(predict, pairs, inputs) for pairs in replicates])
        # The drawn functions share the first replicate's sampling error, which this removes.
        shifts = _shares(self.effects(draws, replicates[0], inputs)) - _shares(V[0])
        if rows == ROWS:
            V -= self.sampling_errors(inputs)
        found = ranged(_shares(V.mean(axis=0)), shifts.T, standard_error(_shares(V).T), 1)
        return self.doubt.of_any(found)


def _stretched(found: Array, error: float) -> Array:
    """Indices (..., 3), with ranges that also let an error lie along each one's own effect.

    An index S becomes ``a^2 / (a^2 + 1 - S)`` if the error, over the output's spread, moves its
    amplitude a from ``sqrt(S)``. That change and the range's own add as independent errors do.
    """
    S, signs = found[..., :1].clip(0, 1), np.array([-1, 1])
    squares = np.maximum(np.sqrt(S) + signs * error, 0) ** 2
    changes = squares / np.maximum(squares + 1 - S, TINY) - S
    ends = found[..., :1] + signs * np.hypot(changes, found[..., 1:] - found[..., :1])
    return np.concatenate([found[..., :1], ends], axis=-1)


def _shares(V: Array) -> Array:
    return np.asarray(V[..., 1:] / np.maximum(V[..., :1], TINY))


def sensitivity(
    model: Any, space: Space, *, output: str | int | None = None, random_state: Any = None
) -> Sensitivity:
    """Which inputs an output's variance comes from, when they follow their laws in `space`.

    The shares are of the output in its own units, without its noise. A category is one input. A
    `DataWarning` says if the space reaches where the model extrapolates.

    Parameters
    ----------
    model : fitted MultiIndexRegressor
    space : Space
        It must have each of the model's inputs: by name, or in order if they had no names. If it
        has correlations or constraints, the answer has Shapley effects and no Sobol indices.
    output : str or int, optional
        Which of several outputs.
    random_state : int, numpy.random.Generator or None
    """
    fitted, rng = regressor_of(model), np.random.default_rng(seed_from(random_state))
    domain, at = varying_domain(space), one_output(model, output)
    surrogate = FittedSurrogate(fitted.of_output(at), domain, [0], seed_from(rng))
    if not domain.dependent:
        sample = _Sample(surrogate, rng)
        return Sensitivity(surrogate, sample.doubt, _sobol_indices(sample), seed_from(rng))
    X = surrogate.encoded(rng.permutation(domain.draw(REPLICATES * ROWS, rng)))
    surrogate.try_single_precision(X[:ROWS])
    doubt = _Doubt.of(surrogate, X, surrogate.predict(X))
    return Sensitivity(surrogate, doubt, None, seed_from(rng))


def _sobol_indices(sample: _Sample) -> _Sobol:
    domain = sample.surrogate.domain
    order, single = sample.strongest_first(), np.empty((2, domain.dimension, len(COLUMNS)))
    for start in range(0, len(order), GROUP):
        inputs = order[start : start + GROUP]
        found = sample.indices(inputs, FEW_ROWS if start else ROWS)
        single[:, inputs] = found[: 2 * len(inputs)].reshape(2, len(inputs), -1)
        if not start:
            pairs = _pairs_frame(found[2 * len(inputs) :], inputs, domain.names)
    single = sample.doubt.of_inputs(single)
    single[0] = np.minimum(*single)  # sampling may put a share alone over the total one
    first, total = (pd.DataFrame(x, pd.Index(domain.names, name="input"), COLUMNS) for x in single)
    return _Sobol(first, total, pairs)


def _pairs_frame(values: Array, inputs: Array, names: list[str]) -> pd.DataFrame:
    places = np.sort(np.array([*combinations(inputs, 2)], dtype=np.intp).reshape(-1, 2), axis=1)
    order = np.lexsort(places.T[::-1])
    index = pd.MultiIndex.from_arrays(np.array(names)[places[order].T], names=["input", "other"])
    return pd.DataFrame(values[order], index, COLUMNS)
