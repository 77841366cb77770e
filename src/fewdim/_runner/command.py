"""A simulator's command: its words for a run, and what its ending says."""

import json
import math
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from fewdim._design.table.outcomes import judged
from fewdim._space.domain import Domain
from fewdim._text.cells import folded, tidy
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted

# Characters of the error output's last line that go in the table. The log has the rest.
SHOWN_ERROR = 300


class Command:
    """Words in which ``{name}`` stands for an input, and ``{{name}}`` for ``{name}`` itself.

    Other braces, as in JSON or ``${HOME}``, are left alone.
    """

    def __init__(self, words: Sequence[str], domain: Domain) -> None:
        self.words, self._inputs = list(words), {item.name: item for item in domain.inputs}
        known = "|".join(map(re.escape, self._inputs))
        self._field = re.compile(rf"\{{(\{{(?:{known}|\w+)\}})\}}|\{{({known})\}}")
        for word in words:
            if stray := re.search(r"(?<!\$)\{([^\W\d]\w*)\}", self._field.sub("", word)):
                error = Names(list(self._inputs), "The space", noun="input").unknown([stray[1]])
                advice = f"To pass {stray[0]} as it is, double its braces."
                raise ValueError(f"{error} {advice}")
        used = {name for word in words for _, name in self._field.findall(word)}
        self.unused = [name for name in domain.names if name not in used]
        if self.unused == domain.names:
            raise ValueError(
                f"The command takes none of the inputs. Write {{{self.unused[0]}}} where that "
                "input's value goes, and so on."
            )

    def for_run(self, inputs: Mapping[str, Any]) -> list[str]:
        def filled(field: re.Match[str]) -> str:
            return field[1] or _argument(inputs[field[2]], bool(self._inputs[field[2]].step))

        return [self._field.sub(filled, word) for word in self.words]


def _argument(value: Any, is_whole: bool) -> str:
    """Every digit, and no exponent: some programs take -1e-05 for a flag."""
    if not isinstance(value, float):
        return str(value)
    return np.format_float_positional(value, trim="-" if is_whole else "0")


@dataclass(frozen=True)
class Outcome:
    """What a run gave. Each output of the study is in `values`, as NaN if it has no number."""

    values: dict[str, Any]
    fault: str = ""  #: why the run failed, in one line
    is_misnamed: bool = False  #: whether it gave an output under nearly the expected name


def outcome_of(ending: Mapping[str, Any], outputs: Sequence[str], timeout: float | None) -> Outcome:
    """Read the ending that `supervisor.execute` gave."""
    status, last = ending["status"], _last_line(ending["out"])
    given = _parsed(last)
    if status == 0 and given is not None:
        numbers, fault = judged(given, outputs)
        others = {
            name: value
            for name, value in given.items()
            if isinstance(value, str | int | float) and tidy(name)
        }
        spare = [folded(name) for name in others if name not in outputs]
        near = any(get_close_matches(folded(n), spare) for n in outputs if n not in given)
        return Outcome(others | numbers, fault, near)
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


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        given = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return given if isinstance(given, dict) else None
