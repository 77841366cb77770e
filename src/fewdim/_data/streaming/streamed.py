"""A table that is not in memory: its sample, and passes over its encoded rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.fingerprint import COUNTERS, row_hashes, sketch
from fewdim._data.streaming.parts import Blocks, Parts
from fewdim._math.arrays import Array
from fewdim._solvers.problem import Block, FullTable

# The most numbers in an encoded block (32 MB). A category can make a block a thousand times wider.
ENCODED_ENTRIES = 2**22

#: The rows of a block that are to be fitted: X, y and their weights.
Rows: TypeAlias = tuple[pd.DataFrame, Any, Array]
Encode: TypeAlias = Callable[[Blocks], Iterator[Block]]
#: The least and greatest indices (2, rank), and a sketch of the rows.
Extent: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True)
class Streamed:
    """`fit` takes this for X, beside the other arguments of its sample."""

    sample: pd.DataFrame
    #: The place of each of the sample's rows in a table of `length` rows, `n_rows` of them usable.
    places: Array
    length: int
    n_rows: int
    is_weighted: bool
    has_classes: bool
    parts: Parts
    rows_of: Callable[[pd.DataFrame], Rows]

    def whole(self, encoder: Encoder, y: Array) -> FullTable:
        """All the rows, encoded as the sample is, whose targets are y."""
        encode = self._encode(encoder, np.unique(y) if self.has_classes else None)
        return FullTable(self.n_rows, lambda term: self._pass(partial(_sum, encode, term), sum))

    def extent(
        self, encoder: Encoder, classes: Array | None, mean: Array, components: Array
    ) -> Extent:
        """Over all the rows, with the indices ``(X - mean) @ components.T``. It takes a pass."""
        on_part = partial(_part_extent, self._encode(encoder, classes), mean, components)
        extent: Extent = self._pass(on_part, _joined_extent)
        return extent

    def _pass(self, function: Callable[[int, Blocks], Any], merge: Callable[..., Any]) -> Any:
        with _progress.reporting(None):  # the fit's own progress must not start again
            return self.parts.map_reduce(function, merge)

    def _encode(self, encoder: Encoder, classes: Array | None) -> Encode:
        return partial(_encoded, self.rows_of, encoder, classes)


def _encoded(
    rows_of: Callable[[pd.DataFrame], Rows], encoder: Encoder, classes: Array | None, blocks: Blocks
) -> Iterator[Block]:
    width = len(encoder.encoded_names) + len(encoder.targets if classes is None else classes)
    size = max(ENCODED_ENTRIES // width, 1)
    for X, y, weights in map(rows_of, blocks):
        y = np.asarray(y, dtype=np.float64 if classes is None else None)
        for rows in (slice(start, start + size) for start in range(0, len(X), size)):
            inputs = X.iloc[rows]
            if encoder.is_identity and all(dtype.kind in "fiub" for dtype in set(inputs.dtypes)):
                values = inputs.to_numpy(dtype=np.float64, na_value=np.nan)
            else:
                values = encoder.values(inputs)
            if classes is None:
                Y = encoder.encode_targets(y[rows].reshape(len(values), -1), inputs.index)
            else:
                Y = _indicators(y[rows].ravel(), classes)
            yield encoder.completed(values, inputs.index), Y, weights[rows]


def _indicators(labels: Array, classes: Array) -> Array:
    codes = pd.Index(classes).get_indexer(labels)
    if (codes < 0).any():
        raise ValueError(f"y has too many classes: a sample already shows {len(classes):,}.")
    return np.asarray(codes[:, None] == np.arange(len(classes) == 2, len(classes)), np.float64)


def _sum(encode: Encode, function: Callable[[Block], Array], _: int, blocks: Blocks) -> Any:
    return sum(map(function, encode(blocks)))


def _part_extent(encode: Encode, mean: Array, components: Array, _: int, blocks: Blocks) -> Extent:
    extent = np.outer([np.inf, -np.inf], np.ones(len(components))), np.zeros(COUNTERS)
    for X, *_others in encode(blocks):
        Z = (X - mean) @ components.T
        extent = _joined_extent(
            [extent, (np.array([Z.min(axis=0), Z.max(axis=0)]), sketch(row_hashes(X)))]
        )
    return extent


def _joined_extent(extents: list[Extent]) -> Extent:
    ends, sketches = zip(*extents, strict=True)
    lows, highs = np.swapaxes(ends, 0, 1)
    return np.array([lows.min(axis=0), highs.max(axis=0)]), np.sum(sketches, axis=0)
