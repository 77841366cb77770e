"""What the cells of a table of runs say, as people and spreadsheets write them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fewdim._data.tables.dialect import Row, find_decimal
from fewdim._data.tables.totals import TOTAL_TOLERANCE
from fewdim._design.campaign import Campaign
from fewdim._space.inputs import Input
from fewdim._text.cells import TWO_WAYS, Cell, is_number, label, parse_cell, unguarded
from fewdim._text.wording import quoted

_OTHER_MARK = {".": ",", ",": "."}


def decimal_mark(rows: list[list[str]], ranges: Sequence[Input], sep: str) -> str:
    """The mark of rows that begin with these inputs. If all are such as 1,234, the ranges tell."""
    with suppress(ValueError):
        return find_decimal([Row(0, 0, row) for row in rows], sep) or ("," if sep == ";" else ".")
    inside = dict.fromkeys(_OTHER_MARK, 0)
    for mark in inside:
        for item, text in (pair for row in rows for pair in zip(ranges, row, strict=False)):
            cell = parse_cell(text, mark)
            inside[mark] += isinstance(cell, float) and item.low <= cell <= item.high
    if inside["."] == inside[","]:
        raise ValueError(
            "The table of runs does not show whether its decimal mark is a comma or a point. Give "
            "one number another decimal, as in 1,2340 for 1,234."
        )
    return max(inside, key=inside.__getitem__)


def read_cell(text: str, decimal: str) -> Cell:
    """Results are typed and pasted, so a number may have the other mark if it is plain which."""
    if _is_in_doubt(text, decimal):
        return text
    cell = parse_cell(text, decimal)
    return parse_cell(text, _OTHER_MARK[decimal]) if isinstance(cell, str) else cell


def check_doubt(name: str, text: str, decimal: str) -> None:
    if _is_in_doubt(text, decimal):
        other = _OTHER_MARK[decimal]
        raise ValueError(
            f"{quoted(name)} is {text}, which could mean {text.replace(other, decimal)} or "
            f"{text.replace(other, '')}. Write it as one of those."
        )


def _is_in_doubt(text: str, decimal: str) -> bool:
    return _OTHER_MARK[decimal] in text and bool(TWO_WAYS.fullmatch(text))


def read_input(text: str, item: Input, decimal: str) -> Any:
    """An input's value, with a choice as the space gives it. Anything else stays as it is."""
    cell = read_cell(text, decimal)
    if item.kind not in ("choice", "fixed"):
        return cell
    if not text:
        return item.values[0] if item.kind == "fixed" else text
    for spelt in (unguarded(text), *[label(cell)] * is_number(cell)):
        if spelt in item.values:
            return spelt
        if np.isfinite(code := item.numbers([spelt])[0]):
            return item.values[int(code)]
    return cell if is_number(cell) else text


def sums_up(rows: list[list[float]]) -> bool:
    """Whether the last row is the total or the mean of several before it."""
    *others, last = rows
    if len(others) < 2 or not last:
        return False
    figures = np.sum(others, axis=0), np.mean(others, axis=0)
    return any(np.allclose(figure, last, TOTAL_TOLERANCE, 0) for figure in figures)


def stray_input(run: Mapping[str, Any], campaign: Campaign) -> str:
    """The first input whose value leaves a run with no place in the space."""
    domain = campaign.domain
    sound = domain.from_unit(np.full((1, domain.dimension), 0.5)).to_dict("list")
    return next(n for n in run if np.isnan(campaign.coordinates(sound | {n: [run[n]]})).any())
