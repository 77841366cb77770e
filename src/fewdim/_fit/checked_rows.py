"""The rows that a fit is given, and their arrays under any one encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.frames import as_frame
from fewdim._data.streaming.streamed import Streamed
from fewdim._fit.fit import TrainingSet
from fewdim._math.arrays import Array


@dataclass(frozen=True)
class CheckedRows:
    """Checked rows whose inputs are numbers, with NaN in the missing cells."""

    values: Array
    y: Array
    weights: Array
    index: pd.Index
    #: The names that y came with, if any.
    target_names: list[str] | None = None
    #: X as the user gave it.
    given: Any = None
    #: Whether the fit is to choose logarithms for the inputs, and for the targets.
    auto_inputs: bool = False
    auto_targets: bool = False
    #: The table that these rows are a sample of, if it is not in memory.
    streamed: Streamed | None = None
    #: For each column of dates that came with X, numbers in their order.
    dates: Mapping[str, Array] = field(default_factory=dict)

    @property
    def chooses_logarithms(self) -> bool:
        return self.auto_inputs or self.auto_targets

    def names_of_targets(self, encoder: Encoder) -> list[str]:
        """What messages call the targets."""
        return self.target_names or [column.name for column in encoder.targets]

    def encoded(self, encoder: Encoder, Y: Array, groups: Any, gradients: Any) -> TrainingSet:
        """The arrays to fit. Y is `y` as numbers, and the gradients are in the user's units."""
        X = encoder.completed(self.values, self.index)
        pairs = zip(encoder.targets, self.names_of_targets(encoder), strict=True)
        targets = tuple(replace(column, name=name) for column, name in pairs)
        Y = replace(encoder, targets=targets).encode_targets(Y, self.index)
        if gradients is not None:
            G = _checked_gradients(gradients, Y.shape, encoder)
            gradients = encoder.encode_gradients(G, X, Y, encoder.missing(self.values))
        groups = numbered_groups(groups, len(X))
        full_table = self.streamed.whole(encoder, self.y) if self.streamed else None
        data = TrainingSet(X, Y, self.weights, groups, gradients, len(encoder.flagged))
        return replace(data, full_table=full_table, owners=encoder.owners, dates=self.dates)


@dataclass(frozen=True)
class EncodedRows:
    """What `fit` was given, under one encoder. Y and the gradients are in the user's units."""

    encoder: Encoder
    rows: CheckedRows
    Y: Array
    groups: Any
    gradients: Any
    data: TrainingSet

    @classmethod
    def of(cls, encoder: Encoder, rows: CheckedRows, Y: Array, groups: Any, gradients: Any) -> Self:
        return cls(encoder, rows, Y, groups, gradients, rows.encoded(encoder, Y, groups, gradients))


def numbered_groups(groups: ArrayLike | None, n: int) -> Array | None:
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n,):
        raise ValueError(f"groups must have shape ({n},), but has shape {labels.shape}.")
    # NaN is not equal to itself, and pandas' NA is neither equal nor unequal.
    if any(label is None or str(label == label) != "True" for label in set(labels.tolist())):
        raise ValueError("groups contains a missing value.")
    return np.asarray(
        np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
    )


def _checked_gradients(gradients: Any, y_shape: tuple[int, ...], encoder: Encoder) -> Array:
    """The gradients with shape (n, outputs, inputs). A data frame's columns are matched by name."""
    if hasattr(gradients, "columns") and encoder.has_names:
        own = {column.encoded_names[0]: column.name for column in encoder.inputs}
        frame = as_frame(gradients).rename(columns=own)
        if missing := [c.name for c in encoder.inputs if not c.levels and c.name not in frame]:
            raise ValueError(f"gradients lacks a column for each of the inputs {missing}.")
        gradients = frame.reindex(columns=encoder.input_names)
    G, d = np.asarray(gradients, dtype=np.float64), len(encoder.inputs)
    n, outputs = y_shape[0], int(np.prod(y_shape[1:]))
    if G.shape != (n, outputs, d) and (G.shape != (n, d) or outputs > 1):
        raise ValueError(
            f"gradients must have shape {(*y_shape, d)}, a row of dy/dx for each row of X, but has "
            f"shape {G.shape}."
        )
    if np.isinf(G).any():
        raise ValueError("gradients contains infinity. Mark a gradient that is missing with NaN.")
    if np.isnan(G).all():
        raise ValueError("gradients contains only NaN.")
    return G.reshape(n, outputs, d)
