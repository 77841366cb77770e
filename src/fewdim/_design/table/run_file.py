"""The file of a study's runs, which is its whole state and also the user's own table."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.tables.dialect import Row
from fewdim._data.tables.grid import read_grid
from fewdim._data.tables.layout import HEAD_LINES
from fewdim._data.tables.table import reading
from fewdim._data.tables.totals import labelled_as_total
from fewdim._data.writing import as_text, is_stream, replacing
from fewdim._design.campaign import Campaign, History
from fewdim._design.goal import ERROR, STATUS
from fewdim._design.table.columns import find_columns, header_score
from fewdim._design.table.outcomes import output_number
from fewdim._design.table.reading import (
    check_doubt,
    decimal_mark,
    read_cell,
    read_input,
    stray_input,
    sums_up,
)
from fewdim._design.table.writing import cell_for
from fewdim._text.cells import FAILED, UNCALCULATED, Cell, is_number, label
from fewdim._text.names import Names
from fewdim._text.wording import counted, quoted


class RunFile:
    """The runs in a file as it is now, or none if there is no file.

    Edits reach the file and `history` only through `saved`.

    Attributes
    ----------
    history
    inputs : each run's inputs, with a choice as the space gives it
    notes : what the user should know of how the file was read
    """

    def __init__(self, path: Path, campaign: Campaign) -> None:
        if str(path) == "-" or is_stream(path):
            raise ValueError(f"The table of runs is rewritten, so it must be a file, not {path}.")
        self.path, self._campaign, self._domain = path, campaign, campaign.domain
        self._outputs = campaign.goal.outputs
        self._names = [item.name for item in self._domain.inputs] + self._outputs
        self.notes: list[str] = []
        self.inputs: list[dict[str, Any]] = []
        self._rows: list[int] = []  # each run's row of the grid
        score = header_score(self._names)
        with reading(str(path)):
            self._content = self._on_disk()
            self._grid = read_grid(path, score)
            head = self._grid.rows[:HEAD_LINES]
            filled = [at for at, cells in enumerate(head) if any(cells)]
            self._top = max(filled, key=lambda at: score(head[at]), default=0)
            if not filled:
                for at, name in enumerate(self._names):
                    self._grid.put(0, at, as_text(name))
            self._columns = find_columns(self._header, [*self._names, STATUS, ERROR])
        self._check_columns()
        self._grid.decimal = self._decimal = self._grid.decimal or self._find_decimal()
        self.history = self._read_runs()

    def current(self) -> "RunFile":
        """This if the file is as it was read, and otherwise the file as it is now."""
        if (content := self._on_disk()) == self._content:
            return self
        if not content:  # an editor may be saving it, and a new table would take its place
            raise ValueError(f"{self.path} was emptied or moved while the study was using it.")
        return RunFile(self.path, self._campaign)

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def place(self, run: int) -> str:
        return self._grid.place(self._rows[run])

    def add(self, runs: pd.DataFrame) -> int:
        """Put runs with no outputs under the last row in use. Returns the last run's position."""
        for name in self._outputs:
            self._column(name)
        end = max(at for at, cells in enumerate(self._grid.rows) if any(cells)) + 1
        for row, run in enumerate(runs.to_dict("records"), end):
            self._rows.append(row)
            self._grid.put(row, len(self._header) - 1, None)
            for name, value in (run | {STATUS: "pending"}).items():
                if name in self._columns:
                    self._grid.put(row, self._columns[name], cell_for(value))
        return len(self._rows) - 1

    def record(self, run: int, outputs: Mapping[str, Any], fault: str) -> None:
        """Fill a run's empty cells with what it gave, and say why if it failed."""
        row = self._rows[run]
        for name in dict.fromkeys([*self._outputs, *outputs]):
            if name in (STATUS, ERROR) or (name in self._names and name not in self._outputs):
                continue
            if not self._text(row, column := self._column(name)):
                value = outputs[name]
                is_lost = name in self._outputs and math.isnan(value)
                self._grid.put(row, column, FAILED if is_lost else cell_for(value))
        if fault or ERROR in self._columns:
            self._grid.put(row, self._column(ERROR), as_text(fault))
        if STATUS in self._columns:
            self._grid.put(row, self._columns[STATUS], FAILED if fault else "done")

    def saved(self) -> "RunFile":
        """Write the edits, and read the file again."""
        with replacing(self.path) as file:
            file.write(self._grid.content())
        return RunFile(self.path, self._campaign)

    @property
    def _header(self) -> list[str]:
        return self._grid.rows[self._top]

    def _text(self, row: int, column: int | None) -> str:
        cells = self._grid.rows[row]
        return cells[column] if column is not None and column < len(cells) else ""

    def _column(self, name: str) -> int:
        """The column with this name, which is added at the right if there is none."""
        if name not in self._columns:
            if (text := as_text(name)) not in self._header:
                width = max(len(self._grid.rows[row]) for row in [self._top, *self._rows])
                self._grid.put(self._top, width, text)
                for row in self._rows:
                    self._grid.put(row, width, None)
            self._columns[name] = self._header.index(text)
        return self._columns[name]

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

    def _find_decimal(self) -> str:
        ranges = [item for item in self._domain.free if item.kind != "choice"]
        columns = [self._columns.get(name) for name in [i.name for i in ranges] + self._outputs]
        below = range(self._top + 1, len(self._grid.rows))
        rows = [[self._text(at, column) for column in columns] for at in below]
        return decimal_mark(rows, ranges, self._grid.sep)

    def _read_runs(self) -> History:
        results, skipped = [], []
        for row in range(self._top + 1, len(self._grid.rows)):
            cells = {
                i.name: read_input(self._text(row, self._columns.get(i.name)), i, self._decimal)
                for i in self._domain.inputs
            }
            if not self._is_run(row, cells):
                skipped += [row] * any(self._grid.rows[row])
                continue
            try:
                results.append(self._results(row, cells))
            except ValueError as error:
                raise ValueError(f"{self.path}, {self._grid.place(row)}: {error}") from None
            self._rows.append(row)
            self.inputs.append(cells)
        columns = {i.name: [run[i.name] for run in self.inputs] for i in self._domain.inputs}
        Y = np.array(results, dtype=float).reshape(-1, len(self._outputs))
        empty = np.isinf(Y)
        pending = empty.any(axis=1) & ~np.isnan(Y).any(axis=1)
        history = History(self._campaign.coordinates(columns), np.where(empty, np.nan, Y), pending)
        rows = np.array(self._rows, dtype=int)
        self._note(skipped, "Skipped {} with no run's inputs")
        self._note(rows[pending & ~empty.all(axis=1)], "Took {} with only some outputs as pending")
        if len(strays := np.flatnonzero(~history.placed)):
            name = stray_input(run := self.inputs[strays[0]], self._campaign)
            why = f", where {quoted(name)} is {quoted(label(run[name]))}"
            self._note(rows[strays], "The search leaves out {} with no place in the space", why)
        return history

    def _note(self, rows: Any, text: str, why: str = "") -> None:
        if len(rows):
            first = f"{'the first on ' * (len(rows) > 1)}{self._grid.place(rows[0])}"
            self.notes.append(f"{text.format(counted(len(rows), 'row'))} ({first}{why}).")

    def _is_run(self, row: int, inputs: Mapping[str, Any]) -> bool:
        """Whether a row is not blank, a remark, units, the header again or a total."""
        cells = self._grid.rows[row]
        known = [
            inputs[i.name] in i.values if i.kind == "choice" else is_number(inputs[i.name])
            for i in self._domain.free
        ]
        if not any(known):
            return False
        if Row(row, row, cells).is_comment and not all(known):
            return False
        if not labelled_as_total(pd.Series(cells, dtype=object)):
            return True
        names = [item.name for item in self._domain.free if item.kind != "choice"]
        numbers = [[run[name] for name in names] for run in [*self.inputs, inputs]]
        return all(known) and not sums_up(numbers)

    def _results(self, row: int, inputs: Mapping[str, Cell]) -> list[float]:
        """A run's outputs, with NaN for a failure and inf for an empty cell.

        An empty cell is also a failure if the row's status says so, as in a saved `Study.table`,
        or if the run failed under another goal.
        """
        cells, width = self._grid.rows[row], len(self._header)
        if self._grid.sep == "," and any(cells[width:]):
            raise ValueError(f"It has {len(cells)} cells, but the header has {width}.")
        texts = {name: self._text(row, self._columns.get(name)) for name in [*self._names, STATUS]}
        if UNCALCULATED in texts.values():
            raise ValueError("A formula has no value yet. Open the workbook, and save it again.")
        for item in self._domain.free:
            if not (text := texts[item.name]):
                raise ValueError(f"{quoted(item.name)} is empty.")
            if item.kind != "choice" and not is_number(inputs[item.name]):
                check_doubt(item.name, text, self._decimal)
                raise ValueError(f"{quoted(item.name)} must be a number, but is {quoted(text)}.")
        has_error = self._text(row, self._columns.get(ERROR))
        has_failed = FAILED in (cells if has_error else [texts[STATUS]])
        results = [math.nan if has_failed else math.inf] * len(self._outputs)
        for at, name in enumerate(self._outputs):
            if text := texts[name]:
                check_doubt(name, text, self._decimal)
                results[at] = output_number(name, read_cell(text, self._decimal))
        return results
