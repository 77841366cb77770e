"""Failed runs, placeholders and wrong units: values that lie apart from the rest of their column,
and values of the target that lie far from what the other rows predict.

A heavy tail also has large values, but it thins out steadily. In a Pareto tail with distances
``D_1 > D_2 > ...`` from the centre, the spacings ``s_k = k log(D_k / D_(k+1))`` are independent
exponential variables (Hill, 1975). So a gap ``t = log(D_k / D_(k+1))`` is judged by the m spacings
inside it, whose sum is S. With a gamma prior on their mean, its chance is ``(1 + t / S)^-m``, where
S and m include the prior's share.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column
from fewdim._data.encoding.frames import rows_text
from fewdim._diagnostics.observed import Observed
from fewdim._fit.dataset import mean_and_spread
from fewdim._fit.huber import REJECTION, robust_scale
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._text.wording import SHOWN, counted, listed, named, quoted

# The chance under which a gap is no part of the tail. A table has many columns, each with two.
CHANCE = 1e-4
# The most spacings that a gap is judged by, and their share of those on its side. More would reach
# out of the tail.
SPACINGS, TAIL_SHARE = 30, 0.25
# The prior counts as this many spacings of a normal sample's tail. It decides in a column of few
# distinct values, where a gap must then be about 75-fold.
PRIOR_SPACINGS, PRIOR_SPACING = 8, 0.25
# Values this near, as a multiple of the distance of the others, do little harm.
LEAST_RATIO = 3
# More distinct values apart than this share of the rows are a regime of their own. One value, as a
# placeholder is, may fill more.
DISTINCT_SHARE, ROW_SHARE = 0.1, 0.4
# Fewer rows say nothing about a tail.
LEAST_ROWS = 8

ROBUST_LOSS = 'fit with a robust loss: --loss huber, which in Python is loss="huber".'

# Gross errors are reported if they take this much from the held-out R². Most fits without noise
# have a few errors far larger than the rest, which do no harm.
COSTLY = 0.25
# One whose square is under this share of a typical gross error's is not among them.
SLIGHT = 0.1
# Fewer held-out rows say little about the scale of the errors.
LEAST_HELD_OUT = 30
# These words mark a message that quotes cells.
FAR_FROM = "far from its other values, which lie from"


def outliers(observed: Observed, input_range: Array) -> Iterator[Finding]:
    """A finding for each column with outliers. Past the first few, one covers the other columns."""
    found: list[tuple[Column, int, bool, Array]] = []
    target_range = np.array([observed.Y.min(axis=0), observed.Y.max(axis=0)])
    for table, (least, greatest) in [(observed.Y, target_range), (observed.values, input_range)]:
        width = table.shape[1]
        suspect = _has_gap(table[observed.judged], least[:width], greatest[:width])
        is_target = table is observed.Y
        columns = observed.numeric_targets(suspect) if is_target else observed.numeric_inputs()
        for column, at in columns:
            if suspect[at]:
                values = np.where(observed.weights > 0, table[:, at].astype(np.float64), np.nan)
                if (apart := lie_apart(values)).any():
                    found.append((column, at, is_target, apart))
    spoiled = np.logical_or.reduce([apart for *_, apart in found])
    for column, at, is_target, apart in found[:SHOWN]:
        values = observed.as_given(column, at, is_target)
        rows, rest = np.flatnonzero(apart), values[~apart & (observed.weights > 0)]
        kinds = pd.unique(values[rows])
        message = (
            f"{quoted(column.name)} is {listed(_spelled(kinds), len(kinds))} on "
            f"{rows_text(observed.index, rows)}, {FAR_FROM} "
            f"{np.nanmin(rest):.4g} to {np.nanmax(rest):.4g}. One such value can spoil the whole "
            "fit. If it is a failed run, a placeholder or a mistake, correct it or leave its row "
            f"out. On the command line, {_remedy(observed, kinds, spoiled, is_target)}."
        )
        if is_target and observed.rejected is None and not column.counts:
            message += f" Or {ROBUST_LOSS}"
        yield Finding("outliers", message, tuple(rows.tolist()), (column.name,))
    if others := found[SHOWN:]:
        names = tuple(column.name for column, *_ in others)
        rows = np.flatnonzero(np.logical_or.reduce([apart for *_, apart in others]))
        message = (
            f"There are also outliers in {named(names)}, on {rows_text(observed.index, rows)}."
        )
        yield Finding("outliers", message, tuple(rows.tolist()), names)


def without_cells(finding: Finding) -> Finding:
    """The finding as a model file keeps it, which quotes no value of the table."""
    if FAR_FROM not in finding.message:
        return finding
    message = (
        f"{named(finding.columns)} was far from its other values on "
        f"{counted(len(finding.rows), 'training row')}. One such value can spoil the whole fit. "
        "Fit the table again to see which."
    )
    return replace(finding, message=message)


def rejected_values(observed: Observed) -> Iterator[Finding]:
    """A finding on the values that Huber's loss left out."""
    if (rejected := observed.rejected) is None or not rejected.any():
        return
    rows = np.flatnonzero(rejected.any(axis=1))
    names = tuple(observed.target_names[at] for at in np.flatnonzero(rejected.any(axis=0)))
    message = (
        f"Huber's loss left out {counted(int(rejected.sum()), 'value')} of {named(names)}, on "
        f"{rows_text(observed.index, rows)}, as too far from what the other rows predict. The "
        "scores and the intervals speak only of the other values."
    )
    yield Finding("outliers", message, tuple(rows.tolist()), names)


def lie_apart(values: Array) -> Array:
    """Which of a column's values are outliers. NaN is never one."""
    apart, present = np.zeros(len(values), dtype=bool), values[~np.isnan(values)]
    if len(present) < LEAST_ROWS or present.min() == present.max():
        return apart
    offsets = values / 4 - np.median(present / 4)  # no sum of these overflows
    # Counting distances from a typical one keeps small ones from making large ratios.
    typical = np.quantile(np.abs(offsets[np.abs(offsets) > 0]), 0.25, method="lower")
    for side in (offsets, -offsets):
        distances = np.log(np.unique(np.r_[0, side[side > 0]])[::-1] + typical)
        gaps = -np.diff(distances)
        wide = np.flatnonzero(gaps[: 1 + int(DISTINCT_SHARE * len(present))] > np.log(LEAST_RATIO))
        for k in wide:
            inside = gaps[k + 1 : k + 1 + min(SPACINGS, int(TAIL_SHARE * len(gaps)))]
            total = inside @ np.arange(1, len(inside) + 1) + PRIOR_SPACINGS * PRIOR_SPACING
            beyond = side > np.exp(distances[k] - gaps[k] / 2) - typical
            rare = (1 + gaps[k] / total) ** -(len(inside) + PRIOR_SPACINGS) < CHANCE
            if rare and beyond.sum() <= ROW_SHARE * len(present):
                apart |= beyond
    return apart


def _has_gap(sample: Array, least: Array, greatest: Array) -> Array:
    """The columns in which a sample, with the whole table's ends, has a gap that may matter.

    This spares a large table a sort of every column.
    """
    ordered = np.sort(np.vstack([sample, least, greatest]), axis=0) / 8
    count, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(ordered.shape[1])
    offsets = np.abs(ordered - ordered[count // 2, columns])
    low, high = (ordered[(share * count).astype(int), columns] for share in (0.4, 0.6))
    distances = offsets + (high - low) / 2
    nearer, further = (pick(distances[1:], distances[:-1]) for pick in (np.minimum, np.maximum))
    return np.asarray((further / LEAST_RATIO > nearer).any(axis=0))


def _spelled(values: Array) -> list[str]:
    """The first few values, with all the digits that their precision needs and no more."""
    return [str(value).removesuffix(".0") for value in values[:SHOWN]]


def _remedy(observed: Observed, values: Array, spoiled: Array, is_target: bool) -> str:
    """The flags that take `values` as missing. As --na holds in every column, it may not do."""
    then = "--drop-missing" if is_target else "--drop-missing or --impute"
    rows = observed.judged[~spoiled[observed.judged]]
    encoded = np.r_[values, np.log(values[values > 0])]
    levels = [level for column in observed.encoder.inputs for level in column.levels]
    is_ordinary = (
        any(np.isin(table[rows], encoded).any() for table in (observed.values, observed.Y))
        or not {0, *levels}.isdisjoint(values.tolist())  # weights and groups have zeros too
    )
    if is_ordinary or len(values) > SHOWN:
        return f"empty those cells and give {then}"
    flags = " ".join(f"--na {text}" for text in _spelled(values))
    return f"{flags} with {then} takes {'it' if len(values) == 1 else 'them'} as missing"


def gross_errors(observed: Observed, held_out: Array, known: list[int]) -> Iterator[Finding]:
    """A finding if a few held-out errors spoil a fit of least squares.

    `held_out` (n, outputs) is NaN on the rows that were never held out. The `known` rows have a
    finding already.
    """
    if observed.is_classification or observed.has_counts or observed.rejected is not None:
        return
    rows = np.flatnonzero((observed.weights > 0) & ~np.isnan(held_out[:, 0]))
    if len(rows) < LEAST_HELD_OUT:
        return
    Y, F, weights = observed.Y[rows], held_out[rows], observed.weights[rows]
    spread = mean_and_spread(observed.Y, rows, weights)[1]
    errors = (Y - F) / np.where(spread > 0, spread, np.inf)
    costs = weights[:, None] / weights.sum() * errors**2
    if costs.sum(axis=0).mean() < COSTLY:
        return
    gross = _are_gross(Y, F)
    if gross.any():  # a spoiled fit misses good values too, but by far less
        gross &= errors**2 > SLIGHT * np.median(errors[gross] ** 2)
    if known:
        # A spoiled fit misses good values too, so a value must also be far from the median.
        gross &= _are_gross(Y, np.median(Y, axis=0)) & ~np.isin(rows, known)[:, None]
    if (cost := (costs * gross).sum(axis=0).mean()) < COSTLY:
        return
    at = rows[gross.any(axis=1)]
    names = tuple(observed.target_names[k] for k in np.flatnonzero(gross.any(axis=0)))
    message = (
        f"The other rows predict {counted(int(gross.sum()), 'value')} of {named(names)} very "
        f"badly, on {rows_text(observed.index, at)}, and that takes {cost:.2f} from the held-out "
        f"R². Look there for failed runs or mistakes. Or {ROBUST_LOSS}"
    )
    yield Finding("outliers", message, tuple(at.tolist()), names)


def _are_gross(Y: Array, F: Array) -> Array:
    """(n, m) the errors that Huber's loss would reject, less those of a merely skewed target.

    A target that is never negative often has a long tail, so it is judged on a logarithmic scale.
    One that mostly has a single value is not judged at all.
    """
    low, median, high = np.quantile(Y, [0.25, 0.5, 0.75], axis=0)
    positive = Y.min(axis=0) >= 0
    unit = np.where(positive & (median > 0), median, np.inf)
    Y, F = (np.where(positive, np.log1p(np.maximum(A, 0) / unit), A) for A in (Y, F))
    errors = Y - F - np.median(Y - F, axis=0)
    return np.asarray((np.abs(errors) > REJECTION * robust_scale(errors)) & (high > low))
