"""Correlation between inputs, as a Gaussian copula, and the checks of what a user gives for it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtr

from fewdim._math.arrays import Array
from fewdim._sampling.designs import normal_scores
from fewdim._space.inputs import Input
from fewdim._text.names import Names
from fewdim._text.wording import listed, quoted

#: The correlation of each pair of inputs that has one.
Pairs: TypeAlias = Mapping[tuple[str, str], float]

# Entries that should agree may differ by this much, and an eigenvalue this small counts as 0.
ROUND_OFF = 1e-9


class Copula:
    """The law of coordinates U (n, d) whose normal scores are N(0, R).

    Independent scores E give ``Z = E S``, where S is the symmetric root of R. Of all roots it moves
    the points least, and it does not depend on the order of the inputs.

    Attributes
    ----------
    matrix : (d, d), R
    linked : (d,), whether each input is correlated with another. The maps change only those.
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.linked = np.count_nonzero(matrix, axis=1) > 1
        self._root = _power(matrix[np.ix_(self.linked, self.linked)], 0.5)
        self._inverse_root = np.linalg.inv(self._root)

    @classmethod
    def of(cls, pairs: Pairs, names: Sequence[str]) -> "Copula":
        """That of the inputs with these names. Pairs with any other input are left out."""
        return cls(_matrix(pairs, names))

    def among(self, columns: Array) -> "Copula":
        return Copula(self.matrix[np.ix_(columns, columns)])

    def correlated(self, V: Array) -> Array:
        """From independent coordinates. Columns past the first d are kept as they are."""
        return self._mapped(V, self._root)

    def independent(self, U: Array) -> Array:
        """The inverse of `correlated`."""
        return self._mapped(U, self._inverse_root)

    def log_density(self, U: Array) -> Array:
        """(n,) on the cube, where that of independent inputs is 0."""
        Z = normal_scores(U[:, np.flatnonzero(self.linked)])
        squares = np.square(Z) - np.square(Z @ self._inverse_root)
        return np.asarray(squares.sum(axis=1) / 2 - np.linalg.slogdet(self._root)[1])

    def given(self, U: Array, columns: Array, known: Array) -> Array:
        """Draws U, made into draws of the other inputs given that these columns are `known`.

        With k those columns, the scores are ``Z + (Z_known - Z_k) R_kk^-1 R_k`` (Matheron's rule).
        """
        Z, R = normal_scores(U), self.matrix[columns]
        Z += (normal_scores(known) - Z[:, columns]) @ np.linalg.solve(R[:, columns], R)
        return np.where(self.linked, ndtr(Z), U)

    def paired(self, U: Array) -> Array:
        """A plan with each column's values reordered to have the correlation (Iman and Conover)."""
        U, own = U.copy(), U[:, self.linked]
        Z = normal_scores(own)
        if len(Z) > Z.shape[1] > 0:  # there are rows enough to remove the plan's own correlation
            Z = Z @ _power(np.cov(Z.T), -0.5)
        ranks = (Z @ self._root).argsort(axis=0).argsort(axis=0)
        U[:, self.linked] = np.take_along_axis(np.sort(own, axis=0), ranks, axis=0)
        return U

    def _mapped(self, U: Array, S: Array) -> Array:
        if not len(at := np.flatnonzero(self.linked)):
            return U
        U = U.copy()
        U[:, at] = ndtr(normal_scores(U[:, at]) @ S)
        return U


def _power(R: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(R)
    return np.asarray((vectors * values**exponent) @ vectors.T)


def _matrix(pairs: Pairs, names: Sequence[str]) -> Array:
    R, places = np.eye(len(names)), {name: at for at, name in enumerate(names)}
    for (a, b), r in pairs.items():
        if a in places and b in places:
            R[places[a], places[b]] = R[places[b], places[a]] = r
    return R


def checked_pairs(given: Any, inputs: Sequence[Input]) -> Pairs:
    """The pairs of a user's dict or frame that are correlated, each once, in the inputs' order."""
    names = Names([item.name for item in inputs], "The space", noun="input")
    pairs: dict[tuple[str, str], float] = {}
    for first, second, r in _entries(given):
        places = [names.match(str(name)) for name in (first, second)]
        if None in places:
            unknown = names.unknown([str((first, second)[places.index(None)])])
            raise ValueError(f"Cannot use the correlation. {unknown}")
        a, b = (inputs[at] for at in sorted(at for at in places if at is not None))
        subject = f"The correlation of {quoted(a.name)} and {quoted(b.name)}"
        if not isinstance(r, Real) or math.isnan(r):
            raise ValueError(f"{subject} must be a number, but is {r!r}.")
        r = float(r)
        if a is b:
            if abs(r - 1) > ROUND_OFF:
                raise ValueError(
                    f"The correlation of {quoted(a.name)} with itself is 1, not {r:g}."
                )
            continue
        if abs(r) >= 1:
            raise ValueError(f"{subject} must be above -1 and below 1, but is {r:g}.")
        if r and (choices := [item.name for item in (a, b) if item.kind == "choice"]):
            raise ValueError(
                f"{subject} has no meaning, since {quoted(choices[0])} is a choice, which has no "
                "order."
            )
        if abs((before := pairs.setdefault((a.name, b.name), r)) - r) > ROUND_OFF:
            raise ValueError(f"{subject} is given as both {before:.10g} and {r:.10g}.")
    _check_definite(pairs, names.names)
    return {pair: r for pair, r in pairs.items() if r}


def _entries(given: Any) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(given, pd.DataFrame):
        unlabelled = isinstance(given.index, pd.RangeIndex) and len(given) == given.shape[1]
        for a, row in zip(given.columns if unlabelled else given.index, given.values, strict=True):
            yield from ((a, b, r) for b, r in zip(given.columns, row, strict=True) if pd.notna(r))
    elif isinstance(given, Mapping) and all(isinstance(k, tuple) and len(k) == 2 for k in given):
        yield from ((a, b, r) for (a, b), r in given.items())
    elif given is not None:
        raise ValueError(
            "correlation must be a dict of pairs, such as {('a', 'b'): 0.7}, or a DataFrame that "
            "holds the matrix under the inputs' names."
        )


def _check_definite(pairs: Pairs, names: Sequence[str]) -> None:
    """The error names only inputs that conflict: without any one of them, the rest could hold."""

    def holds(among: Sequence[str]) -> bool:
        return bool((np.linalg.eigvalsh(_matrix(pairs, among)) > ROUND_OFF).all())

    needed = [name for name in names if any(name in pair for pair in pairs)]
    if holds(needed):
        return
    for name in needed.copy():
        if not holds([other for other in needed if other != name]):
            needed.remove(name)
    unstated = sum({a, b} <= set(needed) for a, b in pairs) < math.comb(len(needed), 2)
    raise ValueError(
        f"The correlations among {listed([quoted(name) for name in needed], most=len(needed))} "
        "cannot all hold, since their matrix is not positive definite."
        + " A pair that is not given has the correlation 0."
        * unstated
    )
