"""Many columns at once: patterns such as ``t*``, ranges such as ``t001:t199``, and their kin."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fewdim._text.cells import folded
from fewdim._text.names import UNNAMED, Names
from fewdim._text.wording import named, quoted

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")

# Fewer numbered names than this are separate quantities as often as they are points of a curve.
LEAST_POINTS = 3


@dataclass(frozen=True)
class Choice:
    """The positions of the chosen columns, and those among them that were not named one by one."""

    positions: list[int]
    matched: frozenset[int]

    def without(self, others: set[int]) -> "Choice":
        """A pattern or range leaves out the columns that were given another role."""
        lost = self.matched & others
        return Choice([at for at in self.positions if at not in lost], self.matched - lost)

    @property
    def spelled(self) -> set[int]:
        return set(self.positions) - self.matched


def choose(names: Names, lists: Sequence[str]) -> Choice:
    """The columns in comma-separated lists. An item is a pattern or range only if it is no name."""
    positions, spelled = [], set()
    for item in names.split(lists):
        try:
            spelled.add(position := names.find(item))
            positions.append(position)
        except ValueError:
            _refuse_other_ranges(names, item)
            if not set(item) & set("*?:") or names.match(item) is not None:
                raise
            positions += _matching(names, item) if set(item) & set("*?") else _between(names, item)
    return Choice(list(dict.fromkeys(positions)), frozenset(positions) - spelled)


def _refuse_other_ranges(names: Names, item: str) -> None:
    """Say how a range is written, if `item` is two names with dots or a hyphen between them."""
    for sign in re.finditer(r"\.{2,}|-", item):
        ends = item[: sign.start()].strip(), item[sign.end() :].strip()
        if all(end in names.names for end in ends):
            raise ValueError(
                f"{names.source} has no column {quoted(item)}. For a range of columns, write "
                f"{quoted(':'.join(ends))}."
            )


def _matching(names: Names, pattern: str) -> list[int]:
    """``*`` stands for any text and ``?`` for one character. Case is ignored if need be."""
    for spelling in (str.strip, folded):
        plain = spelling(pattern).replace("[", "[[]")  # brackets hold units
        if found := [at for at, n in enumerate(names.names) if fnmatchcase(spelling(n), plain)]:
            return found
    advice = "Only * and ? are wildcards." if "[" in pattern else f"It has {named(names.names)}."
    raise ValueError(f"No column of {names.source} matches {quoted(pattern)}. {advice}")


def _between(names: Names, text: str) -> list[int]:
    """The columns from one to another in the table's order, with both. A name may hold colons."""
    ends = [(text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text)]
    for pair in ends:
        with suppress(ValueError):
            first, last = sorted(map(names.find, pair))
            return list(range(first, last + 1))
    if len(ends) > 1 or not all(end.strip() for end in ends[0]):
        raise ValueError(f"{quoted(text)} is no column of {names.source}, nor a range FIRST:LAST.")
    return list(map(names.find, ends[0]))  # this raises the error of the end that is wrong


def other_points(names: Sequence[str], targets: list[int], others: list[int]) -> list[int]:
    """Those of `others` whose names differ from a target's only in a number, as on one curve."""
    wanted = {_stem(names[at]) for at in targets} - {None}
    sizes = Counter(_stem(names[at]) for at in targets + others)
    curves = {stem for stem in wanted if sizes[stem] >= LEAST_POINTS}
    return [at for at in others if _stem(names[at]) in curves]


def strays(names: Sequence[str], matched: frozenset[int]) -> list[int]:
    """The few names without a number among many numbered ones, as 'temp' is among 't*'."""
    plain = sorted(at for at in matched if _stem(names[at]) is None)
    return plain if len(matched) - len(plain) >= LEAST_POINTS * len(plain) else []


def _stem(name: str) -> str | None:
    """The name without its numbers, or None if it has none."""
    stem, count = _NUMBER.subn("#", folded(name))
    return stem if count and not name.startswith(UNNAMED) else None
