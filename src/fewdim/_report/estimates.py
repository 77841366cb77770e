"""An analysis in words and tables, for the terminal and for its page."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fewdim._questions.analysis import AllLimits, Analysis
from fewdim._report.words import figure, leading_inputs
from fewdim._text.wording import SHOWN, counted

# The inputs and the pairs in a table, and the least share of either that gets a row.
LISTED_INPUTS, LISTED_PAIRS, LEAST_SHARE = 20, 5, 0.0005
# An input with this total share is named in the text.
NOTABLE = 0.1
# The importance sample is aimed no further than this.
LEAST_CHANCE = 1e-7

HOW_TO_READ = (
    "Each range aims to hold the true value nine times in ten, and includes the model's error."
)


@dataclass(frozen=True)
class Estimates:
    """A table of texts: each row has a name, and then estimates, each followed by its range."""

    header: list[str]
    rows: list[list[str]]
    footer: str = ""


def amount(row: pd.Series) -> list[str]:
    """An estimate and its range, with the digits to show a tenth of that."""
    spread = 10 * np.ptp(row[np.isfinite(row)].to_numpy()) if np.isfinite(row).any() else None
    estimate, lower, upper = (figure(x, spread) if np.isfinite(x) else str(x) for x in row)
    return [estimate, f"{lower} to {upper}"]


def share(row: pd.Series) -> list[str]:
    decimals = 1 if row["upper"] - row["lower"] >= 0.002 else 2
    estimate, lower, upper = (f"{x:.{decimals}%}" for x in row)
    return [estimate, f"{lower} to {upper}"]


def chance(row: pd.Series) -> list[str]:
    """As a percentage, or as one in so many if the whole range is under one in a thousand."""

    def text(p: float, digits: int) -> str:
        if p < LEAST_CHANCE or 1 - p < LEAST_CHANCE:
            return f"{p:.0%}"
        if row["upper"] < 0.001:
            return f"1 in {float(f'{1 / p:.{digits}g}'):,.0f}"
        return f"{figure(100 * p, 1000 * (1 - p), digits)}%"

    if row["upper"] < LEAST_CHANCE:
        return [text(0, 2), f"under 1 in {1 / LEAST_CHANCE:,.0f}"]
    digits = 2 + (text(row["lower"], 2) == text(row["upper"], 2))  # so that the range shows
    estimate, lower, upper = (text(row[end], digits) for end in ("estimate", "lower", "upper"))
    return [estimate, f"{lower} to {upper}"]


def chances(found: Analysis) -> list[list[str]]:
    return [
        [f"chance {side} {x:.12g}", *chance(row)] for (side, x), row in found.chances.iterrows()
    ]


def moments(found: Analysis) -> list[list[str]]:
    return [["mean", *amount(found.spread.mean)], ["standard deviation", *amount(found.spread.std)]]


def tables(found: Analysis) -> Iterator[Estimates]:
    quantiles = [[f"{q:.0%} quantile", *amount(row)] for q, row in found.quantiles.iterrows()]
    yield Estimates(
        [found.output, "Estimate", "Range"],
        moments(found) + quantiles + chances(found),
        found.includes,
    )
    if found.shapley is not None:
        yield _shares(["Shapley effect", "Range"], found.shapley)
    if found.indices is None:
        return
    yield _shares(["Total", "Range", "Alone", "Range"], found.indices.total, found.indices.first)
    if len(pairs := _largest(found.indices.pairs, LISTED_PAIRS)):
        rows = [[" and ".join(names), *share(row)] for names, row in pairs.iterrows()]
        yield Estimates(["Strongest interactions", "Share", "Range"], rows)


def _shares(header: list[str], *frames: pd.DataFrame) -> Estimates:
    """The inputs that have the largest shares in the first frame."""
    names = _largest(frames[0], LISTED_INPUTS).index
    rest = frames[0].drop(names)["upper"]
    return Estimates(
        ["Share of variance", *header],
        [[name, *(text for frame in frames for text in share(frame.loc[name]))] for name in names],
        f"Not listed: {counted(len(rest), 'input')}, with at most {rest.max():.2%} each."
        * bool(len(rest)),
    )


def limits_table(found: AllLimits) -> Estimates:
    """The chance of meeting all the limits, and then those of breaking each."""
    rows = [[_broken(*limit), *chance(row)] for limit, row in found.broken.iterrows()]
    footer = ""
    if len(rows) > 1 and found.costliest and found.broken["estimate"].iloc[0] >= LEAST_CHANCE:
        footer = f"The limit that costs most: {_broken(*found.costliest)}."
    rows.insert(0, ["all limits met", *chance(found.reliability)])
    return Estimates(["Chance", "Estimate", "Range"], rows, footer)


def _broken(output: str, side: str, limit: float) -> str:
    return f"{output} {side} {limit:.12g}"


def _largest(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    return frame[frame["estimate"] >= LEAST_SHARE].nlargest(most, "estimate")


def sentences(found: Analysis) -> Iterator[str]:
    low, high = (
        figure(x, 10 * found.spread.std.estimate) for x in found.quantiles.estimate[[0.05, 0.95]]
    )
    yield f"In nine cases of ten, {found.output} lies between {low} and {high}."
    for (side, x), row in found.chances.iterrows():
        yield "The chance that it is {} {:.12g} is {} ({}).".format(side, x, *chance(row))
    if found.shapley is not None:
        yield f"By Shapley effect, {_leading(found.shapley)}."
    if found.indices is not None:
        yield f"By total share of variance, {_leading(found.indices.total)}."


def _leading(shares: pd.DataFrame) -> str:
    top = shares["estimate"].nlargest(SHOWN)
    return leading_inputs(
        [f"{name} ({x:.0%})" for name, x in top.items() if x >= min(NOTABLE, top.max())]
    )
