"""The loop of `fewdim run`: choose runs, start them, and enter each result as it comes."""

import hashlib
import json
import shlex
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from fewdim._design.campaign import HOPELESS, Campaign
from fewdim._design.table.run_file import RunFile
from fewdim._runner.command import Command, Outcome, outcome_of
from fewdim._runner.launchers import Ending, Launcher
from fewdim._text.wording import quoted

# Seconds between two looks at the runs: at first, and once they have proved slow.
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.25
# Characters of a failed run's standard output that go in the log.
LOGGED_OUTPUT = 2**14

# Takes the table, and the outcomes of the runs that have just ended, by their positions in it.
Report = Callable[[RunFile, dict[int, Outcome]], None]


def log_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.log")


@dataclass
class Driver:
    """A run is in the table before it starts, and its ending is kept until it is in the table too.

    Every change is made to the file as it is then, so what the user writes meanwhile is kept.
    """

    table: RunFile
    campaign: Campaign
    command: Command
    launcher: Launcher
    budget: int
    parallel: int
    timeout: float | None
    report: Report
    #: The inputs of the runs that are going on, by key.
    going: dict[str, dict[str, Any]] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    #: Why the command could not be started, which is no fault of the design's.
    unstarted: str = ""
    #: The positions of the table's pending runs, by key.
    pending: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.pending = self._keys(self.table)

    def run(self) -> RunFile:
        """Go on until the budget is spent, the space has no design left, or nothing succeeds."""
        self._follow(self.table.current())
        self.launcher.keep(self.pending)
        try:
            self._start()
            while self.going:
                self._enter(self._endings())
                if not self.is_hopeless and not self.unstarted:
                    self._start()
        except KeyboardInterrupt:
            self.launcher.stop(self.going)
            self.going.clear()
            raise
        if self.unstarted:
            raise ValueError(self.unstarted)
        return self.table.current()

    @property
    def is_hopeless(self) -> bool:
        """Whether the first runs have all failed. Those of an earlier command say nothing."""
        many = len(self.outcomes) >= HOPELESS or any(o.is_misnamed for o in self.outcomes)
        return many and all(outcome.fault for outcome in self.outcomes)

    def _follow(self, table: RunFile) -> None:
        if table is not self.table:
            self.table, self.pending = table, self._keys(table)

    def _keys(self, table: RunFile) -> dict[str, int]:
        """The pending runs by key, which stays the same if a spreadsheet rounds or sorts them."""
        copies: Counter[str] = Counter()
        runs = {}
        for at, inputs in enumerate(table.inputs):
            values = [f"{v:.6g}" if isinstance(v, float) else str(v) for v in inputs.values()]
            copies[design := json.dumps(values)] += 1
            if table.history.pending[at]:
                whole = json.dumps([self.command.words, design, copies[design]])
                runs[hashlib.sha256(whole.encode()).hexdigest()[:24]] = at
        return runs

    def _start(self) -> None:
        """Fill the free places with pending runs, and then with new ones."""
        history = self.table.history
        room = min(self.parallel, self.budget - int((~history.pending).sum())) - len(self.going)
        waiting = len(self.pending.keys() - self.going.keys())
        if room > waiting and len(U := self.campaign.propose(history, room - waiting)):
            table = self.table.current()
            table.add(self.campaign.domain.from_unit(U))
            self._follow(table.saved())
        due = [(key, at) for key, at in self.pending.items() if key not in self.going]
        for key, at in due[: max(room, 0)]:
            self.going[key] = inputs = self.table.inputs[at]
            self.launcher.start(key, self.command.for_run(inputs), self.timeout)

    def _endings(self) -> dict[str, Ending]:
        """Wait until at least one run has ended."""
        pause = FIRST_PAUSE
        while not (found := {k: e for k in self.going if (e := self.launcher.ending(k))}):
            time.sleep(pause)
            pause = min(1.2 * pause, LONGEST_PAUSE)
        return found

    def _enter(self, endings: dict[str, Ending]) -> None:
        """Put the results in the table, and only then let the launcher forget them."""
        self._follow(table := self.table.current())
        entered: dict[int, Outcome] = {}
        for key, ending in endings.items():
            words = self.command.for_run(self.going[key])
            if "unstarted" in ending:
                self.unstarted = f"Cannot start {quoted(words[0])}: {ending['unstarted']}."
                continue
            outcome = outcome_of(ending, self.campaign.goal.outputs, self.timeout)
            if outcome.fault:
                self._log(words, outcome.fault, ending)
            if (at := self.pending.get(key)) is None:  # the user has changed its row
                at = table.add(pd.DataFrame([self.going[key]], dtype=object))
            table.record(at, outcome.values, outcome.fault)
            entered[at] = outcome
        if entered:
            self._follow(table.saved())
        for key in endings:
            del self.going[key]
        self.launcher.keep({*self.going, *self.pending} - endings.keys())
        self.outcomes += entered.values()
        self.report(self.table, entered)

    def _log(self, words: list[str], fault: str, ending: Ending) -> None:
        parts = [f"== {datetime.now():%Y-%m-%d %H:%M:%S}  {shlex.join(words)}", fault]
        for title, text in (("output", ending["out"][-LOGGED_OUTPUT:]), ("error", ending["err"])):
            parts += [f"-- standard {title}", text.rstrip()] if text.strip() else []
        with log_of(self.table.path).open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write("\n".join(parts) + "\n\n")
