"""Preparing a run: the words of a simulator's command, with the run's inputs in them."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewdim._space.domain import Domain
from fewdim._text.names import Names
from fewdim._text.wording import named, quoted

# What cmd.exe acts on in the arguments of a batch file, some of it even between quotes.
_SHELL_SIGNS = re.compile(r'[%!^&|<>"\r\n]')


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
        self.names = {name for word in words for _, name in self._field.findall(word)}

    def check_inputs(self, free: Sequence[str], templated: Collection[str]) -> None:
        """Refuse an input that the search would vary in vain."""
        if unused := [name for name in free if name not in self.names and name not in templated]:
            fields = f"{{{unused[0]}}} in the command or {{{{ {unused[0]} }}}} in a template"
            raise ValueError(
                f"Neither the command nor a template takes {named(unused)}. Write {fields}, or "
                "leave the input out of the space."
            )

    def check_program(self, origin: Path, brought: Collection[str]) -> None:
        """Refuse a program that this machine lacks, unless it is `brought` to each run's folder."""
        name = self.words[0]
        is_chosen = "{" in name and " " not in name  # an input names the program
        is_path = bool(os.path.dirname(name))
        if is_chosen or (is_path and set(Path(name).parts[:1]).intersection(brought)):
            return
        if shutil.which(os.path.join(origin, name) if is_path else name) is None:
            advice = "Give the program and each of its arguments as separate words after --."
            if os.path.isfile(origin / name):
                advice = f"Put its interpreter first, or make it executable and give ./{name}."
            raise ValueError(f"There is no program {quoted(name)}. {advice}")

    def prepare(self, inputs: Mapping[str, Any]) -> list[str]:
        def filled(field: re.Match[str]) -> str:
            return field[1] or _argument(inputs[field[2]])

        return [self._field.sub(filled, word) for word in self.words]


def check_batch_file(words: Sequence[str]) -> None:
    """Windows starts a batch file through its shell, which must find nothing to act on."""
    if sys.platform == "win32" and words[0].rstrip(". ").lower().endswith((".bat", ".cmd")):
        for word in words:
            if sign := _SHELL_SIGNS.search(word):
                raise ValueError(
                    f"Windows' shell would act on the {quoted(sign[0])} in {quoted(word)}, as "
                    f"{words[0]} is a batch file. Put the value in a template instead."
                )


def _argument(value: Any) -> str:
    """Every digit, and no exponent: some programs take -1e-05 for a flag."""
    return np.format_float_positional(value, trim="0") if isinstance(value, float) else str(value)
