"""The loop of every study: choose runs, start them, and enter each result as it comes."""

import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from fewdim._design.campaign import HOPELESS
from fewdim._design.table.rows import Outcome, judged
from fewdim._design.table.run_table import Inputs, RunTable

# A run's inputs to six digits, and which of the table's copies of them it is. It stays the same
# if a spreadsheet rounds or sorts the rows.
Key = tuple[str, int]


class Simulator(Protocol):
    """What does a study's runs: a function here, or a command in `fewdim._runner`."""

    def resume(self, keys: Collection[Key]) -> None:
        """Drop what an earlier study left behind, except for these pending runs."""

    def start(self, key: Key, inputs: Inputs, at: int) -> None:
        """Start the run that has this position in the table."""

    def collect(self) -> Iterator[tuple[Key, Outcome]]:
        """Wait for one or more runs. An outcome is in the table once the next is asked for."""

    def stop(self) -> None:
        """End the runs that are going on, as if they had never been started."""


@dataclass
class Driver:
    """A run is in the table before it starts, and every change is made to the table as it is then.

    `report` is given the position and the outcome of each run that has been entered. New runs
    have the inputs in `fixed` at those values.
    """

    table: RunTable
    simulator: Simulator
    budget: int
    parallel: int
    report: Callable[[int, Outcome], None] = lambda at, outcome: None
    fixed: Inputs | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    _going: dict[Key, Inputs] = field(default_factory=dict)

    def run(self) -> None:
        """Go on until the budget is spent, the space has no design left, or nothing succeeds."""
        try:
            self.simulator.resume(self._pending().values())
            self._start()
            while self._going:
                for key, outcome in self.simulator.collect():
                    self._enter(key, outcome)
                if not self._is_hopeless:
                    self._start()
        except KeyboardInterrupt:
            self.simulator.stop()
            raise

    @property
    def fault(self) -> str:
        """If the study came to nothing as its first runs all failed, why the last of them did."""
        in_vain = self._is_hopeless or (self.outcomes and not self.table.history.done.any())
        return self.outcomes[-1].fault if in_vain else ""

    @property
    def is_exhausted(self) -> bool:
        """Whether it ended early, as every design of the space has been run."""
        return self.table.n_finished < self.budget and not self._is_hopeless

    @property
    def _is_hopeless(self) -> bool:
        """Whether the first runs have all failed. Those of an earlier simulator say nothing."""
        many = len(self.outcomes) >= HOPELESS or any(o.is_misnamed for o in self.outcomes)
        return many and all(outcome.fault for outcome in self.outcomes)

    def _pending(self) -> dict[int, Key]:
        """The key of each pending run, by its position."""
        copies: Counter[str] = Counter()
        keys = {}
        for at, run in enumerate(self.table.runs):
            values = [f"{v:.6g}" if isinstance(v, float) else str(v) for v in run.inputs.values()]
            copies[design := json.dumps(values)] += 1
            if run.status == "pending":
                keys[at] = design, copies[design]
        return keys

    def _places(self) -> dict[Key, int | None]:
        """The position of each run that is going on, or None if the user has changed its row."""
        return dict(zip(self._going, self.table.match(list(self._going.values())), strict=True))

    def _waiting(self) -> list[tuple[int, Key]]:
        taken, pending = set(self._places().values()), self._pending().items()
        return [(at, key) for at, key in pending if at not in taken and key not in self._going]

    def _start(self) -> None:
        """Fill the free places with pending runs, and then with new ones."""
        room = min(self.parallel, self.budget - self.table.n_finished) - len(self._going)
        if room > len(waiting := self._waiting()):
            self.table.ask(room - len(waiting), self.fixed)
        for at, key in self._waiting()[: max(room, 0)]:
            self._going[key] = inputs = self.table.runs[at].inputs
            self.simulator.start(key, inputs, at)

    def _enter(self, key: Key, outcome: Outcome) -> None:
        self.table.load()
        at = self.table.record(self._going[key], outcome, self._places()[key])
        del self._going[key]
        self.outcomes.append(outcome)
        self.report(at, outcome)


@dataclass
class FunctionSimulator:
    """A Python function. The runs that were started together are all done before the next."""

    function: Callable[[dict[str, Any]], Any]
    outputs: list[str]
    n_jobs: int | None
    _batch: dict[Key, Inputs] = field(default_factory=dict)

    def resume(self, keys: Collection[Key]) -> None:
        """No run outlives its study."""

    def start(self, key: Key, inputs: Inputs, at: int) -> None:
        self._batch[key] = inputs

    def collect(self) -> Iterator[tuple[Key, Outcome]]:
        """Each outcome comes as its run ends, so that Ctrl-C loses no finished run."""
        batch, self._batch = self._batch, {}
        calls = [(self.function, self.outputs, *run) for run in batch.items()]
        if effective_n_jobs(self.n_jobs) == 1:
            yield from (_call(*call) for call in calls)
            return
        form = (
            "generator_unordered" if get_active_backend()[0].supports_return_generator else "list"
        )
        yield from Parallel(self.n_jobs, return_as=form)(delayed(_call)(*call) for call in calls)

    def stop(self) -> None:
        self._batch.clear()


def _call(
    function: Callable[[dict[str, Any]], Any], outputs: list[str], key: Key, inputs: Inputs
) -> tuple[Key, Outcome]:
    try:
        given = function(dict(inputs))
    except Exception as error:
        return key, Outcome(dict.fromkeys(outputs, math.nan), f"{type(error).__name__}: {error}")
    is_named = isinstance(given, Mapping | pd.Series)
    return key, judged(dict(given) if is_named else {outputs[0]: given}, outputs)
