"""Opening a table by its path, whatever its format."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from fewdim._data.tables.folder import open_folder
from fewdim._data.tables.options import TableOptions
from fewdim._data.tables.parquet import open_parquet
from fewdim._data.tables.table import Table, reading
from fewdim._data.tables.text import open_text

STANDARD_INPUT = "-"

# How files begin that people take for tables, and what to do with each.
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or protected Excel file. Save it as .xlsx or CSV",
    rb"\x1f\x8b": "compressed with gzip. Unpack it, or pipe it in and give - as the table",
    rb"\x93NUMPY": "a numpy array. Save it as CSV or Parquet",
    rb"\x89HDF": "an HDF5 file. Save it as CSV or Parquet",
    rb"MATLAB 5": "a MATLAB file. Save it as CSV or Parquet",
    rb"%PDF-": "a PDF file, not a table",
    rb"\0?([^\0]\0){2}": "not UTF-8 text. If it is text, give --encoding, such as utf-16-le",
}


@contextmanager
def open_table(path: Path, options: TableOptions) -> Iterator[Table]:
    """The table at `path`, or on standard input if that is "-". Its errors name the file."""
    piped = str(path) == STANDARD_INPUT
    source = "standard input" if piped else str(path)
    if not piped and path.is_dir():
        yield open_folder(path, lambda member: open_table(member, options))
        return
    with ExitStack() as stack:
        with reading(source):
            file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            if is_copy := piped or not file.seekable():
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, spool)
                file = spool
            table = _open(file, None if is_copy else path, source, options)
        yield table


def _open(file: IO[bytes], path: Path | None, source: str, options: TableOptions) -> Table:
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        from fewdim._data.tables.sheets import open_sheet  # openpyxl is slow to import

        return open_sheet(file, source, options)
    if start.startswith(b"PAR1\x15"):
        return open_parquet(file, path, source, options)
    for signature, advice in OTHER_FORMATS.items():
        if re.match(signature, start) and not ("--encoding" in advice and options.encoding):
            raise ValueError(f"It is {advice}.")
    return open_text(file, source, options)
