"""Telling what `fewdim predict` wrote from any other text, so that only the first is replaced."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from fewdim._data.writing import as_text

# The rows under the header that are looked at.
JUDGED_ROWS = 100

# A computed number is written with some 17 digits, and a measured one with far fewer.
COMPUTED_LENGTH = 15


def holds_predictions(path: Path, targets: Sequence[str], classes: bool) -> bool:
    """Whether the file has predictions of these targets, or computed values of one other.

    Those of several other targets, or of other classes, look just like a table of data.
    """
    try:
        with path.open(encoding="utf-8", newline="") as file:
            header, *rows = islice(csv.reader(file), 1 + JUDGED_ROWS)
    except (UnicodeDecodeError, csv.Error):
        return False
    if not header or any(len(row) != len(header) for row in rows):
        return False
    cells = [row[0] for row in rows if row[0]]
    numbers = all(map(_is_written_float, cells))
    if _is_header(header, [as_text(name) for name in targets]):
        return classes or numbers
    computed = any(len(cell) >= COMPUTED_LENGTH for cell in cells)
    return _is_header(header, header[:1]) and numbers and computed


def _is_header(header: list[str], targets: list[str]) -> bool:
    """Whether it is the targets, and then only columns that the flags add."""
    spreads = {f"{name}_{end}" for name in targets for end in ("lower", "upper", "std")}
    return header[: len(targets)] == targets and all(
        name in spreads or re.fullmatch(r"extrapolates|index_\d+", name)
        for name in header[len(targets) :]
    )


def _is_written_float(cell: str) -> bool:
    try:
        return repr(float(cell)) == cell
    except ValueError:
        return False
