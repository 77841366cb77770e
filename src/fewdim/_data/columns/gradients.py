"""A table of gradients, lined up with the rows and the inputs of a fit."""

import numpy as np

from fewdim._data.columns.training import Training
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.tables.table import Table
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import counted, where


def read_gradients(table: Table, training: Training) -> Array:
    """The slopes in the table's own units: shape (n, inputs).

    A category has NaN, and so has the whole of a row with a gap.
    """
    if training.classify or len(training.targets) > 1:
        raise ValueError("--gradients needs a single numeric target.")
    numeric = ~training.X.columns.isin(training.categories)
    slopes = Encoder(tuple(map(Column, training.X.columns[numeric])), numbered=training.numbered)
    positions, note = slopes.locate(Names(table.names, table.source, table.has_header))
    table.notes += filter(None, [note])

    cells = table.read()
    if len(cells) != len(training.kept):  # else its empty rows are runs without a gradient
        cells = table.without_empty(cells)
    if len(cells) != len(training.kept):
        raise ValueError(
            f"{table.source} has {counted(len(cells), 'row')} of gradients, but the table has "
            f"{len(training.kept):,}. For a run without a gradient, write a row of NaN."
        )
    cells = cells[training.kept]
    G = slopes.values(cells[positions])
    missing = np.isnan(G).any(axis=1)
    if missing.all():
        raise ValueError(f"No row of {table.source} holds a complete gradient.")
    if missing.any():
        G[missing] = np.nan
        table.notes.append(
            f"No complete gradient on {where(cells.index[missing], table.unit)}; the values of "
            "those rows are still used."
        )
    whole = np.full(training.X.shape, np.nan)
    whole[:, numeric] = G
    return whole
