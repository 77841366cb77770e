"""The space file: a row for each input, with its range, distribution or choices."""

import math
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
from fewdim._space.inputs import input_from
from fewdim._text.cells import Cell, label
from fewdim._text.names import Names
from fewdim._text.wording import listed, quoted, where

COLUMNS = ("input", "lower", "upper", "kind", "mean", "sd", "choices")
KINDS = ("uniform", "log", "integer", "choice", "normal", "lognormal")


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


def read_inputs(path: Path) -> dict[str, Any]:
    """The file's inputs, as `Space` takes them."""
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
    untotalled = pd.concat(without_totals([cells], table.unit, [])).index
    inputs: dict[str, Any] = {}
    for line, row in cells.iterrows():
        given = {key: row[at] for key, at in positions.items() if not pd.isna(row[at])}
        try:
            if "input" not in given:
                raise ValueError("It names no input.")
            if (name := label(given["input"])) in inputs:
                raise ValueError(f"{quoted(name)} has a row already.")
            if "kind" not in given and line not in untotalled:
                raise ValueError("It sums up the other rows. Delete it, or give it a kind.")
            inputs[name] = _entry(quoted(name), given)
            input_from(name, inputs[name])
        except ValueError as error:
            raise ValueError(f"{table.source}, {where([line], table.unit)}: {error}") from None
    return inputs


def _entry(name: str, row: Mapping[str, Cell]) -> Any:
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

    if kind == "choice":
        texts = label(row.get("choices", "")).split("|")
        if len(texts) == 1 and {",", ";"} & set(texts[0]):
            raise ValueError(f"The choices of {name} must be separated by |, as in a|b|c.")
        return [text.strip() for text in texts if text.strip()]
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
    if kind == "integer":
        if low % 1 or high % 1:
            raise ValueError(f"{name} is an integer, so its bounds must be whole numbers.")
        return range(int(low), int(high) + 1)
    if kind == "log" and low <= 0:
        raise ValueError(f"{name} has a logarithmic range, so its bounds must be positive.")
    return stats.loguniform(low, high) if kind == "log" else (low, high)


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
