"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an error."""
    if _is_stream(path):
        with path.open("wb") as stream:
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


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before the work begins, an output that is an input or cannot be written."""
    if _is_stream(path):
        return
    for source in inputs:
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"{path} is also an input, and would be lost. Choose another output.")
    with _draft(path):
        pass


def _is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or a device, which must be written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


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
