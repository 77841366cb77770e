"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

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
            copy_access(target, draft)
        draft.replace(target)


def copy_access(source: Path, new: Path) -> None:
    """Give a new file the group, owner, mode and access list of another, as far as is allowed."""
    status = source.stat()
    if hasattr(os, "chown"):
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, owner, group)
    shutil.copystat(source, new)
    os.utime(new)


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
