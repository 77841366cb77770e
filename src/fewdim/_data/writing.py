"""Writing files: whole or not at all, and results as CSV in which a user's text stays text."""

import errno
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

import pandas as pd

from fewdim._text.cells import guarded, is_number, parse_cell, tidy

# Linux follows no more than this many links in a path.
MAX_LINKS = 40


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an error."""
    if is_stream(path):
        # Opened again by its name, a file that the shell appends to would be emptied.
        number = _descriptor(path)
        with open(path if number is None else os.dup(number), "wb") as stream:
            yield stream
        return
    with _draft(path) as (file, draft, target):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_writable(path: Path) -> None:
    """Raise now the error that `replacing` would raise after the work."""
    if not is_stream(path):
        with _draft(path):
            pass


def beside(path: Path, suffix: str) -> Path:
    """A hidden name next to a file, which is the same through any link to it."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.{suffix}")


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which must never be replaced."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    """The descriptor that `path` stands for, such as 1 for /dev/stdout."""
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _draft(path: Path) -> Iterator[tuple[IO[bytes], Path, Path]]:
    """A new file beside `path`, removed at the end. Failures to write it name `path`."""
    target = Path(os.path.realpath(path))  # so that a link stays a link
    draft = target.parent / f".fewdim-{secrets.token_hex(8)}.part"
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    try:
        with draft.open("xb") as file:
            yield file, draft, target
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):  # it is gone if it took the file's place, or was never made
            draft.unlink()


# Controls that survive tidying, and how they are written so that no terminal obeys them.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def write_csv(blocks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write blocks of rows as UTF-8 to `path`, whole or not at all, or to standard output.

    A table of results can look just like one of data, so a file gets a digest beside it.
    """
    if path is None and sys.__stdout__ is None:
        raise ValueError("Standard output is closed, so the results have nowhere to go.")
    with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as file:
        for number, block in enumerate(blocks):
            safe = pd.concat([_as_texts(column) for _, column in block.items()], axis=1)
            header = [as_text(name) for name in block.columns] if number == 0 else False
            text = safe.to_csv(header=header, index=False, lineterminator="\n")
            file.write(text.encode(errors="backslashreplace"))
        file.flush()
    if path is not None and not is_stream(path):
        with suppress(OSError), replacing(beside(path, "fewdim")) as file:  # the results are safe
            file.write(_digest(path))


def is_as_written(path: Path) -> bool:
    """Whether the file is, byte for byte, what `write_csv` last wrote there."""
    with suppress(OSError):
        return beside(path, "fewdim").read_bytes() == _digest(path)
    return False


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _as_texts(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "fiub":
        return column
    texts = {value: as_text(value) for value in column.unique() if isinstance(value, str)}
    return column.map(texts) if texts else column


def as_text(value: str) -> str:
    text = tidy(value).translate(_CONTROLS)
    return text if is_number(parse_cell(text, None)) else guarded(text)
