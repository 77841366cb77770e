"""A folder of files with the same columns, read as one table.

A row is called by its place and its file, as in "line 7 of day2.csv". A subfolder named
``key=value``, as Dask, Spark and pyarrow write them, gives its files a further column.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pandas as pd

from fewdim._data.tables.table import HeaderOnlyError, Piece, Table
from fewdim._text.cells import tidy
from fewdim._text.names import UNNAMED, numbered
from fewdim._text.wording import Tally, counted, listed, named

Opener: TypeAlias = Callable[[Path], AbstractContextManager[Table]]

# If a folder has files with these suffixes, any others are not part of its table.
PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
TABLE_SUFFIXES = {*PARQUET_SUFFIXES, ".csv", ".tsv", ".part", ".xlsx", ".gz", ""}

# The value in the name of a subfolder whose rows lack its key.
NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Member:
    """One file. `positions` are where it has each of the folder's columns, its keys being last."""

    path: Path
    name: str
    positions: list[int]
    #: One row of cells, under their positions.
    keys: pd.DataFrame

    def own(self, columns: list[int]) -> list[int]:
        """Where the file itself has some of the folder's `columns`."""
        return [self.positions[at] for at in columns if self.positions[at] not in self.keys]

    def aligned(self, cells: pd.DataFrame, columns: list[int]) -> pd.DataFrame:
        """A block of the file's cells, as one of the folder's."""
        cells = cells.copy(deep=False)
        for at, key in self.keys.items():
            cells[at] = pd.Series(key.iloc[0], cells.index, key.dtype)
        if (wanted := [self.positions[at] for at in columns]) != list(cells.columns):
            cells = cells.reindex(columns=wanted)
        cells.columns, cells.index = pd.Index(columns), self.places(cells.index.tolist())
        return cells

    def places(self, rows: list[object]) -> pd.Index:
        ending = f" of {self.name}"
        return pd.Index([str(row) + ending for row in rows], dtype=object)


@dataclass(frozen=True)
class _MemberPiece:
    member: _Member
    piece: Piece

    @property
    def n_rows(self) -> int:
        return self.piece.n_rows

    def blocks(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        for cells in self.piece.blocks(self.member.own(columns) or [0]):
            yield self.member.aligned(cells, columns)


@dataclass(kw_only=True)
class _Folder(Table):
    members: list[_Member]
    open_file: Opener

    @property
    def blocks(self) -> Iterator[pd.DataFrame]:
        for member, table in self._opened():
            for cells in filter(len, map(table.without_empty, table.blocks)):
                yield member.aligned(cells, list(range(len(self.names))))

    @property
    def observations(self) -> Iterator[pd.DataFrame]:
        for member, table in self._opened():
            for cells in table.observations:
                yield member.aligned(cells, list(range(len(self.names))))

    def pieces(self) -> list[Piece] | None:
        found: list[Piece] = []
        for member, table in self._opened():
            if (pieces := table.pieces()) is None:
                return None
            found += [_MemberPiece(member, piece) for piece in pieces]
        return found

    def _opened(self) -> Iterator[tuple[_Member, Table]]:
        """Each file in turn. At the end, their notes become the folder's."""
        files_of = defaultdict(list)
        for member in self.members:
            with self.open_file(member.path) as table:
                table.identifiers = member.own(self.identifiers)
                yield member, table
            self.short += Tally(table.short.count, member.places(table.short.first).tolist())
            for note in table.notes:
                files_of[note].append(member.name)
        notes = (f"{listed(files)}: {note}" for note, files in files_of.items())
        self.notes += [note for note in notes if note not in self.notes]


def open_folder(folder: Path, open_file: Opener) -> Table:
    """Every file is opened now, so that one that does not belong stops no long read half-way."""
    paths, skipped = files_in(folder)
    if not (tables := _with_rows(paths, open_file)):
        raise ValueError(f"Cannot read {folder}. It has no rows of data.")

    keys = {path: _keys(path.relative_to(folder), tables[path].names) for path in tables}
    columns = {path: numbered([*tables[path].names, *keys[path]]) for path in tables}
    usual = Counter(map(frozenset, columns.values())).most_common(1)[0][0]
    model = next(path for path in tables if set(columns[path]) == usual)
    members = []
    for path, table in tables.items():
        if faults := _differences(columns[path], columns[model]):
            raise ValueError(
                f"Cannot read {path}. Its columns differ from those of {model.relative_to(folder)}"
                f": it {faults}. Correct it, or move it out of the folder."
            )
        values = table.cells(pd.DataFrame([[*keys[path].values()]], dtype=object))
        values.columns += len(table.names)
        positions = [columns[path][column] for column in columns[model]]
        members.append(_Member(path, path.relative_to(folder).as_posix(), positions, values))

    first, names = tables[model], [name for name, _ in columns[model]]
    form = f"{counted(len(paths), 'file')}, {first.form}"
    whole = _Folder(
        str(folder), form, names, first.has_header, first.unit, members=members, open_file=open_file
    )
    if skipped:
        others = listed([path.relative_to(folder) for path in skipped])
        whole.notes.append(f"Skipped {others} in {folder}: not named like a table.")
    return whole


def _with_rows(paths: list[Path], open_file: Opener) -> dict[Path, Table]:
    """What is known of each file before its rows are read. Dask also writes empty partitions."""
    tables: dict[Path, Table] = {}
    headers: list[HeaderOnlyError] = []
    for path in paths:
        try:
            with open_file(path) as table:
                if path.suffix.lower() in PARQUET_SUFFIXES and table.n_rows is None:
                    raise ValueError(f"Cannot read {path}. It is not a Parquet file.")
                if table.n_rows != 0:
                    tables[path], table.raw = table, ()
        except HeaderOnlyError as error:
            headers.append(error)
    known = {frozenset(filter(_is_named, table.names)) for table in tables.values()}
    for header in headers:
        if frozenset(filter(_is_named, header.names)) not in known:  # what a failed export left
            raise header
    return tables


def _is_named(name: str) -> bool:
    return bool(name) and not name.startswith(UNNAMED)


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The table's files, with part.10 after part.9, and any others.

    A file that links reach by several paths counts once, unless they give it different keys.
    """
    real, once = folder.resolve(), dict[object, Path]()
    targets = {path.relative_to(folder): os.path.realpath(path) for path in _visible(folder, ())}
    for path in sorted(targets, key=lambda path: targets[path] != str(real / path)):  # links last
        once.setdefault((targets[path], *_keys(path, []).items()), path)
    shown = list(once.values())
    shown.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    # A broken link may stand for a partition, so opening it must fail.
    tables = [p for p in shown if p.suffix.lower() in TABLE_SUFFIXES or not (folder / p).exists()]
    tables = tables or shown
    return [folder / p for p in tables], [folder / p for p in sorted({*shown} - {*tables})]


def _visible(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """The files under a folder, by way of any link that does not lead back up."""
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in above):
        return
    for path in sorted(folder.iterdir()):
        # Writers keep their checksums and marks of success under such names, and Excel its locks.
        if not path.name.startswith((".", "_", "~$")):
            yield from _visible(path, (*above, real)) if path.is_dir() else [path]


def _keys(path: Path, own: list[str]) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {tidy(k): None if v == NO_KEY else v for k, v in pairs if tidy(k) not in own}


def _differences(found: dict[tuple[str, int], int], usual: dict[tuple[str, int], int]) -> str:
    sides = {"lacks": (usual, found), "has": (found, usual)}
    odd = {verb: [c[0] for c in these if c not in those] for verb, (these, those) in sides.items()}
    return ", and ".join(f"{verb} {named(names)}" for verb, names in odd.items() if names)
