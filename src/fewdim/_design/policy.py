"""What a policy is asked, and what it answers. A policy is a rule for what to run next."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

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
    #: (n, h): how far each run is from the values at which today's fixed inputs are held.
    held: Array = field(default_factory=lambda: np.zeros((0, 0)))
    #: Runs of a cheaper model, in the same coordinates. An output that they lack is NaN throughout.
    cheap: "History | None" = None

    def __post_init__(self) -> None:
        if not self.held.size:
            object.__setattr__(self, "held", np.zeros((len(self.U), 0)))

    def __len__(self) -> int:
        return len(self.U)

    def __getitem__(self, rows: Array) -> Self:
        parts = self.U[rows], self.Y[rows], self.pending[rows], self.held[rows]
        return type(self)(*parts, self.cheap)

    @property
    def X(self) -> Array:
        """(n, d + h): all that a run's outputs depend on."""
        return np.hstack([self.U, self.held])

    @property
    def as_held(self) -> Array:
        """Whether each run has the fixed inputs at today's values."""
        return np.asarray(~self.held.any(axis=1))

    @property
    def placed(self) -> Array:
        return np.asarray(np.isfinite(self.X).all(axis=1))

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


class Repeat(NamedTuple):
    """A run that is in the table already, and is worth making again."""

    u: Array


class Policy(Protocol):
    def __call__(self, request: Request, /) -> Iterator[Array | Repeat]:
        """Runs (d,), each chosen as if those before it were pending.

        The campaign takes as many as it needs, drops any that are copies by accident, and fills the
        space itself if there are too few.
        """
