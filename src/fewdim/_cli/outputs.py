"""Refusing, before the work begins, an output that would cost the user a file."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fewdim._data.writing import check_writable, is_stream

HEAD_BYTES = 4096
STANDARD_INPUT, STANDARD_OUTPUT = 0, 1


class FileKind(NamedTuple):
    """What a command writes, and a pattern that the start of such a file matches."""

    name: str
    start: bytes


MODEL = FileKind("a fewdim model", rb'.{8}\{"__metadata__":\{"fewdim"')
REPORT = FileKind("a fewdim report", rb"\s*<!DOCTYPE html>.*fewdim report")
ANALYSIS = FileKind("a fewdim analysis", rb'\s*<!DOCTYPE html>.*content="fewdim analyze"')
STUDY = FileKind("a page on a study", rb'\s*<!DOCTYPE html>.*content="fewdim study"')
CSV = FileKind("a file of predictions", rb"(?!\s*<[!?])[^\x00-\x08]*\Z")
SAMPLES = FileKind("a sample from fewdim calibrate", CSV.start)
POSTER_TABLE = FileKind("the poster's table", rb"r,n,model,")


def check_output(path: Path, kind: FileKind, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that is an input, is a file of another kind, or cannot be written."""
    if _is_among(path, inputs):
        raise ValueError(f"{path} is also an input, and would be lost. Choose another output.")
    check_writable(path)
    if holds_data(path):
        with path.open("rb") as file:
            if not re.match(kind.start, file.read(HEAD_BYTES), re.DOTALL):
                raise kept(path, kind.name)


def kept(path: Path, kind: str) -> ValueError:
    return ValueError(
        f"{path} exists and is not {kind}, so it is kept. Choose another output, or delete it "
        "first."
    )


def check_standard_output(inputs: Iterable[Path | None]) -> None:
    """Refuse to print into an input, as with ``>> table.csv``."""
    if _is_among(STANDARD_OUTPUT, inputs):
        raise ValueError("Standard output goes to a file that is also an input. Choose another.")


def holds_data(path: Path) -> bool:
    """Whether writing to `path` would replace a file that has something in it."""
    return not is_stream(path) and path.is_file() and path.stat().st_size > 0


def _is_among(output: Path | int, inputs: Iterable[Path | None]) -> bool:
    for source in (file for path in filter(None, inputs) for file in _files_of(path)):
        with suppress(OSError):  # a file that is not there cannot be lost
            read = os.stat(STANDARD_INPUT if str(source) == "-" else source)
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, os.stat(output)):
                return True
    return False


def _files_of(table: Path) -> list[Path]:
    if not os.path.isdir(table):
        return [table]
    from fewdim._data.tables.folder import files_in

    return files_in(table)[0]
