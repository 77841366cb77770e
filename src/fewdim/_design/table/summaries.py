"""Which rows of a user's table sum up the runs, and are no runs themselves."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd

from fewdim._data.tables.table import TOTAL_TOLERANCE
from fewdim._math.arrays import Array
from fewdim._text.cells import is_number, is_word, parse_cell, spells_number

_STATISTIC = re.compile(
    r"\W*(grand )?(min(imum)?|max(imum)?|mean|average|avg|median|sum(me)?|totals?|count|range|best"
    r"|worst|lowest|highest|sd|se|sem|st(an)?d(ard)?\W*(dev(iation)?|err(or)?)?|var(iance)?"
    r"|mittel(wert)?|moyenne|media|promedio)( values?)?\W*",
    re.IGNORECASE,
)
# These are also what people note beside a run.
_VERDICT = re.compile("best|worst|lowest|highest", re.IGNORECASE)


def summary_rows(
    rows: Mapping[int, list[str]], numeric: list[int], chosen: Collection[int], decimal: str
) -> set[int]:
    """Those of the `rows` that show two of the three signs of a summary.

    The signs are the name of a statistic, a word where runs have their number, and figures that
    are a statistic of the other rows. One is not enough: an operator may be called Max, and a run
    "baseline". The columns `numeric` hold the study's numbers, and `chosen` its choices.
    """
    width = max([max(numeric) + 1, *map(len, rows.values())])
    padded = [cells + [""] * (width - len(cells)) for cells in rows.values()]
    texts = pd.DataFrame(padded, index=list(rows), columns=range(width), dtype=object)
    named, misplaced = set(), set()
    for column in texts.columns.difference(list(chosen)):
        if not any(_is_label(row[column]) for row in padded if row[column]):
            continue
        cells = texts[column][texts[column] != ""]
        words = [row for row, text in cells.items() if _is_label(text)]
        statistics = {row for row in words if _STATISTIC.fullmatch(cells[row])}
        named |= statistics
        n_numbered, is_margin = len(cells) - len(words), column < min(numeric)
        if column in numeric:
            misplaced |= statistics
        elif 2 * n_numbered > len(texts) - len(words):
            if is_margin or cells.drop(words).map(spells_number).all():
                misplaced.update(words)
        elif is_margin and len(words) == cells.nunique() < len(texts):  # it only holds labels
            misplaced.update(row for row in words if not _VERDICT.search(cells[row]))
    if not (doubtful := named ^ misplaced):
        return named
    figures = texts[numeric].map(_figure, decimal=decimal).astype(float)
    others = figures.drop(index=list(named | misplaced)).dropna(how="all")
    candidates = np.vstack([*_statistics(others)])
    matching = {row for row in doubtful if _is_among(figures.loc[row].to_numpy(), candidates)}
    return (named & misplaced) | matching


def _is_label(text: str) -> bool:
    return not any(map(str.isdecimal, text)) and is_word(parse_cell(text, None))


def _figure(text: str, decimal: str) -> float:
    return float(cell) if is_number(cell := parse_cell(text, decimal)) else np.nan


def _statistics(runs: pd.DataFrame) -> Iterator[Array]:
    """Those of the first two runs, the first three and so on: runs are added after a summary."""
    first = runs.expanding()
    plain = first.min(), first.max(), first.mean(), first.median(), first.sum()
    for table in (*plain, first.std(ddof=0), first.std(ddof=1)):
        yield table.to_numpy()[1:]


def _is_among(figures: Array, candidates: Array) -> bool:
    """Whether a row of `candidates` gives all the figures, as far as their decimals go."""
    if not np.isfinite(figures).all():
        return False
    powers = np.array([Decimal(repr(x)).as_tuple().exponent for x in figures.tolist()], float)
    slack = np.maximum(10**powers / 2, TOTAL_TOLERANCE * abs(figures))
    return bool((abs(candidates - figures) <= slack).all(axis=1).any())
