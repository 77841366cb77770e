"""Tables in Parquet files, or in folders of them, read a block at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pandas as pd

from fewdim._tables.options import TableOptions
from fewdim._tables.table import BLOCK_CELLS, Table
from fewdim._text.cells import tidy

# Read ahead in each column. Without a buffer, a whole group of rows is read at once.
BUFFER_BYTES = 2**16

# The names under which pandas and Dask store row labels.
_ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__")


def open_parquet(file: IO[bytes] | Path, source: str, options: TableOptions) -> Table:
    folder = isinstance(file, Path)
    try:
        import pyarrow.parquet
    except ImportError:
        needs = "It is a folder. Reading one of Parquet files" if folder else "Reading Parquet"
        raise ValueError(f"{needs} needs: pip install 'fewdim[parquet]'") from None
    failures = (pyarrow.ArrowException, OSError)
    unreadable = f"It is not a readable {'folder of Parquet files' if folder else 'Parquet file'}."
    try:
        if folder:
            stored = pyarrow.parquet.ParquetDataset(file)
        else:
            stored = pyarrow.parquet.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except failures:
        raise ValueError(unreadable) from None
    schema = stored.schema if folder else stored.schema_arrow
    if not (names := [name for name in schema.names if not _ROW_LABELS.fullmatch(name)]):
        raise ValueError("It has no rows of data.")
    wanted = {"columns": names, "batch_size": max(BLOCK_CELLS // len(names), 1)}

    def blocks() -> Iterator[pd.DataFrame]:
        if folder:  # part.10 comes after part.9
            parts = sorted(stored.fragments, key=lambda part: _padded(part.path))
            batches = (batch for part in parts for batch in part.to_batches(schema, **wanted))
        else:
            batches = stored.iter_batches(**wanted)
        row = 1
        try:
            for batch in batches:
                exact = bool(table.identifiers)  # else integers with gaps may as well be floats
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=exact)
                yield frame.set_axis(pd.RangeIndex(row, row + len(frame)))
                row += len(frame)
        except failures:
            raise ValueError(unreadable) from None

    table = Table(source, "Parquet", [*map(tidy, names)], True, "row", blocks())
    table.decimal, table.na = options.decimal, options.na
    return table


def _padded(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)
