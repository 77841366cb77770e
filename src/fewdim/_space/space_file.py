"""The space file: a row for each input, with its range, distribution or choices."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from fewdim._data.tables.opening import open_table
from fewdim._data.tables.options import TableOptions
from fewdim._data.tables.table import without_totals
from fewdim._math.arrays import Array
from fewdim._space.copula import Pairs, checked_pairs
from fewdim._space.grids import LogSteps, Steps
from fewdim._space.inputs import input_from
from fewdim._text.cells import Cell, label, parse_cell
from fewdim._text.names import UNNAMED, Names
from fewdim._text.wording import listed, named, quoted, where

COLUMNS = ("input", "lower", "upper", "kind", "step", "mean", "sd", "choices", "correlation")
# Columns for the user's own words.
OWN_COLUMNS = ("unit", "note")
KINDS = ("uniform", "log", "integer", "log-integer", "choice", "normal", "lognormal")
# Floats cannot tell more steps than this apart.
MOST_STEPS = 1e15


class _TruncatedLognormal(stats.rv_continuous):  # type: ignore[misc]
    """The exponential of a normal variable with mean `mu` and deviation `s`, between two ends."""

    def _argcheck(self, mu: Array, s: Array, low: Array, high: Array) -> Array:
        return np.asarray((s > 0) & (low < high))

    def _get_support(self, mu: Array, s: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return low, high

    def _pdf(self, x: Array, mu: Array, s: Array, low: Array, high: Array) -> Any:
        return stats.truncnorm.pdf(np.log(x), *_of_logarithm(mu, s, low, high)) / x

    def _cdf(self, x: Array, mu: Array, s: Array, low: Array, high: Array) -> Any:
        return stats.truncnorm.cdf(np.log(x), *_of_logarithm(mu, s, low, high))

    def _ppf(self, q: Array, mu: Array, s: Array, low: Array, high: Array) -> Any:
        return np.exp(stats.truncnorm.ppf(q, *_of_logarithm(mu, s, low, high)))


def _of_logarithm(mu: Array, s: Array, low: Array, high: Array) -> tuple[Array, ...]:
    with np.errstate(divide="ignore"):  # a lower end of 0
        return (np.log(low) - mu) / s, (np.log(high) - mu) / s, mu, s


def read_space(path: Path) -> tuple[dict[str, Any], Pairs]:
    """The file's inputs and their correlation, as `Space` takes them."""
    with open_table(path, TableOptions(units=False, ragged=True, names=COLUMNS)) as table:
        names = Names(table.names, table.source)
        positions = {key: at for key in COLUMNS if (at := names.match(key)) is not None}
        if not table.has_header and len(table.names) == 3:
            positions = {key: at for at, key in enumerate(COLUMNS[:3])}
        if "input" not in positions:
            raise ValueError(f"{table.source} must have the header input,lower,upper.")
        cells = table.without_empty(table.read())
    if table.short.count:
        raise ValueError(f"{table.source}, {table.short.where(table.unit)}: too few cells.")
    for at in sorted(set(cells.columns) - set(positions.values())):
        words = {label(cell).lower() for cell in cells[at].dropna()}
        if "kind" not in positions and words & set(KINDS[1:]) and words <= set(KINDS):
            raise ValueError(
                f"{table.source} has kinds of inputs under {quoted(table.names[at])}. Call that "
                "column 'kind'."
            )
        name, known = table.names[at], Names([*COLUMNS, *OWN_COLUMNS], "A space file")
        if known.match(name) is None and (words or not name.startswith(UNNAMED)):
            raise ValueError(
                f"{table.source}: {known.unknown([name])} Your own words can go under "
                f"{named(OWN_COLUMNS)}."
            )
    untotalled = pd.concat(without_totals([cells], table.unit, [])).index
    inputs: dict[str, Any] = {}
    pairs: dict[tuple[str, str], float] = {}
    items = []
    for line, row in cells.iterrows():
        given = {key: row[at] for key, at in positions.items() if not pd.isna(row[at])}
        try:
            if "input" not in given:
                raise ValueError("It names no input.")
            if (name := label(given["input"])) in inputs:
                raise ValueError(f"{quoted(name)} has a row already.")
            if "kind" not in given and line not in untotalled:
                raise ValueError("It sums up the other rows. Delete it, or give it a kind.")
            inputs[name] = _entry(quoted(name), given, table.decimal)
            items.append(input_from(name, inputs[name]))
            pairs |= _pairs(name, label(given.get("correlation", "")))
        except ValueError as error:
            raise ValueError(f"{table.source}, {where([line], table.unit)}: {error}") from None
    try:
        return inputs, checked_pairs(pairs, items)
    except ValueError as error:
        raise ValueError(f"{table.source}: {error}") from None


def _pairs(name: str, cell: str) -> Pairs:
    """Those in one input's cell, such as ``kp:0.7|cox:0.6``."""
    pairs = {}
    for text in filter(str.strip, cell.split("|")):
        other, _, number = (part.strip() for part in text.rpartition(":"))
        r = parse_cell(number, "," if "," in number else ".")
        if not other or not isinstance(r, float) or math.isnan(r):
            raise ValueError(
                f"The correlation of {quoted(name)} must give other inputs with their numbers, as "
                f"in a:0.7|b:-0.2, but has {quoted(text.strip())}."
            )
        if (name, other) in pairs:
            raise ValueError(f"The correlation of {quoted(name)} gives {quoted(other)} twice.")
        pairs[name, other] = r
    return pairs


def _entry(name: str, row: Mapping[str, Cell], decimal: str | None) -> Any:
    implied = "choice" if "choices" in row else "normal" if {"mean", "sd"} & set(row) else "uniform"
    kind = label(row.get("kind", implied)).lower()
    if kind not in KINDS:
        raise ValueError(f"The kind of {name} is {quoted(kind)}, but must be one of {_kinds()}.")

    def number(key: str, default: float | None = None) -> float:
        cell = row.get(key, default)
        if not isinstance(cell, float):
            found = "" if cell is None else f", but has {quoted(label(cell))}"
            raise ValueError(f"{name} needs a number under '{key}'{found}.")
        return cell

    if "step" in row and kind in ("choice", "normal", "lognormal"):
        raise ValueError(f"{name} has a step, which the kind {quoted(kind)} does not take.")
    if kind == "choice":
        return _choices(name, label(row.get("choices", "")), decimal)
    if "lower" in row and row["lower"] == row.get("upper"):
        value = row["lower"]
        return int(value) if isinstance(value, float) and value.is_integer() else value
    has_tails = kind in ("normal", "lognormal")
    low = number("lower", -math.inf if has_tails else None)
    high = number("upper", math.inf if has_tails else None)
    if low > high:
        raise ValueError(f"The lower bound of {name}, {low:g}, is above its upper bound, {high:g}.")
    if has_tails:
        return _bell(name, kind, number("mean"), number("sd"), low, high)
    is_whole, is_log = kind.endswith("integer"), kind.startswith("log")
    if is_log and low <= 0:
        raise ValueError(f"{name} has a logarithmic range, so its bounds must be positive.")
    if not is_whole and "step" not in row:
        return stats.loguniform(low, high) if is_log else (low, high)
    step = number("step", 1.0)
    if is_whole and (low % 1 or high % 1 or step % 1):
        raise ValueError(f"{name} is an integer, so its bounds and step must be whole numbers.")
    if step <= (0 if is_whole else (high - low) / MOST_STEPS):
        raise ValueError(f"The step of {name} must be positive and not minute, but is {step:g}.")
    if len(steps := Steps.between(low, high, step)) == 1:
        raise ValueError(f"The step of {name}, {step:g}, is wider than its range.")
    if is_log:
        return LogSteps(steps)
    return steps if low % 1 or step % 1 else range(int(low), int(high) + 1, int(step))


def _choices(name: str, cell: str, decimal: str | None) -> list[Any]:
    """Numbers if all are, and else words. One with a leading zero, as in 007, is a word."""
    texts = [text.strip() for text in cell.split("|") if text.strip()]
    if "|" not in cell and {",", ";"} & set(cell):
        raise ValueError(f"The choices of {name} must be separated by |, as in a|b|c.")
    numbers = [parse_cell(text, decimal or ("," if "," in cell else None)) for text in texts]
    if any(re.match(r"0\d|.*[a-df-z]", text, re.IGNORECASE) for text in texts) or not all(
        isinstance(number, float) and math.isfinite(number) for number in numbers
    ):
        return texts
    return [
        int(t) if re.fullmatch(r"[+-]?\d+", t) else x for t, x in zip(texts, numbers, strict=True)
    ]


def _bell(name: str, kind: str, mean: float, sd: float, low: float, high: float) -> Any:
    """The distribution with this mean and deviation, which is then cut at the bounds."""
    if sd < 0 or (kind == "lognormal" and mean <= 0):
        raise ValueError(f"{name} needs a positive {'sd' if sd < 0 else 'mean'}.")
    if sd == 0:
        return mean
    if kind == "normal":
        if math.isinf(low) and math.isinf(high):
            return stats.norm(mean, sd)
        return stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)
    s = math.sqrt(math.log1p((sd / mean) ** 2))
    mu = math.log(mean) - s**2 / 2
    if low <= 0 and math.isinf(high):
        return stats.lognorm(s, scale=math.exp(mu))
    return _TruncatedLognormal(name="truncated lognormal")(mu, s, max(low, 0.0), high)


def _kinds() -> str:
    return f"{', '.join(KINDS[:-2])}, {listed(KINDS[-2:])}"
