"""`Space`: the inputs of a simulator, and the values that they may take."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim._space.copula import checked_pairs
from fewdim._space.domain import Domain
from fewdim._space.inputs import input_from
from fewdim._space.space_file import read_space
from fewdim._text.wording import counted


class Space:
    """The inputs of a simulator, and the values that they may take.

    Parameters
    ----------
    inputs : dict
        Each input's name, with one of these:

        - a tuple ``(lower, upper)``, for any number between them;
        - a ``range``, for whole numbers;
        - a list or an array of numbers, for levels, which have their order;
        - any other list, for a choice among values that have no order, such as words or None;
        - a frozen scipy distribution, such as ``scipy.stats.loguniform(1e-3, 1e-1)``;
        - one number or word, at which the input is fixed.
    constraints : list of str, optional
        Rules such as ``"w/l >= 10"``, ``"1 < hypot(x, y) <= 2"`` or ``"a + b + c == 1"``, with
        arithmetic, powers and the usual functions. They may name any input but a choice. The text
        is never run as code.
    correlation : dict or DataFrame, optional
        Pairs such as ``{("kn", "kp"): 0.7}``, or the matrix under the inputs' names. Other pairs
        have none. It is the correlation of the inputs' normal scores (a Gaussian copula), so each
        keeps its own distribution. Constraints then cut the joint distribution.

    Examples
    --------
    >>> space = Space({"span": (8.0, 12.0), "ribs": range(4, 13), "alloy": ["2024", "7075"]})
    >>> space.sample(20, random_state=0).shape
    (20, 3)
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        constraints: Sequence[str] | None = None,
        correlation: Mapping[tuple[str, str], float] | pd.DataFrame | None = None,
    ) -> None:
        if not isinstance(inputs, Mapping) or not inputs:
            raise ValueError("A space needs a dict with at least one input, such as {'x': (0, 1)}.")
        for name in inputs:
            if not isinstance(name, str) or not name.strip():
                raise ValueError(f"Each input needs a name, but one is called {name!r}.")
        self._constraints = (
            [constraints] if isinstance(constraints, str) else [*(constraints or ())]
        )
        items = [input_from(*entry) for entry in inputs.items()]
        pairs = checked_pairs(correlation, items)
        self._domain = Domain(items, self._constraints, correlation=pairs)

    @classmethod
    def read(cls, path: str | os.PathLike[str], constraints: Sequence[str] | None = None) -> Self:
        """Read a space from a table with a row for each input.

        Parameters
        ----------
        path : str or path
            A table with the column ``input``, and those of the others that its rows use.
            ``lower`` and ``upper`` are the bounds, and fix an input if they are equal. ``step``
            parts the values from ``lower`` on. ``kind`` holds ``uniform``, ``log``, ``integer``,
            ``log-integer``, ``choice``, ``normal`` or ``lognormal``. A choice lists its values
            under ``choices``, separated by ``|``, and they are ordered levels if all are numbers.
            The last two kinds need the ``mean`` and ``sd`` of the input itself, and are cut at
            any bound that is given. ``correlation`` lists those with other inputs, as in
            ``kp:0.7|cox:0.6``. ``unit`` and ``note`` are not read, and other columns are refused.
        constraints : list of str, optional
            As for `Space`.
        """
        inputs, correlation = read_space(Path(path))
        return cls(inputs, constraints, correlation)

    def sample(self, n: int, random_state: Any = None) -> pd.DataFrame:
        """A plan of `n` different runs that fill the space, with a column for each input.

        It is a Latin hypercube, ordered by a Sobol' sequence and by any correlation. Under
        constraints, the runs are chosen from many allowed ones, so as to spread out and follow the
        inputs' distributions.

        Parameters
        ----------
        n : int
            How many runs.
        random_state : int, numpy.random.Generator or None
            The seed.
        """
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a whole number of at least 1, but is {n!r}.")
        U = self._domain.sample(int(n), np.random.default_rng(seed_from(random_state)))
        if len(U) < n:
            raise ValueError(f"The space holds only {counted(len(U), 'different run')}, not {n:,}.")
        return self._domain.designs(U)

    def __repr__(self) -> str:
        kinds = ", ".join(f"{item.name}: {item.kind}" for item in self._domain.inputs)
        pairs = [f"correlation({a}, {b}) = {r:g}" for (a, b), r in self._domain.correlation.items()]
        return f"<Space of {'; '.join([kinds, *self._constraints, *pairs])}>"


def domain_of(space: Space) -> Domain:
    """The unit cube behind a space."""
    if not isinstance(space, Space):
        raise TypeError(f"space must be a fewdim.Space, but is a {type(space).__name__}.")
    return space._domain  # noqa: SLF001


def seed_from(random_state: Any) -> int:
    """A whole number for any of the seeds that numpy and scikit-learn take."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    if not isinstance(random_state, Integral) or random_state < 0:
        raise ValueError(
            f"random_state must be None, a generator or an integer from 0, not {random_state!r}."
        )
    return int(random_state)
