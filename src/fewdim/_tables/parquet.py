"""Tables in Parquet files, read a block at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from fewdim._tables.options import TableOptions
from fewdim._tables.table import BLOCK_CELLS, Table
from fewdim._text.cells import as_cells, tidy

# Read ahead in each column. Without a buffer, a whole group of rows is read at once.
BUFFER_BYTES = 2**16

UNREADABLE = "It is not a readable Parquet file."


def open_parquet(file: IO[bytes], source: str, options: TableOptions) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise ValueError("Reading Parquet needs: pip install 'fewdim[parquet]'") from None
    failures = (pyarrow.ArrowException, OSError)
    try:
        stored = pyarrow.parquet.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except failures:
        raise ValueError(UNREADABLE) from None
    # pandas stores the row labels of a filtered data frame under such a name.
    names = [name for name in stored.schema_arrow.names if not name.startswith("__index_level_")]
    if not names or not stored.metadata.num_rows:
        raise ValueError("It has no rows of data.")
    blocks = _blocks(stored, names, options.decimal, failures)
    return Table(source, "Parquet", [tidy(name) for name in names], True, "row", blocks)


def _blocks(
    stored: Any, names: list[str], decimal: str | None, failures: tuple[type[Exception], ...]
) -> Iterator[pd.DataFrame]:
    row = 1
    try:
        for batch in stored.iter_batches(max(BLOCK_CELLS // len(names), 1), columns=names):
            frame = batch.to_pandas(ignore_metadata=True)
            frame.index = pd.RangeIndex(row, row + len(frame))
            row += len(frame)
            yield as_cells(frame, decimal)
    except failures:
        raise ValueError(UNREADABLE) from None
