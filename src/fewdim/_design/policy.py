"""What a policy is asked, and what it answers. A policy is a rule for what to run next."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from fewdim._design.goal import Goal
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain


@dataclass(frozen=True)
class History:
    """A study's table as arrays. A run from elsewhere may lie outside the unit cube."""

    U: Array  #: (n, d), with NaN in a row that has no place in the space
    Y: Array  #: (n, outputs)
    pending: Array  #: (n,) of bool

    def __len__(self) -> int:
        return len(self.U)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.U[rows], self.Y[rows], self.pending[rows])

    @property
    def placed(self) -> Array:
        return np.asarray(np.isfinite(self.U).all(axis=1))

    @property
    def done(self) -> Array:
        return np.asarray(np.isfinite(self.Y).all(axis=1) & ~self.pending)

    @property
    def failed(self) -> Array:
        return np.asarray(~self.done & ~self.pending)


@dataclass(frozen=True)
class Request:
    domain: Domain
    goal: Goal
    #: Those that have a place in the space. Every output is NaN unless the run is done.
    runs: History
    count: int  #: how many runs are wanted
    budget: int | None  #: how many `runs` there will be in the end, if that is known
    seed: int

    def generator(self) -> np.random.Generator:
        """Random numbers that depend on the seed and the table's length alone."""
        return np.random.default_rng([self.seed, len(self.runs)])


class Policy(Protocol):
    def __call__(self, request: Request, /) -> Iterator[Array]:
        """Runs (d,), each chosen as if those before it were pending.

        The campaign takes as many as it needs, and fills the space itself if there are too few.
        """
