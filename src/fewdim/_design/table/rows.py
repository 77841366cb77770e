"""What a row of a table of runs says, whether it comes from a frame, a file or a simulator.

A cell is a value, or text as people and spreadsheets write it. The empty text is an empty cell.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fewdim._data.columns.runs import ERROR, FAILURE, INPUTS, STATUS
from fewdim._design.campaign import Campaign
from fewdim._space.inputs import Input
from fewdim._text.cells import FAILED, TWO_WAYS, is_number, label, parse_cell, unguarded
from fewdim._text.wording import named, quoted

Cells = Mapping[Any, Any]
Status = Literal["pending", "failed", "done"]

_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True, eq=False)
class Run:
    """One row of a study's table."""

    inputs: dict[str, Any]  #: as the space gives them
    outputs: dict[str, float]  #: those of the goal, with NaN where there is no number
    status: Status
    others: dict[Any, Any]  #: further columns, of which `ERROR` is one


@dataclass(frozen=True)
class Outcome:
    """What a simulator gave. Each output of the goal is in `values`, as NaN if it has no number."""

    values: dict[str, Any]
    fault: str = ""  #: why the run failed, in one line
    is_misnamed: bool = False  #: whether it gave an output under nearly the expected name


def judged(given: Mapping[str, Any], outputs: Sequence[str]) -> Outcome:
    """The outcome of a run that gave these values. It has failed unless each output is a number."""
    numbers, faults = dict.fromkeys(outputs, math.nan), []
    if missing := [name for name in outputs if name not in given]:
        faults.append(f"It gave no {named(missing)}, but {named(map(str, given)) or 'nothing'}.")
    for name in filter(given.__contains__, outputs):
        try:
            numbers[name] = _read_output(name, given[name], ".")
        except ValueError as error:
            faults.append(str(error))
        if math.isnan(numbers[name]):
            faults.append(f"It gave {quoted(str(given[name]))} for {quoted(name)}.")
    return Outcome({**given, **numbers}, faults[0] if faults else "")


def read_run(cells: Cells, campaign: Campaign, decimal: str = ".") -> Run:
    """The run in a row, or an error that names the cell at fault.

    It is pending while an output is empty, unless another is no number or the row says that it
    failed: by its status, or by a reason beside "failed" under the output of another goal.
    """
    domain, names = campaign.domain, campaign.goal.outputs
    inputs = {i.name: read_input(cells.get(i.name, ""), i, decimal) for i in domain.inputs}
    for item in domain.free:
        if not is_value_of(item, inputs[item.name]):
            _check_stray(item, cells[item.name], decimal)
    outputs = {name: _read_output(name, cells.get(name, ""), decimal) for name in names}
    lacking = [cells.get(name, "") for name in names if math.isnan(outputs[name])]
    has_reason = isinstance(cells.get(ERROR), str) and cells[ERROR]
    marks = cells.values() if has_reason else [cells.get(STATUS)]
    status: Status = "pending" if lacking else "done"
    if lacking and (not all(_says(c, "") for c in lacking) or any(_says(c, FAILED) for c in marks)):
        status = "failed"
    known = {*inputs, *outputs, STATUS, INPUTS}
    return Run(inputs, outputs, status, {k: cell for k, cell in cells.items() if k not in known})


def frame_rows(frame: pd.DataFrame, outputs: Sequence[str]) -> list[dict[Any, Any]]:
    """A frame has NaN for an empty cell too, so in a row that is called pending it is one."""
    rows = [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy(object).tolist()]
    for row in rows:
        if _says(row.get(STATUS), "pending"):
            row |= {name: "" for name in outputs if _is_null(row[name])}
    return rows


def read_input(cell: Any, item: Input, decimal: str) -> Any:
    """An input's value as the space gives it, or else the number or the word in the cell."""
    if item.kind == "fixed" and (_is_null(cell) or _says(cell, "")):
        return item.values[0]
    value = _read_cell(cell, decimal)
    if item.kind in ("choice", "fixed"):
        spellings = [None, "None"] if _is_null(cell) else [cell]
        if _says(cell, ""):
            spellings = [None]  # as pandas saves it
        elif isinstance(cell, str):
            spellings = [unguarded(cell), *[label(value)] * is_number(value)]
        for spelt in spellings:
            if isinstance(spelt, str | None) and spelt in item.values:
                return spelt
            if spelt is not None and np.isfinite(code := item.numbers([spelt])[0]):
                return item.values[int(code)]
    if not is_number(value):
        return cell
    if item.kind == "levels" and isinstance(item.values, tuple) and value in item.values:
        return item.values[item.values.index(value)]  # an int or a float, as it was listed
    return int(value) if item.step and value.is_integer() else value


def is_value_of(item: Input, value: Any) -> bool:
    """Whether `read_input` found one of the choices or, for any other input, a number."""
    if item.kind == "choice":
        return any(value is choice or _says(value, choice) for choice in item.values)
    return isinstance(value, int | float) and math.isfinite(value)


def _check_stray(item: Input, cell: Any, decimal: str) -> None:
    """A choice that the space lacks may be an earlier study's. Any other such cell is a mistake."""
    if _says(cell, ""):
        raise ValueError(f"{quoted(item.name)} is empty.")
    if item.kind != "choice":
        _check_doubt(item.name, cell, decimal)
        raise ValueError(f"{quoted(item.name)} must be a number, but is {quoted(str(cell))}.")


def _read_output(name: str, cell: Any, decimal: str) -> float:
    """An output's finite value, or NaN if the cell is empty or says that the run failed."""
    if isinstance(cell, str) and FAILURE.search(cell):
        return math.nan
    if isinstance(number := _read_cell(cell, decimal), float):
        return number
    _check_doubt(name, cell, decimal)
    raise ValueError(f"{quoted(name)} must be a number or '{FAILED}', but is {quoted(str(cell))}.")


def _read_cell(cell: Any, decimal: str) -> Any:
    """The cell's finite number, NaN if it marks a missing one, or else what it holds.

    Results are typed and pasted, so a number may have the other mark if it is plain which.
    """
    if isinstance(cell, str):
        if _is_in_doubt(cell, decimal):
            return cell
        value = parse_cell(cell, decimal)
        return parse_cell(cell, _OTHER_MARK[decimal]) if isinstance(value, str) else value
    try:
        number = math.nan if _is_null(cell) else float(np.asarray(cell).item())
    except (TypeError, ValueError, OverflowError):
        return cell
    return number if math.isfinite(number) else math.nan


def _is_in_doubt(text: str, decimal: str) -> bool:
    return _OTHER_MARK[decimal] in text and bool(TWO_WAYS.fullmatch(text))


def _check_doubt(name: str, cell: Any, decimal: str) -> None:
    if isinstance(cell, str) and _is_in_doubt(cell, decimal):
        other = _OTHER_MARK[decimal]
        raise ValueError(
            f"{quoted(name)} is {cell}, which could mean {cell.replace(other, decimal)} or "
            f"{cell.replace(other, '')}. Write it as one of those."
        )


def _says(cell: Any, text: Any) -> bool:
    return isinstance(cell, str) and cell == text


def _is_null(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))
