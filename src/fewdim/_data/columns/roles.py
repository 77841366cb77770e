"""The role that the user gave each column, by name, pattern (``t*``) or range (``t01:t99``)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from fewdim._data.encoding.learning import AUTO
from fewdim._data.tables.dialect import bare_name
from fewdim._text.cells import folded
from fewdim._text.names import UNNAMED, Names
from fewdim._text.wording import named, quoted

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")

# Fewer numbered names than this are separate quantities as often as they are points of a curve.
LEAST_POINTS = 3

# What --log takes for no logarithm at all.
NONE = "none"


@dataclass(frozen=True)
class Matches:
    """The positions of the chosen columns, and those among them that were not named one by one."""

    positions: list[int]
    matched: frozenset[int]

    def without(self, others: set[int]) -> "Matches":
        """A pattern or range leaves out the columns that were given another role."""
        lost = self.matched & others
        return Matches([at for at in self.positions if at not in lost], self.matched - lost)

    @property
    def spelled(self) -> set[int]:
        return set(self.positions) - self.matched


def choose(names: Names, lists: Sequence[str]) -> Matches:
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
    return Matches(list(dict.fromkeys(positions)), frozenset(positions) - spelled)


def _logarithms(names: Names, lists: Sequence[str]) -> tuple[set[int], bool]:
    """The columns that --log names, and whether the fit chooses for the others, as by default.

    A column that is called auto or none comes before the word.
    """
    items = names.split(lists)
    columns = [i for i in items if folded(i) not in (AUTO, NONE) or names.match(i) is not None]
    words = {folded(item) for item in items if item not in columns}
    if NONE in words and (columns or AUTO in words):
        raise ValueError("--log none takes no logarithm at all, so give it alone.")
    return set(choose(names, columns).positions), AUTO in words or not lists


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


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that the user named, as typed. Each text in a sequence is a list."""

    targets: Sequence[str]
    inputs: Sequence[str] = ()
    drop: Sequence[str] = ()
    log: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    groups: str | None = None
    drop_missing: bool = False
    impute: bool = False
    classify: bool = False
    #: The inputs of a space, and for each whether it is a choice.
    space: Mapping[str, bool] = field(default_factory=dict)


class Roles:
    """The positions of the columns that the user named, and of those that are still `free`."""

    def __init__(self, names: Names, request: ColumnRequest) -> None:
        self.names = names.names
        self.weights = [] if request.weights is None else [names.find(request.weights)]
        self.groups = [] if request.groups is None else [names.find(request.groups)]
        self.log, self.auto_log = _logarithms(names, request.log)
        self.categorical = set(choose(names, request.categorical).positions)
        targets, chosen, dropped = (
            choose(names, lists) for lists in (request.targets, request.inputs, request.drop)
        )
        # A name beats a pattern. Among patterns, --drop comes first and --inputs last.
        special = {*self.weights, *self.groups}
        drop = dropped.without(targets.spelled | chosen.spelled).positions
        targets = targets.without({*special, *drop, *chosen.spelled, *self.categorical})
        self.targets, self._matched = targets.positions, targets.matched
        inputs = chosen.without({*special, *drop, *self.targets}).positions
        if not self.targets or (request.inputs and not inputs):
            raise ValueError(f"{'--inputs' if self.targets else '--target'} names no column.")
        others = {"inputs": inputs, "drop": drop, "weights": self.weights, "groups": self.groups}
        for flag, positions in others.items():
            if both := set(positions) & set(self.targets):
                raise ValueError(f"{self._named(both)} cannot be in both --target and --{flag}.")
        if both := set(inputs) & set(drop):
            raise ValueError(f"{self._named(both)} cannot be in both --inputs and --drop.")
        self.inputs, self.dropped = inputs, drop
        if request.space:
            self._take(request.space, names, {*special, *drop})
        taken = {*self.targets, *drop, *self.weights, *self.groups}
        self.free = [at for at in range(len(self.names)) if at not in taken]

    def _take(self, space: Mapping[str, bool], names: Names, left_out: set[int]) -> None:
        """Take a space's inputs beside any that were named, and its choices as categories."""
        bare = Names([bare_name(name) for name in self.names], names.source)
        for name, is_choice in space.items():
            at = names.match(name)
            if (at := bare.match(bare_name(name)) if at is None else at) is None:
                raise names.unknown([name])
            if at in self.targets:
                raise ValueError(f"{self._named({at})} cannot be in both --target and --space.")
            if at not in left_out and at not in self.inputs:
                self.inputs.append(at)
                self.categorical |= {at} if is_choice else set()
        if not self.inputs:
            raise ValueError("--drop leaves no input of --space.")

    @property
    def notes(self) -> list[str]:
        """What a pattern or range took that the user may not have meant."""
        if not (odd := strays(self.names, self._matched)):
            return []
        return [
            f"--target also takes {self._named(set(odd))}, beside the numbered columns. To take "
            "only those, give them as a range, FIRST:LAST."
        ]

    def unnamed_points(self, inputs: list[int]) -> tuple[list[int], list[str]]:
        """The default inputs to leave out as points of the targets' curve, and any note on them.

        They stay if the targets were named one by one, or if no other input is left.
        """
        points = other_points(self.names, self.targets, inputs)
        others_remain = len(points) < len(inputs)
        if self._matched and others_remain:
            return points, []
        if not points or not (others_remain or len(self.targets) > 1):
            return [], []
        return [], [
            f"The inputs include {self._named(set(points))}, numbered like --target. If they are "
            "outputs too, add them to --target or --drop, which take patterns such as 't*'."
        ]

    def _named(self, positions: set[int]) -> str:
        return named(self.names[at] for at in sorted(positions))

    def check(self, inputs: list[int], textual: set[int]) -> None:
        if wrong := self.categorical - set(inputs):
            raise ValueError(f"--categorical takes inputs, not {self._named(wrong)}.")
        if wrong := self.log - ({*inputs, *self.targets} - textual):
            raise ValueError(f"--log takes numeric inputs and targets, not {self._named(wrong)}.")
        counts = Counter(self.names[at] for at in inputs + self.targets)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Several columns are called {named(twice)}. Give each its own name.")
