"""A study's table: its runs, the arrays that the search reads, and which run a result answers."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.runs import ERROR, STATUS
from fewdim._design.campaign import Campaign
from fewdim._design.policy import History
from fewdim._design.table.rows import Outcome, Run, frame_rows, read_run
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import quoted

Inputs = Mapping[str, Any]

# The share by which a value moves when a spreadsheet or single precision keeps six digits of it,
# and when a CSV reader changes its last digit.
SIX_DIGITS, LAST_DIGIT = 5e-6, 1e-12
# However few digits a told value has, it is no rounding of one this far away on the unit cube.
FARTHEST_ROUNDING = 0.05


class RunTable:
    """The runs in their order. This one is in memory; `RunFile` adds `load` and `store`."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self._set([])

    def load(self) -> None:
        """Take in what the user has changed since the table was last loaded or stored."""

    def store(self) -> None:
        """Make the changes last."""

    def _set(self, runs: Sequence[Run]) -> None:
        Y = np.array([list(run.outputs.values()) for run in runs], dtype=float)
        history = History(
            self._coordinates([run.inputs for run in runs]),
            Y.reshape(len(runs), len(self.campaign.goal.outputs)),
            np.array([run.status == "pending" for run in runs], dtype=bool),
        )
        self.runs, self.history = tuple(runs), history

    def _coordinates(self, designs: Sequence[Inputs]) -> Array:
        names = [item.name for item in self.campaign.domain.inputs]
        return self.campaign.coordinates({name: [d[name] for d in designs] for name in names})

    @property
    def n_finished(self) -> int:
        return int((~self.history.pending).sum())

    def within_budget(self, count: int) -> int:
        """How many of `count` further runs the budget has room for."""
        budget = self.campaign.budget
        return count if budget is None else max(min(count, budget - len(self.runs)), 0)

    @property
    def frame(self) -> pd.DataFrame:
        rows = [run.inputs | run.outputs | run.others for run in self.runs]
        # The status parts the inputs from the outputs, so that a fit of the saved table knows them.
        first = [
            *(i.name for i in self.campaign.domain.inputs),
            STATUS,
            *self.campaign.goal.outputs,
        ]
        columns = dict.fromkeys([*first, *(name for row in rows for name in row)])
        frame = pd.DataFrame(rows, columns=list(columns))
        frame[self.campaign.goal.outputs] = self.history.Y
        frame[STATUS] = np.array([run.status for run in self.runs], dtype=str)
        return frame

    def ask(self, count: int) -> pd.DataFrame:
        """Add up to `count` new runs as pending. Returns their inputs, indexed by position."""
        new = self.campaign.domain.from_unit(self.campaign.propose(self.history, count))
        self.load()  # the user may have saved the table during the search
        new.index += len(self.runs)
        if len(new):
            self._set([*self.runs, *(read_run(row, self.campaign) for row in frame_rows(new, []))])
            self.store()
        return new

    def tell(self, frame: pd.DataFrame) -> int:
        """Enter rows, all or none, and return how many new ones have no place in the space."""
        outputs = self.campaign.goal.outputs
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"The rows have two columns called {quoted(str(twice))}.")
        if missing := [name for name in self.campaign.domain.names + outputs if name not in frame]:
            raise Names(list(map(str, frame.columns)), "The table").unknown(missing)
        told = []
        for label, cells in zip(frame.index, frame_rows(frame, outputs), strict=True):
            try:
                told.append(read_run(cells, self.campaign))
            except ValueError as error:
                raise ValueError(f"Row {label!r}: {error}") from None
        places = self.match([run.inputs for run in told], rounded=True, finished=STATUS in frame)
        before = len(self.runs)
        self._enter(told, places)
        return int((~self.history.placed[before:]).sum())

    def record(self, inputs: Inputs, outcome: Outcome, place: int | None) -> int:
        """Enter a simulator's outcome at a pending run's place, or else last. Returns where."""
        reason = {ERROR: outcome.fault} if outcome.fault else {}
        run = read_run({**outcome.values, **inputs, **reason}, self.campaign)
        at = len(self.runs) if place is None else place
        self._enter([run], [place])
        return at

    def _enter(self, told: Sequence[Run], places: Sequence[int | None]) -> None:
        runs = list(self.runs)
        for run, at in zip(told, places, strict=True):
            others = run.others if at is None else runs[at].others | run.others
            if run.status == "done" and ERROR in others:
                others = others | {ERROR: math.nan}
            entered = Run(run.inputs, run.outputs, run.status, others)
            if at is None:
                runs.append(entered)
            elif run.status != "pending" or runs[at].status == "pending":
                runs[at] = entered  # an old copy of the table undoes no result that came since
        self._set(runs)
        self.store()

    def match(
        self, designs: Sequence[Inputs], rounded: bool = False, finished: bool = False
    ) -> list[int | None]:
        """The position of the run that each design is, or None. The nearest pairs go first.

        That is a pending run that agrees to six digits or, if the designs may be `rounded`, to
        the digits that they have. With `finished` it is also any run with the very same inputs.
        """
        X, U, history = self._numbers(designs), self._coordinates(designs), self.history
        is_continuous = np.array([not item.step for item in self.campaign.domain.free])
        candidates = np.flatnonzero(history.pending | finished)
        rounding = _rounding(X) if rounded and history.pending.any() else 0
        own = self._numbers([self.runs[at].inputs for at in candidates])
        placed, pairs = history.placed, []
        for at, x in zip(candidates.tolist(), own, strict=True):
            slack = SIX_DIGITS * abs(x) + rounding if history.pending[at] else LAST_DIGIT * abs(x)
            moves = np.nan_to_num(abs(U - history.U[at])).max(axis=1)
            near = (abs(X - x) <= slack * is_continuous).all(axis=1) & (moves <= FARTHEST_ROUNDING)
            near &= (np.isnan(U) == np.isnan(history.U[at])).all(axis=1)
            for told in np.flatnonzero(near).tolist():
                if placed[at] or self._is_like(designs[told], self.runs[at].inputs):
                    pairs.append((moves[told], told, at))
        places: list[int | None] = [None] * len(designs)
        taken = set()
        for _, told, at in sorted(pairs):
            if places[told] is None and at not in taken:
                places[told] = at
                taken.add(at)
        return places

    def _numbers(self, designs: Sequence[Inputs]) -> Array:
        """(n, d): the free inputs in their own units. A choice that the space lacks is 0."""
        columns = [i.numbers([d[i.name] for d in designs]) for i in self.campaign.domain.free]
        return np.asarray(np.nan_to_num(np.column_stack(columns)))

    def _is_like(self, one: Inputs, other: Inputs) -> bool:
        """Whether two designs have the same choices and fixed values, in the space or not."""
        names = [i.name for i in self.campaign.domain.inputs if i.kind in ("choice", "fixed")]
        return all(str(one[name]) == str(other[name]) for name in names)


def _rounding(X: Array) -> Array:
    """How far each value may be from one that was rounded to it: half of its last digit."""
    powers = [Decimal(repr(x)).normalize().as_tuple().exponent for x in X.ravel().tolist()]
    return np.asarray(10.0 ** np.array(powers, dtype=float).reshape(X.shape) / 2)
