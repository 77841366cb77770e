"""A run's outputs, as solvers write them: in JSON, in a table or among the lines of a log."""

import json
import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from fewdim._data.columns.runs import FAILURE
from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions
from fewdim._design.table.rows import Outcome, judged
from fewdim._runner.template import encoding_of
from fewdim._text.cells import BLANK_WORDS, MISSING, folded, is_number, parse_cell, tidy
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted

# With more lines of "name = number" than this, a text is a log and gives only what is asked for.
LONGEST_SUMMARY = 30
# Numbers in the longest list that gets columns: the widest table on which fits are measured.
LONGEST_LIST = 5_000
# Cells in the largest table that gets a column for each. A larger one is a history of iterations.
LARGEST_TABLE = 1_000

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# All that may belong to a number, so that 1.2.3, 2*w and a cut 1.5E+ are not read as their start.
_NUMBER = re.compile(r"[-+−]?\.?\d(?:\d|\.(?!\.)|[#*^]\S+|[-+,:/'](?=\d)|[eEdD][-+]?(?![^\W\d]))*")
_EXPONENT = re.compile(r"(?<=[\d.])[eEdD][-+]?\d*(?![^\W\d])")
# 5m is five metres, or 0.005 to SPICE.
_SCALE = re.compile(r"(?:(?i:meg)|[afpnuµmkMxgG])(?![^\W\d]|/)")
# A text that ends inside an exponent. Programs that write E+0 go on to a second digit.
_CUT_EXPONENT = re.compile(r"\.\d+[eEdD](?:[-+]0?)?\Z")
_EQUALS = re.compile(r"(?<![<>=!])=(?![=>])")
# MATLAB and Octave print the value on a later line.
_WRAPPED = re.compile(r"(?<!=)= *\n\s*(?=[-+]?\.?\d\S* *$)", re.MULTILINE)
# What stands between one "name = value" and the next name on a line.
_FIELD_BREAK = re.compile(r"[,;:|>\]] +|[;|\t]| {2,}|(?:^| )[-+]?\.?\d[\w.+-]*[ ,]")
_UNIT = re.compile(r" +[(\[][^()\[\]]*[)\]]$")
_SUMMARY_NAME = re.compile(r"[^\W\d][\w.()\[\]/#@-]*( [(\[]\S*[)\]])?")

# The names under which a result says how it went, and what it says there if it failed.
_NO = r"^(\.?f(alse)?\.?|no|0(\.0*)?)$"
_BAD = (
    rf"^(?!.*\b(no|0|without)[ _](error|fail)).*({FAILURE.pattern}|(not|non|un|no)[ _-]?converge)"
)
_NOTHING = "|".join(map(re.escape, sorted(BLANK_WORDS | {"false", "no", "ok"})))
_VERDICTS = {
    **dict.fromkeys(["status", "state", "result", "outcome"], _BAD),
    **dict.fromkeys(["success", "ok", "converged"], _NO),
    **dict.fromkeys(["failed", "diverged"], r"^(\.?t(rue)?\.?|yes|1(\.0*)?)$"),
    "error": rf"^(?!({_NOTHING}|{MISSING.pattern}|no errors?)$)[^\W\d]",  # a number is a measure
}


class ResultReader:
    """Reads `outputs`, and what comes with them, from standard output or else from `file`.

    `patterns` give outputs as regular expressions with one group. A solver may echo its `inputs`
    in another case, so no such name is taken for an output.
    """

    def __init__(
        self,
        outputs: Sequence[str],
        file: str | None,
        patterns: Mapping[str, str],
        inputs: Sequence[str] = (),
    ) -> None:
        self.outputs, self.file, self.inputs = list(outputs), file, list(inputs)
        self.patterns = {name: _compiled(name, pattern) for name, pattern in patterns.items()}

    def parse(self, content: bytes) -> Outcome:
        """The outcome of a run that ended well, and wrote `content`."""
        text = content.decode(encoding_of(content), "replace").removeprefix("\ufeff")
        text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
        if not text.strip():
            empty = "It printed nothing on standard output."
            return self._failed(f"It left {self.file} empty." if self.file else empty)
        wanted = [name for name in self.outputs if name not in self.patterns]
        is_json_file = bool(self.file and re.match(r'\s*\{\s*"', text))
        given, advice = _json_object(text, is_json_file), ""
        is_json = given is not None
        if given is None:
            if is_json_file:
                return self._failed(f"{self.file} is cut short, or is not valid JSON.")
            if _CUT_EXPONENT.search(last := _last_line(text)) and text.endswith(last):
                return self._failed(f"{self.file or 'Its output'} is cut short, inside a number.")
            if wanted and last.startswith('{"'):
                return self._failed(f"Its last line, {quoted(last)}, is not a JSON object.")
            given, advice = self._from_text(content, text, wanted)
        given = {name: value for name, value in given.items() if name not in self.patterns}
        for name, pattern in self.patterns.items():
            if (found := _last_match(pattern, text)) is not None:
                given[name] = found
            elif name in self.outputs:
                advice = f"Nothing matches the pattern of {quoted(name)}."
        return self._judged(given, advice, is_json)

    def _from_text(
        self, content: bytes, text: str, wanted: list[str]
    ) -> tuple[dict[str, Any], str]:
        """What the lines and any table give, and why that is not all that is `wanted`."""
        given = self._from_lines(text, wanted)
        flat = dict(_flattened(given))
        if not (missing := [name for name in wanted if name not in given and name not in flat]):
            return given, ""
        with suppress(ValueError):  # it is no table
            given |= self._from_table(content, missing)
        if not (missing := [name for name in missing if name not in given]):
            return given, ""
        elsewhere = f"Its last line, {quoted(_last_line(text))}, is not a JSON object"
        if self.file:
            elsewhere = f"No row of a table in {self.file} has it"
        return given, f"{elsewhere}, and no line reads {quoted(missing[0] + ' = number')}."

    def _from_lines(self, text: str, wanted: list[str]) -> dict[str, Any]:
        """The last value of each name that is asked for and, unless it is a log, of the others."""
        every = [line for line in _WRAPPED.sub("= ", text).split("\n") if line.strip()]
        lines = [line for line in every if "=" in line and _EQUALS.search(line)]
        is_listing = bool(self.file) and len(lines) == len(every) <= LARGEST_TABLE
        if is_log := len(lines) > LONGEST_SUMMARY and not is_listing:
            stems = [re.sub(r"_\d+$", "", name).lower() for name in [*wanted, *_VERDICTS]]
            asked = re.compile("|".join(map(re.escape, stems)))
            lines = [line for line in lines if asked.search(line.lower())]
        said: dict[str, str] = {}
        leading = set()  # the names that begin a line, unlike the at= after a measurement
        for line in lines:
            fields = list(_assignments(line))
            said.update(fields)
            leading |= {name for name, _ in fields[:1] if line.lstrip().startswith(name)}
        given: dict[str, Any] = {}
        echoes = set(map(folded, self.inputs))
        for name, rest in said.items():
            value, word = _list(rest) or _value(rest), tidy(rest).strip("'\", ")
            is_plain = not is_log and name in leading and _SUMMARY_NAME.fullmatch(name)
            if _reports_failure(name, word):
                given[name] = word
            elif not isinstance(value, str) and folded(_UNIT.sub("", name)) not in echoes:
                is_asked = isinstance(value, list) and any(n.startswith(f"{name}_") for n in wanted)
                given |= {name: value} if is_plain or is_asked else {}
        for name in wanted:
            if (spelt := self._spelling(name, list(said))) is not None:
                given.pop(spelt, None)
                given[name] = _value(said[spelt])
        return given

    def _from_table(self, content: bytes, wanted: list[str]) -> dict[str, Any]:
        """Each column's last cell and, of several rows, all its cells as a list's are named."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "results")).write_bytes(content)
            with open_table(path, TableOptions(names=tuple(wanted))) as table:
                cells = table.read_observations()
        names, rows = table.names, cells.to_numpy(object).tolist()
        if content[-1:].isdigit() and pd.isna(rows[-1][-1]):
            return {}  # it ends with a number, but before the last column
        labels = [row[0] for row in rows if isinstance(row[0], str)]
        has_values = len(names) > 1 and any(is_number(row[1]) for row in rows)
        is_upright = has_values and len(set(labels)) == len(rows)
        if is_upright and any(self._spelling(name, labels) for name in wanted):
            names, rows = labels, [[row[1] for row in rows]]  # a name and its value on each row
        elif not self.file and "spaces" in table.form and any(isinstance(c, str) for c in rows[-1]):
            return {}  # two lines of prose can have as many words
        given = dict(zip(names, rows[-1], strict=True))
        if len(rows) > 1 and cells.size <= LARGEST_TABLE:
            columns = zip(names, map(list, zip(*rows, strict=True)), strict=True)
            given |= {n: v for n, v in _flattened(dict(columns)) if isinstance(v, float)}
        spellings = {name: self._spelling(name, list(given)) for name in wanted}
        if not any(spellings.values()) and not (self.file and table.has_header):
            return {}
        renamed = {spelt: name for name, spelt in spellings.items()}
        return {renamed.get(name, name): value for name, value in given.items()}

    def _spelling(self, name: str, names: list[str]) -> str | None:
        """`name` among `names`, or the only one that has another case or adds a unit."""
        if name in names:
            return name
        others = [
            n for n in names if _UNIT.sub("", n) not in {*self.inputs, *self.outputs} - {name}
        ]
        with suppress(ValueError):
            return None if name.isdecimal() else others[Names(others, "").find(name)]
        return None

    def _judged(self, given: dict[str, Any], advice: str, is_json: bool) -> Outcome:
        flat = dict(_flattened(given))
        flat |= {n: v for n, v in given.items() if n in self.outputs or _is_cell(v)}
        kept = {
            name: value
            for name, value in flat.items()
            if name in self.outputs
            or (name in given and _is_cell(value) and tidy(name))
            or (name not in given and isinstance(value, int | float))
        }
        outcome = judged(kept, self.outputs)
        for name, value in flat.items():
            is_own = name not in self.outputs and not re.search(r"_\d+\.", name)  # not a step's
            if is_own and _reports_failure(name.rpartition(".")[2], value):
                fault = f"It gave {quoted(str(value))} for {quoted(name)}."
                return self._failed(fault, outcome.values)
        missing = [name for name in self.outputs if name not in kept]
        spare = [folded(name) for name in kept if name not in self.outputs]
        # A log leaves out a measurement that failed, so there a like name shows no slip.
        near = is_json and any(get_close_matches(folded(name), spare) for name in missing)
        fault = f"{outcome.fault} {advice}".strip() if missing else outcome.fault
        if missing and not kept and advice:
            fault = f"It gave no {named(missing)}. {advice}"
        return replace(outcome, fault=fault, is_misnamed=near)

    def _failed(self, fault: str, others: Mapping[str, Any] | None = None) -> Outcome:
        return Outcome({**(others or {}), **dict.fromkeys(self.outputs, math.nan)}, fault)


def _compiled(name: str, pattern: str) -> re.Pattern[str]:
    start = f"The pattern of {quoted(name)}, {quoted(pattern)},"
    try:
        compiled = re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"{start} is not a regular expression: {error}.") from None
    if compiled.groups != 1:
        raise ValueError(
            f"{start} needs one group around the number, as in 'Drag: (\\S+)', but has "
            f"{compiled.groups}. Write any other group as (?:...), and a bracket as \\( or \\)."
        )
    return compiled


def _last_match(pattern: re.Pattern[str], text: str) -> Any:
    matches = [match for match in pattern.finditer(text) if match[1] is not None]
    if not matches:
        return None
    last = matches[-1]
    exponent = _EXPONENT.match(text, last.end(1))  # a group of digits stops short of 1.5D+03
    found = last[1] + (exponent[0] if exponent else "")
    return _list(found) or (_value(found) if _NUMBER.match(found.strip()) else tidy(found))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip().removeprefix("\ufeff")


def _json_object(text: str, is_json_file: bool) -> dict[str, Any] | None:
    """The object with which `text` ends, on one line or on several."""
    text = text.strip()
    if is_json_file and not text.partition("\n")[0].rstrip().endswith("}"):
        candidates = [text]  # if it is cut short, its last line may be an object within it
    else:
        candidates = [_last_line(text), text[text.rfind("\n{") + 1 :]]
    for candidate in candidates:
        with suppress(ValueError, RecursionError):
            if isinstance(given := json.loads(candidate), dict):
                return given
    return None


def _assignments(line: str) -> Iterator[tuple[str, str]]:
    """Each name before an equals sign, with the text from there to the next sign."""
    for before, after in pairwise(_EQUALS.split(line)):
        yield tidy(_FIELD_BREAK.split(before.rstrip(" \t."))[-1]), after


def _value(text: str) -> Any:
    """The number with which `text` begins, whatever unit or remark follows, or else its word."""
    text = text.strip()
    if not (number := _NUMBER.match(text)):
        return re.split(r"[\s,;]", text)[0]
    if scale := _SCALE.match(text, number.end()):
        return number[0] + scale[0]
    spelt = number[0].removesuffix(".") if number[0].count(".") > 1 else number[0]  # a full stop
    return cell if "," not in spelt and is_number(cell := parse_cell(spelt, ".")) else spelt


def _list(text: str) -> list[Any]:
    """The numbers of ``1 2 3``, ``1, 2, 3`` or ``(1 2 3)``, if `text` has several and no more."""
    cells = [parse_cell(word, None) for word in re.split(r",?\s+", text.strip(" \t\n,()[]"))]
    return cells if len(cells) > 1 and all(isinstance(cell, float) for cell in cells) else []


def _flattened(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """What lists and objects hold, under names such as ``curve_0`` and ``stress.max``."""
    for name, value in given.items():
        leaves: list[tuple[str, Any]] = []
        waiting = [(name, value)]
        while waiting and len(leaves) <= LONGEST_LIST:
            path, item = waiting.pop()
            if isinstance(item, dict):
                waiting += reversed([(f"{path}.{key}", part) for key, part in item.items()])
            elif isinstance(item, list):
                if len(item) <= LONGEST_LIST:
                    waiting += reversed([(f"{path}_{at}", part) for at, part in enumerate(item)])
            elif path != name:
                leaves.append((path, item))
        yield from leaves if len(leaves) <= LONGEST_LIST else ()


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _reports_failure(name: str, value: Any) -> bool:
    verdict = _VERDICTS.get(folded(name))
    return bool(verdict and _is_cell(value) and re.search(verdict, str(value).strip(), re.I))
