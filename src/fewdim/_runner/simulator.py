"""A command as a study's simulator, and what a run's ending says."""

import hashlib
import json
import math
import re
import shlex
import signal
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from fewdim._design.driver import Key
from fewdim._design.table.rows import Outcome, judged
from fewdim._design.table.run_table import Inputs
from fewdim._runner.command import Command
from fewdim._runner.launchers import Ending, Launcher
from fewdim._text.cells import folded, tidy
from fewdim._text.wording import named, quoted

# Seconds between two looks at the runs: at first, and once they have proved slow.
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.25
# Characters of the error output's last line that go in the table. The log has the rest.
SHOWN_ERROR = 300
# Characters of a failed run's standard output that go in the log.
LOGGED_OUTPUT = 2**14


@dataclass
class CommandSimulator:
    """`command` prepares a run, `launcher` launches it, and `parse` reads how it ended.

    The launcher keeps an ending until it is in the table, even if the study is killed.
    """

    command: Command
    launcher: Launcher
    outputs: list[str]
    timeout: float | None
    log: Path  #: where the streams of failed runs are kept
    going: dict[Key, list[str]] = field(default_factory=dict)  #: the words of each started run
    _kept: set[str] = field(default_factory=set)

    def resume(self, keys: Collection[Key]) -> None:
        self._kept = set(map(self._name, keys))
        self.launcher.keep(self._kept)

    def start(self, key: Key, inputs: Inputs) -> None:
        self.going[key] = self.command.prepare(inputs)
        self._kept.add(self._name(key))
        self.launcher.launch(self._name(key), self.going[key], self.timeout)

    def collect(self) -> Iterator[tuple[Key, Outcome]]:
        """A command that cannot start is no design's fault: an error, once the others are in."""
        unstarted = ""
        while self.going:
            for key, ending in self._endings().items():
                words = self.going[key]
                if "unstarted" in ending:
                    unstarted = f"Cannot start {quoted(words[0])}: {ending['unstarted']}."
                else:
                    outcome = parse(ending, self.outputs, self.timeout)
                    if outcome.fault:
                        self._log(words, outcome.fault, ending)
                    yield key, outcome
                del self.going[key]
                self._kept.remove(self._name(key))
                self.launcher.keep(self._kept)
            if not unstarted:
                return
        raise ValueError(unstarted)

    def stop(self) -> None:
        self.launcher.stop(set(map(self._name, self.going)))
        self.going.clear()

    def _name(self, key: Key) -> str:
        """What the launcher calls a run. Another command's run of the same inputs is another."""
        return hashlib.sha256(json.dumps([self.command.words, *key]).encode()).hexdigest()[:24]

    def _endings(self) -> dict[Key, Ending]:
        """Wait until at least one run has ended."""
        pause, names = FIRST_PAUSE, {key: self._name(key) for key in self.going}
        while not (found := {k: e for k, n in names.items() if (e := self.launcher.ending(n))}):
            time.sleep(pause)
            pause = min(1.2 * pause, LONGEST_PAUSE)
        return found

    def _log(self, words: list[str], fault: str, ending: Ending) -> None:
        parts = [f"== {datetime.now():%Y-%m-%d %H:%M:%S}  {shlex.join(words)}", fault]
        for title, text in (("output", ending["out"][-LOGGED_OUTPUT:]), ("error", ending["err"])):
            parts += [f"-- standard {title}", text.rstrip()] if text.strip() else []
        with self.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write("\n".join(parts) + "\n\n")


def parse(ending: Ending, outputs: Sequence[str], timeout: float | None) -> Outcome:
    """Read the ending that `supervisor.execute` gave."""
    status, last = ending["status"], _last_line(ending["out"])
    if status == 0 and (given := _json_object(last)) is not None:
        outcome = judged(given, outputs)
        values = {
            name: value
            for name, value in outcome.values.items()
            if isinstance(value, str | int | float) and tidy(name)
        }
        spare = [folded(name) for name in values if name not in outputs]
        near = any(get_close_matches(folded(n), spare) for n in outputs if n not in given)
        return replace(outcome, values=values, is_misnamed=near)
    said = _last_line(ending["err"])
    if status is None:
        fault = f"It timed out after {timeout:g} s."
    elif status < 0:
        fault = f"It was ended by signal {-status} ({signal.strsignal(-status)})."
    elif status > 0:
        fault, said = f"It ended with status {status}.", said or last
    elif last:
        fault = f"Its last line, {quoted(last)}, is not a JSON object with {named(outputs)}."
    else:
        fault = "It printed nothing on standard output."
    return Outcome(dict.fromkeys(outputs, math.nan), f"{fault} {said[:SHOWN_ERROR]}".strip())


def _last_line(text: str) -> str:
    return re.split(r"[\r\n]", text.strip())[-1].strip().removeprefix("\ufeff")


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        given = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return given if isinstance(given, dict) else None
