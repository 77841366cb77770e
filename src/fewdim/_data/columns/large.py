"""A table of any size as what an estimator is given. A large one is streamed.

Its columns are judged on a sample that holds every kind of cell in the table, by the code that
judges a small table. So a word among numbers, or a category on the last line, has the same effect.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from joblib import cpu_count

from fewdim._data.columns.choice import Census, ColumnChoice, choose_columns
from fewdim._data.columns.roles import ColumnRequest, Roles
from fewdim._data.columns.training import Training, assembled, from_cells, roles_in
from fewdim._data.encoding.column import MORE_LIKE_IT, Column
from fewdim._data.streaming.parts import Parts
from fewdim._data.streaming.sample import RowSampler, Usable, uniform_sample
from fewdim._data.streaming.sizes import most_in_memory, part_size, sample_size
from fewdim._data.streaming.streamed import Rows, Streamed
from fewdim._data.tables.spool import Spool
from fewdim._data.tables.table import Piece, Table
from fewdim._memory import free_memory

# The memory that a thread may need for its blocks and its share of the sample.
THREAD_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Resources:
    """What a streamed fit may use."""

    seed: int
    n_jobs: int
    #: With a cluster, whether its workers can read the table's files.
    workers_can_read: Callable[[], bool] | None = None


def prepare_any(table: Table, request: ColumnRequest, resources: Resources) -> Training:
    """Like `prepare`. For a large table the rows are a sample, and `streamed` is set."""
    roles, width = roles_in(table, request), len(table.names)
    most, pieces = most_in_memory(width), table.pieces() or []
    if not (is_stored := sum(piece.n_rows for piece in pieces) > most):
        blocks = table.observations
        head = _first(blocks, most)
        if sum(map(len, head)) <= most:
            cells = pd.concat(_emptied(head)).rename_axis(table.unit)
            return from_cells(cells, roles, table, request)
        pieces = [*map(Spool().add, chain(_emptied(head), blocks))]

    on_dask = bool(is_stored and resources.workers_can_read and resources.workers_can_read())
    if resources.workers_can_read and not on_dask:
        table.notes.append(
            f"Read {table.name} on this machine. The cluster's workers read only Parquet files "
            "that they find under the same path."
        )
    wanted = cpu_count() + 1 + resources.n_jobs if resources.n_jobs < 0 else resources.n_jobs
    n_threads = max(min(wanted, free_memory() // THREAD_BYTES), 1)
    runs = list(_runs(pieces, part_size(width)))

    def parts(columns: Iterable[int]) -> Parts:
        chosen = sorted(set(columns))
        return Parts([_Part(run, chosen, table.unit) for run in runs], on_dask, n_threads)

    return _sampled(parts, roles, table, request, resources.seed)


def all_or_sample(table: Table) -> tuple[pd.DataFrame, int]:
    """The table's observations, or a uniform sample of a large table's, and their whole number."""
    blocks, width = table.observations, len(table.names)
    head = _first(blocks, most := most_in_memory(width))
    if (n_rows := sum(map(len, head))) <= most:
        return pd.concat(_emptied(head)).rename_axis(table.unit), n_rows
    cells, n_rows = uniform_sample(chain(_emptied(head), blocks), sample_size(width))
    return cells.rename_axis(table.unit), n_rows


def _sampled(
    parts: Callable[[Iterable[int]], Parts],
    roles: Roles,
    table: Table,
    request: ColumnRequest,
    seed: int,
) -> Training:
    inputs, targets = frozenset(roles.inputs or roles.free), frozenset(roles.targets)
    categories = frozenset([*roles.categorical, *roles.targets * request.classify])
    size = sample_size(len(inputs | targets))
    sampler = RowSampler(_every_row, inputs, targets, categories, size, seed)
    whole = parts([*inputs, *targets, *roles.weights, *roles.groups])
    drawn = sampler.draw(whole)

    head = pd.concat(_first(chain.from_iterable(whole.parts), len(drawn.rows)))
    in_order = pd.concat([head, drawn.rows[drawn.places >= len(head)]])
    try:
        choice = choose_columns(drawn.rows, roles, table, request, in_order)
        _, census = choice.screen(drawn.rows)
    except ValueError as error:  # its count is not the table's
        error.args = (str(error).replace(MORE_LIKE_IT, f"{MORE_LIKE_IT} in a sample"),)
        raise
    whole, screen = parts(choice.inputs + choice.others + choice.dates), _Screen(choice)
    if roles.weights or census.lacking.count or census.imputed.count:
        # Only now is it known which rows count, so they are counted and drawn from again.
        inputs, categories = frozenset(choice.inputs), frozenset(choice.labels - {*roles.groups})
        drawn = RowSampler(screen.usable, inputs, targets, categories, size, seed).draw(whole)
        census = drawn.census
    else:
        census = Census(drawn.n_rows)
    census.report(table, choice)
    if not drawn.n_rows:
        raise ValueError(f"No row of {table.source} has a positive weight.")

    training = assembled(drawn.rows, choice, census, table, kept=np.empty(0, dtype=bool))
    if choice.classify:
        screen = replace(screen, classes=tuple(np.unique(training.y).tolist()))
    about = drawn.places, drawn.length, drawn.n_rows, bool(roles.weights), choice.classify
    streamed = Streamed(training.X, *about, whole, screen.rows)
    return replace(training, weights=drawn.weights, streamed=streamed)


def _every_row(block: pd.DataFrame) -> Usable:
    return np.ones(len(block), dtype=bool), np.ones(len(block)), 0


@dataclass(frozen=True)
class _Screen:
    """Takes from each block what `assembled` took from the sample."""

    choice: ColumnChoice
    classes: tuple[str | int, ...] = ()

    def usable(self, block: pd.DataFrame) -> Usable:
        kept, census = self.choice.screen(block)
        columns = self.choice.roles.weights
        weights = block[columns[0]].to_numpy() if columns else np.ones(len(block))
        return kept & (weights > 0), weights, census

    def rows(self, block: pd.DataFrame) -> Rows:
        (used, weights, _), roles = self.usable(block), self.choice.roles
        block = block if used.all() else block[used]
        y = block[roles.targets]
        if self.classes:
            column = Column(roles.names[roles.targets[0]], levels=self.classes)
            y = np.array(self.classes)[column.codes(y.iloc[:, 0])]
        return block[self.choice.inputs], y, weights[used]


class _Part:
    """Some columns of consecutive pieces."""

    def __init__(self, pieces: list[Piece], columns: list[int], unit: str) -> None:
        self._pieces, self._columns, self._unit = pieces, columns, unit

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for piece in self._pieces:
            for block in piece.blocks(self._columns):
                block.index = block.index.rename(self._unit)
                yield block


def _runs(pieces: list[Piece], least_rows: int) -> Iterator[list[Piece]]:
    """Consecutive pieces that have at least this many rows together, and then the rest."""
    start = rows = 0
    for end, piece in enumerate(pieces, 1):
        if (rows := rows + piece.n_rows) >= least_rows or end == len(pieces):
            yield pieces[start:end]
            start, rows = end, 0


def _first(blocks: Iterator[pd.DataFrame], n_rows: int) -> list[pd.DataFrame]:
    """Blocks, until they hold more than this many rows."""
    taken = []
    for block in blocks:
        taken.append(block)
        if (n_rows := n_rows - len(block)) < 0:
            break
    return taken


def _emptied(blocks: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The list's blocks, which it gives up so that their memory is freed."""
    while blocks:
        yield blocks.pop(0)
