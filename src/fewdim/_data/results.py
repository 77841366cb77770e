"""Results as CSV, in which a user's text stays text."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from fewdim._data.writing import replacing
from fewdim._text.cells import guarded, is_number, parse_cell, tidy

# Controls that survive tidying, and how they are written so that no terminal obeys them.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def write_csv(blocks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write blocks of rows as UTF-8 to `path`, whole or not at all, or to standard output."""
    if path is None and sys.__stdout__ is None:
        raise ValueError("Standard output is closed, so the results have nowhere to go.")
    with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as file:
        for number, block in enumerate(blocks):
            safe = pd.concat([_as_texts(column) for _, column in block.items()], axis=1)
            header = [as_text(name) for name in block.columns] if number == 0 else False
            text = safe.to_csv(header=header, index=False, lineterminator="\n")
            file.write(text.encode(errors="backslashreplace"))
        file.flush()


def _as_texts(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "fiub":
        return column
    texts = {value: as_text(value) for value in column.unique() if isinstance(value, str)}
    return column.map(texts) if texts else column


def as_text(value: str) -> str:
    text = tidy(value).translate(_CONTROLS)
    return text if is_number(parse_cell(text, None)) else guarded(text)
