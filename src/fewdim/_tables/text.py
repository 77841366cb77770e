"""Tables in text files, read a block at a time."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from fewdim._tables.dialect import COMMENT_SIGNS, Row
from fewdim._tables.layout import Layout, find_layout
from fewdim._tables.options import SPACES, TableOptions
from fewdim._tables.records import Record, records
from fewdim._tables.table import BLOCK_CELLS, Table
from fewdim._text.cells import as_cells
from fewdim._text.wording import Tally, counted

# Left to choose among all encodings, the library takes Windows-1252 for its neighbours.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

# The top of a file, on which its encoding and layout are judged.
HEAD_BYTES = 2**20
HEAD_LINES = 1_000
LEAST_HEAD_LINES = 8

# Room for the widest table allowed, with every digit of every number.
MAX_LINE = 2**22

# The commonest marks for a missing number. Naming them keeps their columns in the fast parser.
COMMON_MISSING = ["", "NA", "NaN", "nan", "?", "#N/A"]

# Older parsers drop digits unless told otherwise, and newer ones refuse to be told.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", SPACES: "spaces"}


def open_text(file: IO[bytes], source: str, options: TableOptions) -> Table:
    """The table in a seekable file of text."""
    encoding = options.encoding or _encoding(file)
    table, layout = text_table(_lines(file, encoding), source, options, "line")
    form = [f"separated by {_SEPARATOR_NAMES.get(layout.sep, repr(layout.sep))}"]
    form += ["decimal commas"] * (layout.decimal == ",")
    form += [encoding.replace("_", "-")] * (encoding != ENCODINGS[0])
    table.form = ", ".join([*form, table.form])
    return table


def text_table(
    lines: Iterator[str], source: str, options: TableOptions, unit: str
) -> tuple[Table, Layout]:
    """The table in `lines`, and how it is laid out."""
    head = list(islice(lines, options.header if isinstance(options.header, int) else 0))
    size = 0
    for n, line in enumerate(islice(lines, HEAD_LINES), 1):
        head.append(line)
        size += len(line)
        if size > HEAD_BYTES and n >= LEAST_HEAD_LINES:
            break
    layout = find_layout(head, options)
    form = f"header on {unit} {layout.header}" if layout.header else "no header"
    table = Table(source, form, layout.names, bool(layout.header), unit, iter(()))
    table.notes += layout.notes
    # Blanking the lines above the data keeps the count, and hides any quotation mark in them.
    body = chain(["\n"] * (layout.start - 1), head[layout.start - 1 :], lines)
    table.blocks = _blocks(records(body, layout.sep), layout, table)
    return table, layout


def _encoding(file: IO[bytes]) -> str:
    head = file.read(HEAD_BYTES)
    while head[-1:] >= b"\x80" and len(head) < 2 * HEAD_BYTES and (more := file.read(2)):
        head += more  # end on a whole character
    file.seek(0)
    # Numbers and Greek letters look like noise to the library, so no reading is refused as such.
    readings = from_bytes(head, cp_isolation=ENCODINGS, threshold=np.inf)
    return min((reading.encoding for reading in readings), key=ENCODINGS.index, default="utf_8")


def _lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding)
    try:
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise ValueError(f"It has a line longer than the limit of {MAX_LINE:,} characters.")
            if "\0" in line:  # pandas would end the cell there
                if "\0" in line[:2] and "\0" in line[2:4] and line[:4].strip("\0"):
                    raise UnicodeError
                line = line.replace("\0", " ")
            yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding.replace('_', '-')} text. If it is text, name its encoding with "
            "--encoding, such as cp1252 or utf-16-le."
        ) from None


def _blocks(rows: Iterable[Record], layout: Layout, table: Table) -> Iterator[pd.DataFrame]:
    sep, step = layout.sep, max(BLOCK_CELLS // layout.width, 1)
    padding = f'{sep} \t\n"'
    blank = '""' + sep * (layout.width - 1) + "\n"
    comments = Tally()
    lines: list[int] = []
    texts: list[str] = []
    for record in rows:
        line, text, width = record
        if text.lstrip().startswith(COMMENT_SIGNS) and _is_comment(record, layout):
            comments.add([line])
            continue
        if not text.strip(padding):
            table.empty.append(line)
            text = blank
        elif width < layout.least:
            table.short.add([line])
            text = blank
        elif width > layout.width:
            _check_margins(record, layout, table.unit)
        if len(lines) == step:
            yield _parse(texts, lines, layout, table.unit)
            lines, texts = [], []
        lines.append(line)
        texts.append(text)
    if not lines:
        raise ValueError("It has no rows of data.")
    if comments.count:
        table.notes.append(
            f"Skipped {counted(comments.count, 'comment')} ({comments.where(table.unit)})."
        )
    yield _parse(texts, lines, layout, table.unit)


def _is_comment(record: Record, layout: Layout) -> bool:
    if layout.text_first and record.width == layout.width:
        return False
    return Row(record.line, record.cells(layout.sep)).is_comment


def _check_margins(record: Record, layout: Layout, unit: str) -> None:
    if any(record.cells(layout.sep)[layout.width :]):
        raise ValueError(
            f"{unit.capitalize()} {record.line} has {record.width} cells, but the table has "
            f"{layout.width}. Quote a cell that holds the separator, or check --sep."
        )


def _parse(texts: list[str], lines: list[int], layout: Layout, unit: str) -> pd.DataFrame:
    # A first row of empty cells fixes the width, whatever the rows after it have.
    ruler = layout.sep.join(['""'] * layout.width) + "\n"
    raw = pd.read_csv(
        io.BytesIO("".join([ruler, *texts]).encode()),
        sep=r"\s+" if layout.sep == SPACES else layout.sep,
        decimal=layout.decimal or ".",
        header=None,
        usecols=range(layout.width),
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=COMMON_MISSING,
        low_memory=False,
        **_EXACT,
    ).iloc[1:]
    raw.index = pd.Index(lines)
    margins = raw.drop(columns=list(layout.kept)).notna().any(axis=1)
    if margins.any():
        raise ValueError(
            f"{unit.capitalize()} {margins.idxmax()} has a value outside the table's columns."
        )
    return as_cells(raw.iloc[:, layout.kept.start : layout.kept.stop], layout.decimal)
