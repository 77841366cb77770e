"""Where a study's runs fail, and why."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from fewdim._data.columns.runs import ERROR
from fewdim._design.table.rows import Run
from fewdim._design.table.run_table import RunTable
from fewdim._math.arrays import Array
from fewdim._report.words import figure
from fewdim._space.inputs import Input
from fewdim._text.wording import listed

# A region is named if chance alone would give so clear a one, in any input, less often than this.
SIGNIFICANT = 0.05
# The reasons that are listed, and the characters of each that are kept.
REASONS, REASON_LENGTH = 10, 200
# The folders of an absolute path. A page is handed on, and they may name its author or a customer.
_FOLDERS = re.compile(
    r"""(?<![\w.:/\\)\]])
    (([A-Za-z]:)?/([^/\s'"]+/)+ | ([A-Za-z]:|\\)\\+([^\\/:'"]+\\+)+)""",
    re.VERBOSE,
)


class Region(NamedTuple):
    """The runs on one side of an input's value, or with one of its choices."""

    chance: float  #: of so many failures there, if they fell at random, times the regions tried
    item: Input
    text: str
    inside: Array


def reason_of(run: Run) -> str:
    text = run.others.get(ERROR)
    if run.status != "failed" or not isinstance(text, str):
        return ""
    text = _FOLDERS.sub("…/", " ".join(text.split()))
    return text[:REASON_LENGTH] + "…" * (len(text) > REASON_LENGTH)


def reasons(table: RunTable) -> list[tuple[str, int, str]]:
    """The commonest, each with its count and its runs. Those that differ in numbers are one."""
    alike = defaultdict(list)
    for at in np.flatnonzero(table.history.failed).tolist():
        alike[re.sub(r"-?\d[\d.e+-]*", "0", reason_of(table.runs[at]))].append(at)
    groups = sorted(alike.values(), key=len, reverse=True)
    texts = [reason_of(table.runs[ats[0]]) or "No reason was recorded." for ats in groups[:REASONS]]
    if groups[REASONS:]:
        texts.append("Other reasons")
        groups[REASONS:] = [sorted(at for ats in groups[REASONS:] for at in ats)]
    pairs = zip(texts, groups, strict=True)
    return [(text, len(ats), listed([at + 1 for at in ats])) for text, ats in pairs]


def ended(table: RunTable) -> tuple[dict[str, Array], Array]:
    """The free inputs of the finished runs that have a place, as numbers, and which runs failed."""
    used = table.history.placed & ~table.history.pending
    runs = [table.runs[at] for at in np.flatnonzero(used)]
    free = table.campaign.domain.free
    columns = {i.name: i.numbers([run.inputs[i.name] for run in runs]) for i in free}
    return columns, table.history.failed[used]


def regions(table: RunTable) -> list[Region]:
    """Each input's region that is richest in failures, the clearest first, by Fisher's test.

    There are none unless some runs failed and some did not.
    """
    columns, failed = ended(table)
    if failed.all() or not failed.any():
        return []
    found = []
    for item in table.campaign.domain.free:
        x = columns[item.name]
        cuts = np.unique(x[failed])
        if item.kind == "choice":
            masks, texts = x == cuts[:, None], [str(item.values[int(code)]) for code in cuts]
        else:
            masks = np.vstack([x >= cuts[:, None], x <= cuts[:, None]])
            texts = [f"{figure(c, np.ptp(x))} or {side}" for side in ("more", "less") for c in cuts]
        hits, sizes = (masks & failed).sum(axis=1), masks.sum(axis=1)
        chances = hypergeom.sf(hits - 1, len(x), failed.sum(), sizes) * len(masks) * len(columns)
        at = int(chances.argmin())
        found.append(Region(chances[at], item, f"{item.name} is {texts[at]}", masks[at]))
    return sorted(found, key=lambda region: region.chance)


def where(table: RunTable, found: list[Region]) -> str:
    if not found:
        return ""
    if (region := found[0]).chance >= SIGNIFICANT:
        return "No single input clearly tells the failed runs from the others."
    failed = ended(table)[1]
    there, elsewhere = failed[region.inside], failed[~region.inside]
    return (
        f"Runs fail most where {region.text}: {there.sum():,} of the {len(there):,} there, "
        f"against {elsewhere.sum():,} of the {len(elsewhere):,} elsewhere."
    )
