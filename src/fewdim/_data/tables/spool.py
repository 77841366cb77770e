"""Blocks of cells kept on disk, since reading them back is many times as fast as parsing text."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Lock

import pandas as pd


class Spool:
    """A temporary file without a name, which goes with this object however the process ends."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def add(self, cells: pd.DataFrame) -> "Spooled":
        start = self._file.seek(0, 2)
        try:
            pickle.dump(cells, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise ValueError(
                f"A large table needs 8 bytes a cell in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or save the table as Parquet."
            ) from None
        return Spooled(self, start, len(cells))

    def read(self, start: int) -> pd.DataFrame:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)


@dataclass(frozen=True)
class Spooled:
    """A piece of one block, which only this process can read."""

    spool: Spool
    start: int
    n_rows: int

    def blocks(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        yield self.spool.read(self.start).reindex(columns=columns)
