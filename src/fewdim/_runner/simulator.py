"""A command as a study's simulator, with what it keeps beside the table: folders, state and log."""

import hashlib
import json
import os
import shlex
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from fewdim._data.columns.runs import FOLDER, OWN_COLUMNS
from fewdim._data.writing import beside
from fewdim._design.driver import Key
from fewdim._design.table.rows import Outcome
from fewdim._design.table.run_table import Inputs
from fewdim._runner import folders, supervisor
from fewdim._runner.command import Command
from fewdim._runner.execution import Ending, Job, Setup, halt
from fewdim._runner.launchers import Launcher
from fewdim._text.wording import quoted

# Seconds between two looks at the runs: at first, and once they have proved slow.
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.25

# Further files of a run's state: the name of its folder, and a mark that the table names it too.
RESERVED, KEPT = "folder", "kept"


@dataclass
class CommandSimulator:
    """`command` prepares a run's words, and `launcher` has it done.

    A run's state is kept until its outcome is in the table, even if the study is killed. It is
    found by the run's inputs alone, as the same simulator can be called in many ways.
    """

    command: Command
    setup: Setup
    launcher: Launcher
    table: Path
    explain: Callable[[Ending, Path], None]  #: is given the first failure, and where it ran
    going: dict[Key, Job] = field(default_factory=dict)
    n_foreign: int = 0  #: how many collected runs were started with other words
    _has_failed: bool = False
    _kept: set[Path] = field(default_factory=set)

    @property
    def log(self) -> Path:
        """Where the ends of the streams of failed runs are kept."""
        return self.table.with_name(f"{self.table.name}.log")

    @property
    def _home(self) -> Path:
        """Where the runs' folders are."""
        table = Path(os.path.realpath(self.table))
        return table.with_name(f"{table.name}.runs")

    @property
    def _states(self) -> Path:
        return beside(self.table, "running")

    def resume(self, keys: Collection[Key]) -> None:
        self._kept = set(map(self._state, keys))
        self._tidy()

    def start(self, key: Key, inputs: Inputs, at: int) -> None:
        self._kept.add(state := self._state(key))
        state.mkdir(parents=True, exist_ok=True)
        name = supervisor.read(str(state), RESERVED)
        if name is None and self.setup.has_folders:
            supervisor.write(str(state), RESERVED, name := self._unused_name(at))
        if folder := self._home / name if name else None:
            folder.mkdir(parents=True, exist_ok=True)
        words = self.setup.layout.renamed(self.command.prepare(inputs), self.setup.origin)
        self.going[key] = job = Job(self.setup, words, inputs, state, folder)
        self.launcher.launch(job)

    def collect(self) -> Iterator[tuple[Key, Outcome]]:
        """A command that cannot start is no design's fault: an error, once the others are in."""
        unstarted = ""
        while self.going:
            for key, ending in self._endings().items():
                job = self.going[key]
                if ending.unstarted:
                    unstarted = f"Cannot start {quoted(job.words[0])}: {ending.unstarted}."
                else:
                    yield key, self._outcome(job, ending)
                    if ending.outcome.fault and not self._has_failed:
                        self._has_failed = True
                        self.explain(ending, job.folder or self.setup.origin)
                del self.going[key]
                self._kept.remove(job.state)
                self._tidy()
            if not unstarted:
                return
        raise ValueError(unstarted)

    def stop(self) -> None:
        """This includes the runs of a killed study that had not yet been taken over."""
        states = list(filter(Path.is_dir, self._states.glob("*")))
        for state in states:  # so that all end at once
            (state / supervisor.ORDER).unlink(missing_ok=True)
        self.launcher.stop()
        for state in states:
            halt(state)
            if not any((state / name).exists() for name in (supervisor.ENDING, KEPT)):
                self._forget(state)
        self.going.clear()
        self._remove_empty()

    def _state(self, key: Key) -> Path:
        return self._states / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]

    def _unused_name(self, at: int) -> str:
        """The run's number in the table. A folder that is there already is never used again."""
        names = (f"{at + 1:04d}" + f"-{n}" * (n > 1) for n in count(1))
        return next(name for name in names if not os.path.lexists(self._home / name))

    def _endings(self) -> dict[Key, Ending]:
        """Wait until at least one run has ended."""
        pause, jobs = FIRST_PAUSE, self.going.items()
        while not (found := {key: e for key, job in jobs if (e := self.launcher.ending(job))}):
            time.sleep(pause)
            pause = min(1.2 * pause, LONGEST_PAUSE)
        return found

    def _outcome(self, job: Job, ending: Ending) -> Outcome:
        outcome = ending.outcome
        values = {name: x for name, x in outcome.values.items() if name not in OWN_COLUMNS}
        self.n_foreign += ending.words != job.words
        if job.folder is not None and (self.setup.keeps_all or outcome.fault):
            (job.state / KEPT).touch()
            values[FOLDER] = job.folder.relative_to(self._home.parent).as_posix()
        if outcome.fault:
            self._log(job, ending)
        return replace(outcome, values=values)

    def _log(self, job: Job, ending: Ending) -> None:
        parts = [f"== {datetime.now():%Y-%m-%d %H:%M:%S}  {shlex.join(ending.words)}"]
        parts += [f"In {job.folder or self.setup.origin}", ending.outcome.fault]
        for title, text in ("output", ending.out), ("error", ending.err):
            parts += [f"-- standard {title}", text.rstrip()] if text.strip() else []
        with self.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write("\n".join(parts) + "\n\n")

    def _tidy(self) -> None:
        """Forget every run that is not pending."""
        self.launcher.keep(self._kept)
        for state in set(self._states.glob("*")) - self._kept:
            if state.is_dir():
                self._forget(state)
            else:
                state.unlink()
        self._remove_empty()

    def _forget(self, state: Path) -> None:
        """End a run, and remove its state. Its folder stays only if the table names it."""
        halt(state)
        if (name := supervisor.read(str(state), RESERVED)) and not (state / KEPT).exists():
            folders.remove(self._home / name)
        (state / RESERVED).unlink(missing_ok=True)  # before KEPT, in case this is cut short
        folders.remove(state)

    def _remove_empty(self) -> None:
        for folder in () if self.going else (self._states, self._home):
            with suppress(OSError):  # it is not empty, or not there
                folder.rmdir()
