"""Finding a column by the name that a user or a model gives it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from fewdim._text.cells import folded, tidy
from fewdim._text.wording import listed, named, quoted

# The start of the name given to a column whose header cell is empty.
UNNAMED = "unnamed "


def numbered(names: Sequence[str]) -> dict[tuple[str, int], int]:
    """The position of each name, under a count that tells repeated ones apart."""
    seen: Counter[str] = Counter()
    positions = {}
    for at, name in enumerate(names):
        seen[name] += 1
        positions[name, seen[name]] = at
    return positions


class Names:
    """The names of a table's columns, or of whatever `noun` says."""

    def __init__(
        self, names: Sequence[str], source: str, has_header: bool = True, noun: str = "column"
    ) -> None:
        self._noun = noun
        self.names, self.source, self.has_header = list(names), source, has_header
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._folded: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._exact[tidy(name)].append(position)
            self._folded[folded(name)].append(position)

    def match(self, name: str) -> int | None:
        """The column with this name, or else the only one that differs just in case or spacing."""
        found = self._exact.get(tidy(name)) or self._folded.get(folded(name), [])
        if len(found) > 1:
            raise ValueError(
                f"{quoted(name)} could be any of the columns {listed(found)} of {self.source}, "
                "counted from 0. Give each its own name."
            )
        return found[0] if found else None

    def find(self, name: str) -> int:
        """The column with this name or, failing that, this number or this name before a unit."""
        position = self.match(name)
        if position is not None:
            return position
        if name.strip().isdecimal() and int(name) < len(self.names):
            return int(name)
        starts = (f"{folded(name)} (", f"{folded(name)} [")
        found = [at for at, other in enumerate(self.names) if folded(other).startswith(starts)]
        if len(found) != 1:
            raise self.unknown([name])
        return found[0]

    def split(self, lists: Sequence[str]) -> list[str]:
        """The items of comma-separated lists. A name may hold commas of its own."""
        items, most = [], 1 + max((name.count(",") for name in self._folded), default=0)
        for text in lists:
            parts = text.split(",")
            while parts:
                ends = range(min(len(parts), most), 1, -1)
                end = next((n for n in ends if folded(",".join(parts[:n])) in self._folded), 1)
                name, parts = ",".join(parts[:end]), parts[end:]
                if name.strip():
                    items.append(name)
        return items

    def unknown(self, names: Sequence[str]) -> ValueError:
        """The error for columns that are not there, with the nearest that are."""
        problem = f"{self.source} has no {self._noun} {named(names)}."
        if not self.has_header:
            return ValueError(
                f"{problem} It was read without a header, so its columns are numbered 0 to "
                f"{len(self.names) - 1}. If it has one, give its line with --header."
            )
        near = get_close_matches(folded(names[0]), self._folded)
        if near:
            nearest = [self.names[self._folded[key][0]] for key in near]
            return ValueError(f"{problem} The nearest: {named(nearest)}.")
        return ValueError(f"{problem} It has {named(self.names)}.")
