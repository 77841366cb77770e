"""A table of gradients, lined up with the rows and the encoding of a fit."""

import numpy as np

from fewdim._columns.column import Column
from fewdim._columns.encoding import Encoding
from fewdim._columns.training import Training
from fewdim._math.arrays import Array
from fewdim._tables.names import Names
from fewdim._tables.table import Table
from fewdim._tables.wording import counted, named, where


def read_gradients(table: Table, training: Training) -> Array:
    """The slopes between the encoded columns, shape (n, d). A row with a gap is all NaN."""
    encoding = training.encoding
    if training.classify or len(encoding.targets) > 1:
        raise ValueError("--gradients needs a single numeric target.")
    if categories := [column.name for column in encoding.inputs if column.categories]:
        raise ValueError(
            f"--gradients needs numeric inputs, and a category has no slope: leave "
            f"{named(categories)} out with --drop."
        )
    slopes = Encoding(tuple(Column(c.name) for c in encoding.inputs), (), encoding.numbered)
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
    G = slopes.encode(cells, positions, table.unit)
    missing = np.isnan(G).any(axis=1)
    if missing.all():
        raise ValueError(f"No row of {table.source} holds a complete gradient.")
    if missing.any():
        G[missing] = np.nan
        table.notes.append(
            f"No complete gradient on {where(cells.index[missing], table.unit)}; the values of "
            "those rows are still used."
        )
    return np.asarray(G / encoding.slope_factors(training.X, training.y)[:, 0])
