"""Tables in Parquet files, read a block at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pandas as pd

from fewdim._data.tables.options import TableOptions
from fewdim._data.tables.table import (
    BLOCK_CELLS,
    PIECE_CELLS,
    Piece,
    Table,
    labelled_as_total,
    reading,
)
from fewdim._text.cells import as_cells, tidy

# Read ahead in each column. Without a buffer, a whole group of rows is read at once.
BUFFER_BYTES = 2**16

# The names under which pandas and Dask store row labels.
_ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__")


def open_parquet(file: IO[bytes], path: Path | None, source: str, options: TableOptions) -> Table:
    """The table in a seekable file. It has pieces if the file can be opened again at `path`."""
    with _opened(file) as stored:
        schema = stored.schema_arrow
        names = [name for name in schema.names if not _ROW_LABELS.fullmatch(name)]
        sizes = [stored.metadata.row_group(k).num_rows for k in range(stored.num_row_groups)]
        no_rows = schema.empty_table().to_pandas(ignore_metadata=True)[list(dict.fromkeys(names))]
    if not names:
        raise ValueError("It has no rows of data.")
    table = _Parquet.of(source, names, options)
    table.path, table.sizes, table.n_rows = path and path.absolute(), sizes, sum(sizes)
    table.text = [name for name, dtype in no_rows.dtypes.items() if dtype.kind == "O"]
    table.cells(no_rows.set_axis(range(no_rows.shape[1]), axis=1))  # notes how its types are read
    table.raw = table.batches(file, range(len(sizes)), 1)
    return table


@dataclass(kw_only=True)
class _Parquet(Table):
    stored_names: list[str]
    options: TableOptions
    path: Path | None = None
    #: The rows in each group, and the stored names of the columns that may hold text.
    sizes: list[int] = field(default_factory=list)
    text: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: str, names: list[str], options: TableOptions) -> "_Parquet":
        table = cls(
            source, "Parquet", [*map(tidy, names)], True, "row", stored_names=names, options=options
        )
        table.decimal, table.na = options.decimal, options.na
        return table

    def batches(self, file: IO[bytes], groups: range, row: int) -> Iterator[pd.DataFrame]:
        """These groups of rows, of which the first row has the number `row`."""
        size = max(BLOCK_CELLS // len(self.names), 1)
        with _opened(file) as stored:
            for batch in stored.iter_batches(size, groups, self.stored_names, use_threads=False):
                exact = bool(self.identifiers)  # else integers with gaps may as well be floats
                frame = batch.to_pandas(
                    ignore_metadata=True, integer_object_nulls=exact, use_threads=False
                )
                frame.index = pd.RangeIndex(row, row := row + len(frame))
                yield frame

    def pieces(self) -> list[Piece] | None:
        if self.path is None or self._may_end_in_total(self.path):
            return None
        found: list[Piece] = []
        start, row = 0, 1
        for end in range(1, len(self.sizes) + 1):
            n = sum(self.sizes[start:end])
            if n and (n * len(self.names) >= PIECE_CELLS or end == len(self.sizes)):
                about = self.source, self.stored_names, self.options, self.identifiers
                found.append(_RowGroups(self.path, *about, range(start, end), row, n))
                start, row = end, row + n
        return found

    def _may_end_in_total(self, path: Path) -> bool:
        last = pd.DataFrame()
        if self.text and self.sizes:
            with path.open("rb") as file, reading(self.source), _opened(file) as stored:
                for batch in stored.iter_batches(
                    row_groups=[len(self.sizes) - 1], columns=self.text
                ):
                    last = batch[-1:].to_pandas(ignore_metadata=True)
        return not last.empty and labelled_as_total(as_cells(last, None, ()).iloc[0])


@dataclass(frozen=True)
class _RowGroups:
    """A piece, with all that another process needs to read it as the table would."""

    path: Path
    source: str
    names: list[str]
    options: TableOptions
    identifiers: list[int]
    groups: range
    first_row: int
    n_rows: int

    def blocks(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        table = _Parquet.of(self.source, [self.names[at] for at in columns], self.options)
        table.identifiers = [columns.index(at) for at in self.identifiers if at in columns]
        with self.path.open("rb") as file:
            table.raw = table.batches(file, self.groups, self.first_row)
            for cells in table.blocks:
                cells.columns = pd.Index(columns)
                yield cells


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError("Reading Parquet needs: pip install 'fewdim[parquet]'") from None
    try:
        yield pyarrow.parquet.ParquetFile(
            file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
    except MemoryError:  # pyarrow's own is also among its other errors
        raise
    except (pyarrow.ArrowException, OSError):
        raise ValueError("It is not a readable Parquet file. It may be damaged.") from None
