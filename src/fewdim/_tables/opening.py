"""Opening a table by its path, whatever its format."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pandas as pd

from fewdim._tables.options import TableOptions
from fewdim._tables.parquet import open_parquet
from fewdim._tables.table import Table
from fewdim._tables.text import open_text

STANDARD_INPUT = "-"

# How files begin that people take for tables, and what to do with each.
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or protected Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it, or pipe it in and give - as the table",
    b"\x93NUMPY": "a numpy array. Save it as CSV or Parquet",
    b"\x89HDF": "an HDF5 file. Save it as CSV or Parquet",
    b"MATLAB 5": "a MATLAB file. Save it as CSV or Parquet",
    b"%PDF-": "a PDF file, not a table",
}


@contextmanager
def open_table(path: Path, options: TableOptions) -> Iterator[Table]:
    """The table at `path`, or on standard input if that is "-". Its errors name the file."""
    piped = str(path) == STANDARD_INPUT
    source = "standard input" if piped else str(path)
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        if piped or not file.seekable():
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, spool)
            spool.seek(0)
            file = spool
        with _naming(source):
            table = _open(file, source, options)
        table.blocks = _named_blocks(table.blocks, source)
        yield table


def _open(file: IO[bytes], source: str, options: TableOptions) -> Table:
    start = file.read(16)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        from fewdim._tables.sheets import open_sheet  # openpyxl is slow to import

        return open_sheet(file, source, options)
    if start.startswith(b"PAR1\x15"):
        return open_parquet(file, source, options)
    for signature, advice in OTHER_FORMATS.items():
        if start.startswith(signature):
            raise ValueError(f"It is {advice}.")
    return open_text(file, source, options)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {source}. {error}") from None


def _named_blocks(blocks: Iterator[pd.DataFrame], source: str) -> Iterator[pd.DataFrame]:
    with _naming(source):
        yield from blocks
