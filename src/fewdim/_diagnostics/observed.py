"""The training rows, as the checks see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column, numbers
from fewdim._data.encoding.encoder import Encoder
from fewdim._fit.logarithms.search import judged_rows
from fewdim._math.arrays import Array


@dataclass(frozen=True)
class Observed:
    """Inputs and targets on the scale that they are fitted on, with NaN in the missing cells.

    `values` has shape (n, encoded columns without the missing indicators). Y has shape
    (n, outputs), and holds a classifier's indicators. `index` says what to call each row.
    `given_X` and `given_y` are as the user gave them.
    """

    encoder: Encoder
    values: Array
    Y: Array
    weights: Array
    index: pd.Index
    target_names: list[str]
    is_classification: bool
    given_X: Any
    given_y: Array
    #: (n, outputs) the values that Huber's loss left out, and None under any other loss.
    rejected: Array | None = None

    @property
    def has_counts(self) -> bool:
        return any(column.counts for column in self.encoder.targets)

    @cached_property
    def judged(self) -> Array:
        return judged_rows(self.weights)

    def as_given(self, column: Column, at: int, is_target: bool) -> Array:
        """A numeric column's own values. Undoing a logarithm would change their last digits."""
        if is_target:
            y = self.given_y.reshape(self.Y.shape)[:, at]
            return y if y.dtype.kind == "f" else y.astype(np.float64)
        if column.log:
            return numbers(self.encoder.select(self.given_X)[column.name], column.name)
        return self.values[:, at]

    def numeric_inputs(self) -> Iterator[tuple[Column, int]]:
        """Each input that is not a category, and its place in `values`."""
        return ((column, span.start) for column, span in self.encoder.spans() if not column.levels)

    def numeric_targets(self, marked: Array) -> Iterator[tuple[Column, int]]:
        """Each marked target of a regressor, and its place in Y."""
        if not self.is_classification:
            for at in np.flatnonzero(marked).tolist():
                yield replace(self.encoder.targets[at], name=self.target_names[at]), at
