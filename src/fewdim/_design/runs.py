"""A study's table as the arrays on which the next runs are chosen."""

from dataclasses import dataclass
from typing import Self

from fewdim._math.arrays import Array


@dataclass(frozen=True)
class Runs:
    """n runs in the table's order, with d free inputs and m limited outputs.

    Outputs are in their own units, and NaN where a run failed or is pending. A limit may be on
    the goal's own column.
    """

    U: Array  #: (n, d), finite. A run brought from elsewhere may lie outside the unit cube.
    goal: Array  #: (n,), negated if it is to be maximized
    limited: Array  #: (n, m)
    lower: Array  #: (m,), -inf where there is no such limit
    upper: Array  #: (m,), inf where there is no such limit
    failed: Array  #: (n,) of bool
    pending: Array  #: (n,) of bool

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(
            self.U[rows],
            self.goal[rows],
            self.limited[rows],
            self.lower,
            self.upper,
            self.failed[rows],
            self.pending[rows],
        )
