"""Lines of text as records, each of which knows its line in the file."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fewdim._tables.options import SPACES

# Lines that only frame a table: rules, code fences, and the hint that Excel reads.
FRAMING = re.compile(r"\s*+(```\w*+|sep=.|(?=[-=+|:\s]*?[-=]{3})[-=+|:\s]*+)\s*+")


class Record(NamedTuple):
    """One row of a text table. A quoted cell can make it longer than one line."""

    line: int
    text: str
    width: int

    def cells(self, sep: str) -> list[str]:
        return [cell.strip() for cell in _split([self.text], sep)]


def records(lines: Iterable[str], sep: str) -> Iterator[Record]:
    """The records in `lines`, without blank lines and framing.

    Counting cells here lets a row of the wrong length be named. pandas would pad a short one in
    silence, and cut a long one at the start of a block.
    """
    numbered = enumerate(lines, 1)
    for number, text in numbered:
        if (text.isspace() and (sep == SPACES or sep not in text)) or FRAMING.fullmatch(text):
            continue
        if sep == SPACES:
            text = text.replace("\t", " ").strip() + "\n"
        if '"' not in text:
            if sep == SPACES and not text.isascii():  # split() would cut at a no-break space
                width = len(_split([text], sep))
            else:
                width = len(text.split()) if sep == SPACES else text.count(sep) + 1
            yield Record(number, text, width)
            continue
        taken = [text]
        try:
            width = len(_split(_continued(taken, numbered), sep))
        except csv.Error:
            raise ValueError(f"A quotation mark on line {number} is never closed.") from None
        yield Record(number, "".join(taken), width)


def _continued(taken: list[str], rest: Iterator[tuple[int, str]]) -> Iterator[str]:
    """The line in `taken`, then as many more as an open quotation needs, noting each there."""
    yield taken[0]
    for _, text in rest:
        taken.append(text)
        yield text
    raise csv.Error


def _split(lines: Iterable[str], sep: str) -> list[str]:
    return next(csv.reader(lines, delimiter=sep, skipinitialspace=True), [])
