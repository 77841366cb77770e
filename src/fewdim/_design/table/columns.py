"""Where a study's inputs and outputs stand in a user's table."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fewdim._data.tables.grid import Score
from fewdim._text.cells import CACHED_CELLS, folded, tidy, unguarded
from fewdim._text.wording import quoted

# What a header may have around a name: the comment sign that numpy writes, and a unit.
_AROUND = re.compile(r"^[#%] *| *(\(.*\)|\[.*\])$")


def header_score(names: Iterable[str]) -> Score:
    """The number of `names` that a row has. A study knows its names, so need not guess."""
    wanted = set(map(_bare, names))
    return lambda cells: len(wanted.intersection(map(_bare, cells)))


def find_columns(header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The column of each name that has one. Exact names come first, so 't' and 'T' may differ."""
    found: dict[str, int] = {}
    for key in (_exact, folded, _bare):
        keys = [None if at in found.values() else key(cell) for at, cell in enumerate(header)]
        for name in (name for name in names if name not in found):
            if keys.count(key(name)) > 1:
                raise ValueError(f"Two columns could be {quoted(name)}. Give each its own name.")
            if key(name) in keys:
                found[name] = at = keys.index(key(name))
                keys[at] = None
    return found


def _exact(name: str) -> str:
    return unguarded(tidy(name))


@lru_cache(maxsize=CACHED_CELLS)
def _bare(name: str) -> str:
    return _AROUND.sub("", folded(name)) or name
