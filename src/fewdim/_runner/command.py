"""Preparing a run: the words of a simulator's command, with the run's inputs in them."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewdim._space.domain import Domain
from fewdim._text.names import Names
from fewdim._text.wording import quoted


class Command:
    """Words in which ``{name}`` stands for an input, and ``{{name}}`` for ``{name}`` itself.

    Other braces, as in JSON or ``${HOME}``, are left alone.
    """

    def __init__(self, words: Sequence[str], domain: Domain) -> None:
        self.words, names = list(words), [item.name for item in domain.inputs]
        known = "|".join(map(re.escape, names))
        self._field = re.compile(rf"\{{(\{{(?:{known}|\w+)\}})\}}|\{{({known})\}}")
        for word in words:
            if stray := re.search(r"(?<!\$)\{([^\W\d]\w*)\}", self._field.sub("", word)):
                error = Names(names, "The space", noun="input").unknown([stray[1]])
                advice = f"To pass {stray[0]} as it is, double its braces."
                raise ValueError(f"{error} {advice}")
        used = {name for word in words for _, name in self._field.findall(word)}
        self.unused = [name for name in domain.names if name not in used]
        if self.unused == domain.names:
            raise ValueError(
                f"The command takes none of the inputs. Write {{{self.unused[0]}}} where that "
                "input's value goes, and so on."
            )

    def check_program(self) -> None:
        """Refuse a program that this machine lacks."""
        name = self.words[0]
        is_chosen = "{" in name and " " not in name  # an input names the program
        if not is_chosen and shutil.which(name) is None:
            advice = "Give the program and each of its arguments as separate words after --."
            if Path(name).is_file():
                advice = f"Put its interpreter first, or make it executable and give ./{name}."
            raise ValueError(f"There is no program {quoted(name)}. {advice}")

    def prepare(self, inputs: Mapping[str, Any]) -> list[str]:
        def filled(field: re.Match[str]) -> str:
            return field[1] or _argument(inputs[field[2]])

        return [self._field.sub(filled, word) for word in self.words]


def _argument(value: Any) -> str:
    """Every digit, and no exponent: some programs take -1e-05 for a flag."""
    return np.format_float_positional(value, trim="0") if isinstance(value, float) else str(value)
