"""A study's table: its runs, the arrays that the search reads, and which run a result answers."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.columns.runs import ERROR, STATUS
from fewdim._design.campaign import Best, Campaign
from fewdim._design.policy import History
from fewdim._design.table.rows import Outcome, Run, frame_rows, read_run
from fewdim._math.arrays import Array
from fewdim._space.inputs import spelling
from fewdim._text.names import Names
from fewdim._text.wording import quoted

Inputs = Mapping[str, Any]

# The share by which a value moves when a spreadsheet or single precision keeps six digits of it,
# and when a CSV reader changes its last digit.
SIX_DIGITS, LAST_DIGIT = 5e-6, 1e-12
# However few digits a told value has, it is no rounding of one this far away on the unit cube.
FARTHEST_ROUNDING = 0.05
# A row with its label from `ask` and short numbers may lie on any grid of five values or more.
FARTHEST_LABELLED = 0.125
# The steps to which people round, times a power of ten.
STEPS = (5, 2.5, 2, 1)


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
        self.runs, self.history = tuple(runs), _history(runs, self.campaign)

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
        frame = self._frame_of(rows, list(columns))
        frame[self.campaign.goal.outputs] = self.history.Y
        frame[STATUS] = np.array([run.status for run in self.runs], dtype=str)
        return frame

    def _frame_of(self, rows: Sequence[Inputs], columns: list[Any]) -> pd.DataFrame:
        frame = pd.DataFrame(rows, columns=columns)
        for item in self.campaign.domain.inputs:  # pandas would make NaN of the choice None
            if item.kind in ("choice", "fixed") and any(value is None for value in item.values):
                frame[item.name] = pd.Series([row[item.name] for row in rows], dtype=object)
        return frame

    def estimates(self, *goals: Best) -> dict[str, float]:
        """Each goal's mean at a run and its range, by name. Without noise it is empty."""
        return {
            f"{output}_{name}": figure
            for output, best in zip(self.campaign.goal.outputs, goals, strict=False)
            for name in ("estimate", "lower", "upper")
            if (figure := getattr(best, name)) is not None
        }

    def ask(self, count: int, fixed: Inputs | None = None) -> pd.DataFrame:
        """Add up to `count` new runs as pending. Returns their inputs, indexed by position."""
        held = self.campaign.holding(fixed or {})
        history = self.history if held is self.campaign else _history(self.runs, held)
        designs = held.domain.designs(held.propose(history, count))
        runs = [read_run(row, self.campaign) for row in frame_rows(designs, [])]
        self.load()  # the user may have saved the table during the search
        new = self._frame_of([run.inputs for run in runs], list(designs.columns))
        new.index += len(self.runs)
        if runs:
            self._set([*self.runs, *runs])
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
        places = self._answered(told, list(frame.index), is_copy=STATUS in frame)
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

    def match(self, designs: Sequence[Inputs]) -> list[int | None]:
        """The position of the pending run that each design is to six digits, or None."""
        pairs = self._near(designs, np.flatnonzero(self.history.pending), 0, FARTHEST_ROUNDING)
        return _paired(len(designs), [((move,), told, at) for move, told, at in pairs])

    def _answered(self, told: Sequence[Run], labels: list[Any], is_copy: bool) -> list[int | None]:
        """The position of the run whose place each told run takes, or None.

        That is a pending run of which it may be a rounding. A row of a copy of the table may
        also be a finished run with the very same inputs. As a design can be run several times,
        the pairs go in this order: a run that says the same, a pending one, and any other.
        """
        designs, pending = [run.inputs for run in told], self.history.pending
        X, candidates = self._numbers(designs), np.flatnonzero(pending | is_copy)
        rounding = _rounding(X) if pending.any() else 0
        pairs = self._near(designs, candidates, rounding, FARTHEST_ROUNDING)
        for row, at in enumerate(labels):
            if isinstance(at, int | np.integer) and 0 <= at < len(pending) and pending[at]:
                slack = np.where(_rounding(X[row]) > SIX_DIGITS * abs(X[row]), np.inf, 0)
                near = self._near([designs[row]], np.array([at]), slack, FARTHEST_LABELLED)
                pairs += [(move, row, int(at)) for move, _, _ in near]

        def rank(move: float, row: int, at: int) -> tuple[Any, ...]:
            old, new = self.runs[at], told[row]
            outputs = list(new.outputs.values())
            is_same = old.status == new.status and np.allclose(
                self.history.Y[at], outputs, SIX_DIGITS, 0, equal_nan=True
            )
            return not is_same, not pending[at], move > SIX_DIGITS, labels[row] != at, move

        return _paired(len(told), [(rank(*pair), pair[1], pair[2]) for pair in pairs])

    def _near(
        self, designs: Sequence[Inputs], candidates: Array, rounding: Array | float, farthest: float
    ) -> list[tuple[float, int, int]]:
        """(distance, design, run) wherever a design is one of the runs, up to its `rounding`."""
        X, U, history = (
            self._numbers(designs),
            self.campaign.coordinates(_columns(designs, self.campaign)),
            self.history,
        )
        is_continuous = np.array([not item.step for item in self.campaign.domain.free])
        own = self._numbers([self.runs[at].inputs for at in candidates])
        pairs = []
        for at, x in zip(candidates.tolist(), own, strict=True):
            slack = SIX_DIGITS * abs(x) + rounding if history.pending[at] else LAST_DIGIT * abs(x)
            moves = np.nan_to_num(abs(U - history.U[at])).max(axis=1)
            near = (abs(X - x) <= np.where(is_continuous, slack, LAST_DIGIT * abs(x))).all(axis=1)
            near &= (moves <= farthest) & (np.isnan(U) == np.isnan(history.U[at])).all(axis=1)
            for told in np.flatnonzero(near).tolist():
                if self._is_like(designs[told], self.runs[at].inputs):
                    pairs.append((float(moves[told]), told, at))
        return pairs

    def _numbers(self, designs: Sequence[Inputs]) -> Array:
        """(n, d): the free inputs in their own units. A choice that the space lacks is 0."""
        columns = [i.numbers([d[i.name] for d in designs]) for i in self.campaign.domain.free]
        return np.asarray(np.nan_to_num(np.column_stack(columns)))

    def _is_like(self, one: Inputs, other: Inputs) -> bool:
        """Whether two designs have the same choices and fixed values, in the space or not."""
        names = [i.name for i in self.campaign.domain.inputs if i.kind in ("choice", "fixed")]
        return all(_shown(one[name]) == _shown(other[name]) for name in names)


def _columns(designs: Sequence[Inputs], campaign: Campaign) -> dict[str, list[Any]]:
    return {i.name: [design[i.name] for design in designs] for i in campaign.domain.inputs}


def _history(runs: Sequence[Run], campaign: Campaign) -> History:
    Y = np.array([list(run.outputs.values()) for run in runs], dtype=float)
    return campaign.history(
        _columns([run.inputs for run in runs], campaign),
        Y.reshape(len(runs), len(campaign.goal.outputs)),
        np.array([run.status == "pending" for run in runs], dtype=bool),
    )


def _shown(value: Any) -> str:
    """A value as far as a spreadsheet shows it."""
    return (
        f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else spelling(value)
    )


def _paired(count: int, pairs: list[tuple[tuple[Any, ...], int, int]]) -> list[int | None]:
    """A run for each of `count` designs, from (rank, design, run). No run is taken twice."""
    places: list[int | None] = [None] * count
    taken = set()
    for _, told, at in sorted(pairs):
        if places[told] is None and at not in taken:
            places[told] = at
            taken.add(at)
    return places


def _rounding(X: Array) -> Array:
    """How far each value may be from one that was rounded to it: half of its coarsest step.

    So 13.5 may stand for 13.3, 13.4 for 13.31, and 0 for anything.
    """

    def step(x: float) -> float:
        exact = Decimal(f"{x:.12g}").normalize()  # without the noise of 3 * 0.1
        unit = Decimal(1).scaleb(int(exact.as_tuple().exponent))
        steps = (unit * Decimal(size) * scale for scale in (10, 1) for size in STEPS)
        return float(next(size for size in steps if exact % size == 0)) if x else math.inf

    return np.asarray(np.vectorize(step, otypes=[float])(X) / 2)
