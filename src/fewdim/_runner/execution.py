"""One run of a command: preparing each attempt, watching it, and reading how it ended."""

import math
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from fewdim._design.table.rows import Outcome
from fewdim._runner import folders, supervisor
from fewdim._runner.command import check_batch_file
from fewdim._runner.folders import STREAMS, Layout, Parcel
from fewdim._runner.results import ResultReader
from fewdim._runner.supervisor import ENDING, LEADER, ORDER

GO_ON = "The same command goes on from here."

# Seconds before the first retry. Each further one waits twice as long, up to the longest.
FIRST_RETRY, LONGEST_RETRY = 1.0, 60.0
# Characters of the error output's last line that go in the table. The log has the rest.
SHOWN_ERROR = 300
# Bytes at the end of each stream that are kept for the log.
LOGGED_BYTES = 2**16
# Bytes at the end of standard output in which results are sought.
READ_BYTES = 2**28


@dataclass(frozen=True)
class Setup:
    """What all runs of a command share."""

    origin: Path  #: where the study started
    layout: Layout
    reader: ResultReader
    outputs: list[str]
    timeout: float | None
    retries: int
    is_parallel: bool
    keeps_all: bool  #: whether a run that succeeded keeps its folder

    @property
    def has_folders(self) -> bool:
        return bool(self.is_parallel or self.layout.names or self.layout.results)


@dataclass(frozen=True)
class Job:
    """All that a machine needs to do one run."""

    setup: Setup
    words: list[str]
    inputs: Mapping[str, Any]
    state: Path  #: the folder that `supervisor` describes
    folder: Path | None  #: None if the run takes place at the origin
    parcel: Parcel | None = None


@dataclass(frozen=True)
class Ending:
    """How a run's last attempt ended."""

    words: list[str]  #: the command, as the user gave it to the study that started the run
    outcome: Outcome
    out: str = ""
    err: str = ""
    unstarted: str = ""  #: why the command could not start, which is no fault of the design
    parcel: Parcel | None = None  #: the run's folder, if that was on another disk


class Execution:
    """Starts a job, or takes it over from whoever started it before.

    A `tether`ed run ends if this process dies or stops calling `poll`. Any other outlives it.
    """

    def __init__(self, job: Job, env: Mapping[str, str] | None = None, tether: bool = False):
        self.job, self._state, self._env, self._tether = job, str(job.state), env, tether
        if any((job.state / name).exists() for name in (ORDER, ENDING)):
            self._supervise(is_first=False)
        else:
            self._attempt(0)

    def poll(self) -> Ending | None:
        """The run's ending, or None while it is going on."""
        if self._process.poll() is None:
            if self._process.stdin:
                with suppress(OSError):  # it has just ended
                    self._process.stdin.write(b".")
            return None
        self.let_go()
        if (record := supervisor.read(self._state, ENDING)) is None:
            if self._is_first or not (self.job.state / ORDER).exists():
                halt(self.job.state)
                raise ValueError(f"A run was ended from outside, or the disk is full. {GO_ON}")
            self._attempt(supervisor.read(self._state, ORDER)["attempt"])
            return None
        ending, setup = self._read(record), self.job.setup
        if ending.outcome.fault and record["given"] != self._given:  # this command may do better
            self._attempt(0)
        elif ending.outcome.fault and "status" in record and record["attempt"] < setup.retries:
            self._attempt(record["attempt"] + 1)
        else:
            return ending
        return None

    def let_go(self) -> None:
        """Stop watching. A run that is still going on ends only if it is tethered."""
        if self._process.stdin:
            self._process.stdin.close()

    def stop(self) -> None:
        halt(self.job.state)
        self.let_go()
        self._process.wait()

    @property
    def _given(self) -> list[Any]:
        return [self.job.words, self.job.setup.layout.results]

    def _attempt(self, number: int) -> None:
        """Each attempt has a fresh folder, so that nothing in it is an earlier one's result."""
        job, setup, words = self.job, self.job.setup, self.job.words
        halt(job.state)
        for name in (ORDER, LEADER, ENDING):
            (job.state / name).unlink(missing_ok=True)
        record = {"given": self._given, "attempt": number}
        if job.folder is not None:
            folders.remove(job.folder)
            try:
                setup.layout.fill(job.folder, job.inputs, job.parcel)
            except ValueError as error:  # such as a division by zero at this design
                supervisor.write(self._state, ENDING, record | {"unfilled": str(error)})
                self._supervise(is_first=False)
                return
            words = setup.layout.relocated(words, setup.origin, job.folder)
        check_batch_file(words)
        cwd, results = job.folder or setup.origin, setup.layout.results
        order = record | {
            "pause": number and min(FIRST_RETRY * 2 ** min(number - 1, 32), LONGEST_RETRY),
            "words": words,
            "cwd": str(cwd),
            "streams": [str((job.folder or job.state) / name) for name in STREAMS],
            "results": results and str(cwd / results),
            "shared": setup.layout.shared(job.words, setup.origin) if setup.is_parallel else [],
            "timeout": setup.timeout,
        }
        supervisor.write(self._state, ORDER, order)
        self._supervise(is_first=True)

    def _supervise(self, is_first: bool) -> None:
        self._is_first = is_first
        script = [sys.executable, "-P", "-S", supervisor.__file__]
        packages = str(Path(psutil.__file__).parents[1])
        self._process = subprocess.Popen(
            [*script, self._state, packages, *["tether"] * self._tether],
            bufsize=0,
            stdin=subprocess.PIPE if self._tether else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._env,
            **supervisor.DETACHED,
        )

    def _read(self, record: dict[str, Any]) -> Ending:
        """Only a command that ended by itself, with status 0, has results."""
        setup, (words, results), status = self.job.setup, record["given"], record.get("status")
        nothing = dict.fromkeys(setup.outputs, math.nan)
        if why := record.get("unstarted") or record.get("unfilled"):
            return Ending(words, Outcome(nothing, why), unstarted=record.get("unstarted", ""))
        out, err = (_tail(p, LOGGED_BYTES).decode(errors="replace") for p in record["streams"])
        said = _last_line(err)
        if status is None:
            outcome = Outcome(nothing, f"It timed out after {record['timeout']:g} s.")
        elif status < 0:
            name = signal.strsignal(-status)
            outcome = Outcome(nothing, f"It was ended by signal {-status} ({name}).")
        elif status > 0:
            outcome = Outcome(nothing, f"It ended with status {status}.")
            said = said or _last_line(out)
        elif record["rewritten"]:
            outcome = Outcome(
                nothing,
                f"{record['rewritten'][0]} was rewritten while parallel runs shared it. If each "
                "run needs its own, delete it or --copy it. If not, give its full path.",
            )
        elif results is None:
            outcome = setup.reader.parse(_tail(record["streams"][0], READ_BYTES))
        elif os.path.isfile(record["results"]):
            outcome = setup.reader.parse(Path(record["results"]).read_bytes())
        else:
            outcome = Outcome(nothing, f"It did not write {results}.")
        if outcome.fault:
            tries = f" It was tried {record['attempt'] + 1} times." * (record["attempt"] > 0)
            outcome = replace(outcome, fault=f"{outcome.fault}{tries} {said[:SHOWN_ERROR]}".strip())
        return Ending(words, outcome, out, err)


def halt(state: Path) -> None:
    """End a run if it is going on, whoever started it, and wait until it has ended."""
    (state / ORDER).unlink(missing_ok=True)
    with suppress(FileNotFoundError), supervisor.locked(str(state)):
        supervisor.end_orphan(str(state))


def _tail(path: str, size: int) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:  # a solver may tidy its folder
        file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
        return file.read()
    return b""


def _last_line(text: str) -> str:
    return re.split(r"[\r\n]", text.strip())[-1].strip().removeprefix("\ufeff")
