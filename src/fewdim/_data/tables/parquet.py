"""Tables in Parquet files, read a block at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeAlias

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
from fewdim._text.names import numbered

# Read ahead in each column. Without a buffer, a whole group of rows is read at once.
BUFFER_BYTES = 2**16

# The names under which pandas and Dask store row labels.
_ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__")

#: A stored column: its name, and its count among the columns of that name.
_Key: TypeAlias = tuple[str, int]


def open_parquet(file: IO[bytes], path: Path | None, source: str, options: TableOptions) -> Table:
    """The table in a seekable file. It has pieces if the file can be opened again at `path`."""
    with _opened(file) as stored:
        schema = stored.schema_arrow
        keys = [key for key in numbered(schema.names) if not _ROW_LABELS.fullmatch(key[0])]
        sizes = [stored.metadata.row_group(k).num_rows for k in range(stored.num_row_groups)]
        no_rows = _frame(stored.read_row_groups([]), keys)
    if not keys:
        raise ValueError("It has no rows of data.")
    table = _Parquet.of(source, keys, options)
    table.path, table.sizes, table.n_rows = path and path.absolute(), sizes, sum(sizes)
    table.text = [key for key, dtype in zip(keys, no_rows.dtypes, strict=True) if dtype.kind == "O"]
    table.cells(no_rows)  # notes how its types are read
    table.raw = table.batches(file, range(len(sizes)), 1)
    return table


@dataclass(kw_only=True)
class _Parquet(Table):
    keys: list[_Key]
    options: TableOptions
    path: Path | None = None
    #: The rows in each group, and the columns that may hold text.
    sizes: list[int] = field(default_factory=list)
    text: list[_Key] = field(default_factory=list)

    @classmethod
    def of(cls, source: str, keys: list[_Key], options: TableOptions) -> "_Parquet":
        names = [tidy(name) for name, _ in keys]
        table = cls(source, "Parquet", names, True, "row", keys=keys, options=options)
        table.decimal, table.na = options.decimal, options.na
        return table

    def batches(self, file: IO[bytes], groups: range, row: int) -> Iterator[pd.DataFrame]:
        """These groups of rows, of which the first row has the number `row`."""
        size = max(BLOCK_CELLS // len(self.names), 1)
        with _opened(file) as stored:
            for batch in stored.iter_batches(size, groups, _names(self.keys), use_threads=False):
                frame = _frame(batch, self.keys, exact=bool(self.identifiers))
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
                about = self.source, self.keys, self.options, self.identifiers
                found.append(_RowGroups(self.path, *about, range(start, end), row, n))
                start, row = end, row + n
        return found

    def _may_end_in_total(self, path: Path) -> bool:
        last = pd.DataFrame()
        if self.text and self.sizes:
            with path.open("rb") as file, reading(self.source), _opened(file) as stored:
                for batch in stored.iter_batches(
                    row_groups=[len(self.sizes) - 1], columns=_names(self.text)
                ):
                    last = _frame(batch[-1:], self.text)
        return not last.empty and labelled_as_total(as_cells(last, None, ()).iloc[0])


@dataclass(frozen=True)
class _RowGroups:
    """A piece, with all that another process needs to read it as the table would."""

    path: Path
    source: str
    keys: list[_Key]
    options: TableOptions
    identifiers: list[int]
    groups: range
    first_row: int
    n_rows: int

    def blocks(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        table = _Parquet.of(self.source, [self.keys[at] for at in columns], self.options)
        table.identifiers = [columns.index(at) for at in self.identifiers if at in columns]
        with self.path.open("rb") as file:
            table.raw = table.batches(file, self.groups, self.first_row)
            for cells in table.blocks:
                cells.columns = pd.Index(columns)
                yield cells


def _names(keys: list[_Key]) -> list[str]:
    """What to ask pyarrow for, which gives every column of a name."""
    return list(dict.fromkeys(name for name, _ in keys))


def _frame(batch: Any, keys: list[_Key], exact: bool = False) -> pd.DataFrame:
    """These columns, numbered from 0. Unless `exact`, integers with gaps become floats."""
    import pyarrow as pa

    places = numbered(batch.schema.names)
    columns = [batch.column(places[key]) for key in keys]
    columns = [column.cast(_for_python(column.type), safe=False) for column in columns]
    table = pa.table(columns, names=[str(at) for at in range(len(keys))])
    frame: pd.DataFrame = table.to_pandas(integer_object_nulls=exact, use_threads=False)
    return frame.set_axis(range(len(keys)), axis=1)


def _for_python(kind: Any) -> Any:
    """An Arrow type like `kind`, all of whose values Python can hold.

    Its times of day have no nanoseconds, its dates end with the year 9999, and it may not know a
    time zone, so moments are given in UTC.
    """
    import pyarrow as pa

    if isinstance(kind, pa.Time64Type):
        return pa.time64("us")
    if pa.types.is_date(kind):
        return pa.string()
    if isinstance(kind, pa.TimestampType):
        return pa.timestamp(kind.unit)
    if isinstance(kind, pa.StructType):
        return pa.struct([part.with_type(_for_python(part.type)) for part in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_for_python(kind.value_type))
    return kind


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError("Reading Parquet needs: pip install 'fewdim[parquet]'") from None
    pd.DataFrame().to_parquet()  # teaches pyarrow pandas' periods, which else come as numbers
    try:
        yield pyarrow.parquet.ParquetFile(
            file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
    except MemoryError:  # pyarrow's own is also among its other errors
        raise
    except (pyarrow.ArrowException, OSError):
        raise ValueError("It is not a readable Parquet file. It may be damaged.") from None
