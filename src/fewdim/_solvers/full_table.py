"""A table whose rows are never in memory together, as the solvers see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from fewdim._math.arrays import Array

#: A block's X (n, d), Y (n, outputs) and positive weights (n,).
Block: TypeAlias = tuple[Array, Array, Array]
#: A function of a block, whose values are added up.
Term: TypeAlias = Callable[[Block], Array]


@dataclass(frozen=True)
class FullTable:
    """A table of `n_rows` rows, wherever it is. Functions are sent to it, so they must pickle."""

    n_rows: int
    #: One pass: the sum of a function's values over all the blocks.
    total: Callable[[Term], Array]

    def mapped(self, change: Callable[[Block], Block]) -> "FullTable":
        """The same table, with `change` made to each block as it is read. It may drop rows."""
        return replace(self, total=lambda term: self.total(partial(_after, change, term)))


def _after(change: Callable[[Block], Block], term: Term, block: Block) -> Array:
    block = change(block)
    return term(block) if len(block[0]) else np.zeros(1)
