"""One study at a time on a table."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fewdim._data.writing import check_writable


def beside(path: Path, suffix: str) -> Path:
    """A hidden name next to the table, which is the same through any link to it."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.{suffix}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other studies off the table. The system lets go of the lock however this one ends."""
    check_writable(path)
    try:
        held = FileLock(beside(path, "lock"), timeout=0).acquire()
    except Timeout:
        raise ValueError(
            f"Another study is using {path}. Wait for it to end, or use another file."
        ) from None
    with held:
        yield
