"""Tables in text files, which pandas parses a block of lines at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from fewdim._data.tables.dialect import Row, find_separator, split_rows
from fewdim._data.tables.layout import HEAD_LINES, Layout
from fewdim._data.tables.options import SPACES, TableOptions
from fewdim._data.tables.table import BLOCK_CELLS, Table

# In order of preference. Left to rank them, the library reads the Δ of UTF-8 as two other letters.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

# The top of a file, on which its encoding and layout are judged.
HEAD_BYTES = 2**20
LEAST_HEAD_LINES = 8

# Room for the widest table allowed, with every digit of every number.
MAX_LINE = 2**22

# The commonest marks for a missing number. Naming them keeps their columns in the fast parser.
COMMON_MISSING = ["", "NA", "NaN", "nan", "?", "#N/A"]

# Older parsers drop digits unless told otherwise, and newer ones refuse to be told.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", SPACES: "spaces"}
_QUOTED = re.compile(r'"(?<![\w"]")[^"]*+"')
_MAYBE_ASIDE = re.compile(r"\s*+([#%!/`]|sep=|[-=+|:\s]{3})")


def open_text(file: IO[bytes], source: str, options: TableOptions) -> Table:
    """The table in a seekable file of text."""
    sample = file.read(HEAD_BYTES) + file.readline(MAX_LINE)
    sample += b"\n" * (len(sample) % 2)  # a line of UTF-16 ends one byte later
    file.seek(0)
    encoding = options.encoding or find_encoding(sample)

    lines = _lines(file, encoding)
    above = options.header - 1 if isinstance(options.header, int) else 0
    head, size = ["\n" for _ in islice(lines, above)], 0  # what is above must not mislead
    for n, line in enumerate(islice(lines, HEAD_LINES), 1):
        head.append(line)
        if (size := size + len(line)) > HEAD_BYTES and n >= LEAST_HEAD_LINES:
            break
    sep = options.sep or find_separator(head, options.names)
    layout = Layout(split_rows(head, sep), sep, options)
    form = [f"separated by {_SEPARATOR_NAMES.get(sep, repr(sep))}"]
    form += ["decimal commas"] * (layout.decimal == ",")
    form += [encoding.replace("_", "-")] * (encoding != ENCODINGS[0])
    table = layout.table(source, form, "line")
    table.raw = _blocks(chain(head[layout.start - 1 :], lines), layout, table)
    return table


def find_encoding(sample: bytes) -> str:
    found = (match.encoding for match in from_bytes(sample, cp_isolation=ENCODINGS, threshold=1e9))
    return min(found, key=ENCODINGS.index, default=ENCODINGS[0])


def _lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding)
    try:
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise ValueError(f"It has a line longer than the limit of {MAX_LINE:,} characters.")
            yield line.replace("\0", " ").removeprefix("\ufeff")  # pandas ends a cell at a NUL
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding.replace('_', '-')} text. If it is text, name its encoding with "
            "--encoding, such as cp1252 or utf-16-le."
        ) from None
    finally:
        if not file.closed:
            text.detach()  # or it would close the file, which is the caller's


def _blocks(lines: Iterator[str], layout: Layout, table: Table) -> Iterator[pd.DataFrame]:
    sep, first = layout.sep, layout.start
    while block := list(islice(lines, max(BLOCK_CELLS // layout.width, 1))):
        while (raw := _parse(block, layout, table)) is None:
            if not (more := list(islice(lines, len(block)))):
                *_, last = split_rows(block, sep, first)
                raise ValueError(f"A quotation mark on line {last.line} is never closed.")
            block += more
        if len(raw) == len(block):
            # pandas pads a short row and cuts a long one in silence, so look at such rows again.
            bare = (_QUOTED.sub("q", t) if '"' in t else t for t in block)
            widths = [len(t.split()) if sep == SPACES else t.count(sep) + 1 for t in bare]
            odd = raw[layout.least - 1].isna().to_numpy() | (np.array(widths) != layout.width)
            rows = [_row(block[at], sep, first + at) for at in np.flatnonzero(odd).tolist()]
            raw.index = pd.RangeIndex(first, first + len(block))
        else:  # some cells hold line breaks
            rows = list(split_rows(block, sep, first))
            raw.index = pd.Index([row.line for row in rows])
        first += len(block)
        yield layout.sift(raw, rows, table)


def _row(line: str, sep: str, number: int = 1) -> Row:
    return next(split_rows([line], sep, number))


def _parse(block: list[str], layout: Layout, table: Table) -> pd.DataFrame | None:
    """A row for each record in `block`, or None if it ends inside a quotation."""
    sep = layout.sep
    lines = [sep.join(['""'] * layout.width) + "\n", *block]  # the first row fixes the width
    for at, line in enumerate(lines):
        # A comment would make text of whole columns. A lone quotation mark may end a cell.
        if _MAYBE_ASIDE.match(line) and line.count('"') % 2 == 0:
            lines[at] = "\n" if layout.is_aside(_row(line, sep)) else line
    try:
        return pd.read_csv(
            io.BytesIO(("".join(lines).removesuffix("\n") + "\n").encode()),
            sep=r"\s+" if sep == SPACES else sep,
            decimal=layout.decimal or ".",
            header=None,
            usecols=range(layout.width),
            dtype={layout.kept.start + at: object for at in table.identifiers},
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=COMMON_MISSING,
            low_memory=False,
            **_EXACT,
        ).iloc[1:]
    except pd.errors.ParserError:
        return None
