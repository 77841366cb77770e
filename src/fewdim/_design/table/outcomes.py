"""What a run gave: a number for each output, or a failure."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fewdim._text.cells import FAILED, parse_cell
from fewdim._text.wording import named, quoted

# What people write in place of a result. Any other word may be a mistyped number, and is refused.
_FAILURE = re.compile(r"fail|error|crash|diverg|abort|time[d -]*out|invalid", re.IGNORECASE)


def output_number(name: str, cell: Any, decimal: str | None = None) -> float:
    """An output's finite value, or NaN if the cell says that the run failed."""
    if isinstance(cell, str):
        cell = math.nan if _FAILURE.search(cell) else parse_cell(cell, decimal)
    try:
        number = math.nan if cell is None or cell is pd.NA else float(np.asarray(cell).item())
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"{quoted(name)} must be a number or '{FAILED}', but is {quoted(str(cell))}."
        ) from None
    return number if math.isfinite(number) else math.nan


def judged(given: Mapping[str, Any], outputs: Sequence[str]) -> tuple[dict[str, float], str]:
    """The `outputs` among what a simulator gave, NaN where it has none, and why the run failed."""
    numbers, faults = dict.fromkeys(outputs, math.nan), []
    if missing := [name for name in outputs if name not in given]:
        faults.append(f"It gave no {named(missing)}, but {named(map(str, given)) or 'nothing'}.")
    for name in filter(given.__contains__, outputs):
        try:
            numbers[name] = output_number(name, given[name])
        except ValueError as error:
            faults.append(str(error))
        if math.isnan(numbers[name]):
            faults.append(f"It gave {quoted(str(given[name]))} for {quoted(name)}.")
    return numbers, faults[0] if faults else ""
