"""A study's table in a file, which is also the user's own: loading it, and storing it in place."""

import errno
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from fewdim._data.columns.runs import BAR, ERROR, FOLDER, INPUTS, OWN_COLUMNS, SCATTER, STATUS
from fewdim._data.results import as_text
from fewdim._data.tables.dialect import Row, bare_name, find_decimal
from fewdim._data.tables.grid import Value, empty_grid, read_grid
from fewdim._data.tables.table import labelled_as_total, reading
from fewdim._data.writing import beside, check_writable, copy_access, is_stream, replacing
from fewdim._design.campaign import Campaign
from fewdim._design.robust.campaign import RobustCampaign
from fewdim._design.table.rows import Cells, Run, is_value_of, read_input, read_run
from fewdim._design.table.run_table import SIX_DIGITS, RunTable
from fewdim._design.table.summaries import summary_rows
from fewdim._text.cells import FAILED, UNCALCULATED, folded, label, parse_cell, tidy, unguarded
from fewdim._text.names import Names
from fewdim._text.wording import counted, quoted

# A formula that sums up a span of rows or a Table's column, such as AVERAGE(B2:B13).
_OVER_ROWS = re.compile(
    r"[\w.]+\((\d+,)?(\$?([A-Z]+)\$?\d*:\$?\3\$?\d*|\w*\[[^@#\[\]]+\])\)", re.IGNORECASE
)
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL}


class RunFile(RunTable):
    """The runs in a file, or none if there is no file. `notes` say how it was read."""

    def __init__(self, path: Path, campaign: Campaign, sheet: str | None = None) -> None:
        if str(path) == "-" or is_stream(path):
            raise ValueError(f"The table of runs is rewritten, so it must be a file, not {path}.")
        super().__init__(campaign)
        self.path, self._domain, self._outputs = path, campaign.domain, campaign.goal.outputs
        self._names = [item.name for item in self._domain.inputs] + self._outputs
        self._ranges = [item for item in self._domain.free if item.kind != "choice"]
        self._sheet = sheet
        self._known: dict[tuple[Any, ...], Run] = {}  # each run, by all that its reading depends on
        self._read(self._on_disk())
        self._check_scatter()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other studies off the file. The system lets go however this one ends."""
        check_writable(self.path)
        lock = beside(self.path, "lock")
        try:
            held = FileLock(lock, timeout=0).acquire()
        except Timeout:
            raise ValueError(
                f"Another study is using {self.path}. Wait for it to end, or use another file."
            ) from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            raise ValueError(
                f"The file system of {self.path} cannot lock files, so two studies could overwrite "
                "each other's results. Keep the table on a disk that supports flock."
            ) from None
        with held:
            with suppress(OSError):  # whoever may write the table must be able to lock it
                copy_access(self.path, lock)
            self.load()
            yield

    def place(self, run: int) -> str:
        return self._grid.place(self._rows[run])

    def load(self) -> None:
        if (content := self._on_disk()) == self._content:
            return
        if not content:  # an editor may be saving it, and a new table would take its place
            raise ValueError(f"{self.path} was emptied or moved while the study was using it.")
        self._read(content)

    def store(self) -> None:
        """Put new runs under the last row in use, and results in their runs' empty cells."""
        width = len(self._header) if self._rows else 0
        for name in self._outputs:
            self._column(name)
        end = max(filter(self._is_used, range(len(self._grid.rows)))) + 1
        for row, run in enumerate(self.runs[len(self._rows) :], end):
            self._rows.append(row)
            self._grid.put(row, len(self._header) - 1, None)
            for item in self._domain.inputs:  # one that is fixed needs no column until it varies
                value = run.inputs[item.name]
                if item.name in self._columns or value != item.values[0]:
                    self._grid.put(row, self._column(item.name), _cell_for(value))
        for row, run in zip(self._rows, self.runs, strict=True):
            if run not in self._stored:
                self._put_results(row, run)
        # The user's own runs, with one output and no column of the study's, are only added to.
        if self._has_several_outputs() or INPUTS in self._columns or len(self._header) > width:
            self._name_inputs()
        if isinstance(self.campaign, RobustCampaign):
            names = [item.name for item in self.campaign.scatter.parts.inputs]
            self._fill(SCATTER, as_text(BAR.join(names)))
        self._replace()

    def _has_several_outputs(self) -> bool:
        """A further column of fractions may be measurements. Whole numbers label runs or lots."""
        others = set(range(len(self._header))) - set(self._columns.values())
        cells = (parse_cell(self._text(row, at), None) for at in others for row in self._rows)
        return (
            len(self._outputs) > 1
            or any(run.others for run in set(self.runs) - self._stored if run.status != "pending")
            or any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)
        )

    def _replace(self) -> None:
        """The new file takes the old one's place only if the runs can be read back from it."""
        content, written = self._grid.content(), dict(zip(self._rows, self.history.U, strict=True))
        changed = [
            r for r, run in zip(self._rows, self.runs, strict=True) if run not in self._stored
        ]
        try:
            self._read(content)
            found = dict(zip(self._rows, self.history.U, strict=True))
            for row in changed:
                if row not in found or not np.allclose(
                    found[row], written[row], atol=SIX_DIGITS, equal_nan=True
                ):
                    raise ValueError(f"The run on {self._grid.place(row)} would be misread.")
        except ValueError as error:
            raise ValueError(
                f"Left {self.path} as it was, as its new version does not read back. {error}"
            ) from None
        with replacing(self.path) as file:
            file.write(content)

    def _is_used(self, row: int) -> bool:
        """Whether a row has more than the formulas that were filled down for runs to come."""
        inputs = {self._columns.get(item.name) for item in self._domain.inputs}
        filled = (at for at, text in enumerate(self._grid.rows[row]) if text)
        return any(at in inputs or (row, at) not in self._grid.formulas for at in filled)

    def _name_inputs(self) -> None:
        """Say in each run's row which columns are inputs, so that a fit takes no output for one."""
        columns = sorted(
            self._columns[i.name] for i in self._domain.inputs if i.name in self._columns
        )
        self._fill(INPUTS, as_text(BAR.join(unguarded(tidy(self._header[at])) for at in columns)))

    def _fill(self, name: str, text: str) -> None:
        column = self._column(name)
        for row in self._rows:
            if self._text(row, column) != text:
                self._grid.put(row, column, text)

    def _put_results(self, row: int, run: Run) -> None:
        if run.status != "pending":
            results = {name: FAILED if math.isnan(y) else y for name, y in run.outputs.items()}
            for name, value in (results | run.others).items():
                if name not in OWN_COLUMNS and not self._text(row, column := self._column(name)):
                    self._grid.put(row, column, _cell_for(value))
            if FOLDER in run.others or FOLDER in self._columns:  # in place of an earlier attempt's
                self._grid.put(row, self._column(FOLDER), as_text(run.others.get(FOLDER, "")))
            if (has_failed := run.status == "failed") or ERROR in self._columns:
                reason = as_text(run.others[ERROR]) if has_failed else ""
                self._grid.put(row, self._column(ERROR), reason)
        if STATUS in self._columns:
            self._grid.put(row, self._columns[STATUS], run.status)

    def _column(self, name: str) -> int:
        """The column with this name, which is added at the right if there is none."""
        if name not in self._columns:
            if (text := as_text(name)) not in self._header:
                width = max(len(self._grid.rows[row]) for row in [self._grid.top, *self._rows])
                self._grid.put(self._grid.top, width, text)
                for row in self._rows:
                    self._grid.put(row, width, None)
            self._columns[name] = self._header.index(text)
        return self._columns[name]

    @property
    def _header(self) -> list[str]:
        return self._grid.rows[self._grid.top]

    def _text(self, row: int, column: int | None) -> str:
        cells = self._grid.rows[row]
        return cells[column] if column is not None and column < len(cells) else ""

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self, content: bytes) -> None:
        with reading(str(self.path)):
            self._content = content
            self._grid = grid = read_grid(content, self.path, self._names, self._sheet)
            if not any(map(any, grid.rows)):
                for at, name in enumerate(self._names):
                    grid.put(grid.top, at, as_text(name))
            self._columns = _find_columns(self._header, [*self._names, *OWN_COLUMNS])
        self._check_columns()
        below = list(filter(self._is_used, range(grid.top + 1, len(grid.rows))))
        grid.decimal = decimal = grid.decimal or self._find_decimal(below)
        self._rows: list[int] = []  # each run's row of the grid
        runs: list[Run] = []
        summaries, skipped = self._summaries(below, decimal), []
        known, self._known, form = self._known, {}, (grid.sep, decimal, *self._header, None)
        for row in (row for row in below if row not in summaries):
            key = (*form, *grid.rows[row])
            if run := known.get(key) or self._run_on(row, decimal):
                self._known[key] = run
                runs.append(run)
                self._rows.append(row)
            else:
                skipped.append(row)
        self._set(runs)
        self._stored = set(runs)
        self.notes = self._notes(skipped, sorted(summaries))

    def _check_columns(self) -> None:
        """A plan has only inputs. In any other table, a missing output may be a misspelt one."""
        header, names = self._header, Names(list(filter(None, self._header)), str(self.path))
        if missing := [name for name in self._domain.names if name not in self._columns]:
            if len(header) == 1 and len(header[0].split()) > 1:
                raise ValueError(f"{self.path} must have commas, semicolons or tabs between cells.")
            raise names.unknown(missing)
        missing = [name for name in self._outputs if name not in self._columns]
        is_plan = len(names.names) == len(self._columns.keys() - set(self._outputs))
        if missing and not is_plan:
            raise ValueError(f"{names.unknown(missing)} For a new output, add an empty column.")

    def _check_scatter(self) -> None:
        """Taken for designs, a study's parts would give the luckiest of them as the best."""
        if isinstance(self.campaign, RobustCampaign) or self.campaign.goal.learns:
            return
        if any(self._text(row, self._columns.get(SCATTER)) for row in self._rows):
            raise ValueError(
                f"The runs in {self.path} are single parts from a study with scatter, so the best "
                "of them may be only a lucky one. Give --scatter FILE again. To take them for "
                f"designs, delete the column {quoted(SCATTER)}."
            )

    def _find_decimal(self, below: list[int]) -> str:
        """The mark that the study's numbers show. If all are such as 1,234, the ranges tell."""
        names, sep = [item.name for item in self._ranges] + self._outputs, self._grid.sep
        rows = [[self._text(row, self._columns.get(name)) for name in names] for row in below]
        if sep != ";" and not any("," in t or t.count(".") > 1 for row in rows for t in row):
            return "."  # which is most often so, and needs no cell to be parsed
        with suppress(ValueError):
            return find_decimal([Row(0, 0, r) for r in rows], sep) or ("," if sep == ";" else ".")
        inside = dict.fromkeys(".,", 0)
        for mark in inside:
            for item, text in (p for row in rows for p in zip(self._ranges, row, strict=False)):
                cell = parse_cell(text, mark)
                inside[mark] += isinstance(cell, float) and item.low <= cell <= item.high
        if inside["."] == inside[","]:
            raise ValueError(
                "The table of runs does not show whether its decimal mark is a comma or a point. "
                "Give one number another decimal, as in 1,2340 for 1,234."
            )
        return max(inside, key=inside.__getitem__)

    def _summaries(self, below: list[int], decimal: str) -> set[int]:
        """The rows such as "Min" and "Average", whether they hold values or formulas."""
        grid, columns = self._grid, self._columns
        inputs = [columns[item.name] for item in self._ranges]
        numeric = inputs + [columns[name] for name in self._outputs if name in columns]
        chosen = {columns[name] for name in self._domain.names}.difference(inputs)
        computed = {
            row
            for (row, column), formula in grid.formulas.items()
            if column in inputs and row > grid.top and _OVER_ROWS.fullmatch(formula)
        }
        rest = {row: grid.rows[row] for row in below if row not in computed}
        return computed | (summary_rows(rest, numeric, chosen, decimal) if numeric else set())

    def _run_on(self, row: int, decimal: str) -> Run | None:
        cells = {name: self._text(row, column) for name, column in self._columns.items()}
        return self._read_run(row, cells, decimal) if self._is_run(row, cells, decimal) else None

    def _is_run(self, row: int, cells: Cells, decimal: str) -> bool:
        """Whether a row is not a remark, units, the header again, or a total of some columns."""
        texts, free = self._grid.rows[row], self._domain.free
        known = {i.name for i in free if is_value_of(i, read_input(cells[i.name], i, decimal))}
        if not any(cells[name] for name in known):  # an empty cell may be the choice None
            return len(known) == len(free)
        choices = {self._columns[name] for name in known}
        is_total = labelled_as_total(text for at, text in enumerate(texts) if at not in choices)
        return len(known) == len(free) or not (is_total or Row(row, row, texts).is_comment)

    def _read_run(self, row: int, cells: Cells, decimal: str) -> Run:
        texts, width = self._grid.rows[row], len(self._header)
        try:
            if self._grid.sep == "," and any(texts[width:]):
                raise ValueError(f"It has {len(texts)} cells, but the header has {width}.")
            if UNCALCULATED in cells.values():
                raise ValueError(
                    "A formula has no value yet. Open the workbook, and save it again."
                )
            run = read_run({**dict(enumerate(texts)), **cells}, self.campaign, decimal)
        except ValueError as error:
            raise ValueError(f"{self.path}, {self._grid.place(row)}: {error}") from None
        reason = unguarded(cells.get(ERROR, "")) if run.status == "failed" else ""
        return replace(run, others={ERROR: reason} if reason else {})  # the file keeps the rest

    def _notes(self, skipped: list[int], summaries: list[int]) -> list[str]:
        def note(rows: Any, text: str, why: str = "") -> list[str]:
            if not len(rows):
                return []
            first = f"{'the first on ' * (len(rows) > 1)}{self._grid.place(rows[0])}"
            return [f"{text.format(counted(len(rows), 'row'))} ({first}{why})."]

        history, rows = self.history, np.array(self._rows, dtype=int)
        partial = history.pending & np.isfinite(history.Y).any(axis=1)
        notes = note(skipped, "Skipped {} with no run's inputs")
        notes += note(summaries, "Skipped {} of summary figures")
        notes += note(rows[partial], "Took {} with only some outputs as pending")
        if len(strays := np.flatnonzero(~history.placed)):
            inputs = self.runs[strays[0]].inputs
            name = _stray_input(inputs, self.campaign)
            why = f", where {quoted(name)} is {quoted(label(inputs[name]))}"
            notes += note(rows[strays], "The search leaves out {} with no place in the space", why)
        return notes


def write_plan(runs: pd.DataFrame, path: Path) -> None:
    grid = empty_grid(path)
    for row, values in enumerate([runs.columns, *runs.itertuples(index=False)]):
        for column, value in enumerate(values):
            grid.put(row, column, _cell_for(value))
    content = grid.content()
    with reading(f"the new {path}"):
        read_grid(content, path, list(runs.columns))
    with replacing(path) as file:
        file.write(content)


def _cell_for(value: Any) -> Value:
    """What to write for a value. A choice that spells a number is one, for its decimal mark."""
    if (type(value) is int or isinstance(value, float)) and abs(value) <= sys.float_info.max:
        return value
    cell = parse_cell(text := str(value), None)
    if isinstance(cell, float) and label(cell) == text != "nan":
        return int(text) if text.removeprefix("-").isdecimal() else cell
    return as_text(text)


def _find_columns(header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The column of each name that has one. Exact names come first, so 't' and 'T' may differ."""

    def exact(name: str) -> str:
        return unguarded(tidy(name))

    found: dict[str, int] = {}
    for key in (exact, folded, bare_name):
        keys = [None if at in found.values() else key(cell) for at, cell in enumerate(header)]
        for name in (name for name in names if name not in found):
            if keys.count(key(name)) > 1:
                raise ValueError(f"Two columns could be {quoted(name)}. Give each its own name.")
            if key(name) in keys:
                found[name] = at = keys.index(key(name))
                keys[at] = None
    return found


def _stray_input(inputs: Cells, campaign: Campaign) -> str:
    """The first input whose value leaves a run with no place in the space."""
    domain = campaign.domain
    sound = domain.from_unit(np.full((1, domain.dimension), 0.5)).to_dict("list")
    Y, pending = np.zeros((1, 0)), np.ones(1, dtype=bool)
    alone = {name: campaign.history(sound | {name: [inputs[name]]}, Y, pending) for name in inputs}
    return str(next(name for name in inputs if not alone[name].placed[0]))
