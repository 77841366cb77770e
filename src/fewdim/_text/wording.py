"""Counts and lists as they read in a message."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# Items that a message lists before it says how many more there are.
SHOWN = 5

# Characters of a user's text that a message quotes.
QUOTED_LENGTH = 60

# The folders in the note on a table's size.
_FOLDERS = re.compile(r"^(Read \S+ rows? and \S+ columns? from ).*[/\\](?=.+ \()")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= QUOTED_LENGTH else f"'{text[:QUOTED_LENGTH]}...'"


def listed(items: Sequence[object], total: int | None = None, most: int = SHOWN) -> str:
    """The first few of `items`, of which there are `total` in all."""
    words = [str(item) for item in items[:most]]
    if more := (total or len(items)) - len(words):
        words.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(names: Iterable[str]) -> str:
    return listed([quoted(name) for name in names])


def without_folders(notes: Iterable[str]) -> list[str]:
    """The notes for a page or a model file, which others see, and so name only the file."""
    return [_FOLDERS.sub(r"\1", note) for note in notes]


@dataclass
class Tally:
    """A count of rows that remembers where the first few are."""

    count: int = 0
    first: list[object] = field(default_factory=list)

    def add(self, places: Sequence[object]) -> None:
        self.count += len(places)
        self.first.extend(places[: SHOWN - len(self.first)])

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(self.count + later.count, (self.first + later.first)[:SHOWN])

    def where(self, unit: str) -> str:
        """Such as "lines 3, 8 and 9"."""
        return f"{unit}{'' if self.count == 1 else 's'} {listed(self.first, self.count)}"


def where(places: Sequence[object], unit: str) -> str:
    return Tally(len(places), list(places[:SHOWN])).where(unit)
