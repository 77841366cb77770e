"""From the argument `low_fidelity` to checked rows, or to a message that names what is wrong."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fewdim._data.encoding.column import Column, numbers
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.frames import as_frame, column_names
from fewdim._fit.checked_rows import EncodedRows
from fewdim._fit.fidelity import CheapRows
from fewdim._math.arrays import Array
from fewdim._text.names import Names
from fewdim._text.wording import counted, named, quoted

# Fewer cheap rows teach nothing.
FEWEST_ROWS = 10
# An input is in other units if its range in one table is this many times that in the other. A cheap
# model may be far off, so an output has to differ by the second number.
INPUT_RATIO, OUTPUT_RATIO = 20, 200
# Values that agree to this share of their column's range are the same, but for a file's rounding.
SAME = 1e-4
COSTLY = "the costly ones"
SAME_ROWS = (
    "The cheap runs are the very same rows as the costly ones, outputs included, so they can teach "
    "nothing. Give the cheap model's own table."
)


class CheapRunsError(ValueError):
    """A fault of the cheap table, so that a caller who knows its file can name that."""


def checked_cheap_rows(low_fidelity: Any, given: EncodedRows, loss: str) -> CheapRows:
    """Rows that lack a value, and copies of costly rows, are left out with a warning."""
    if not isinstance(low_fidelity, tuple | list) or len(low_fidelity) != 2:
        raise ValueError("low_fidelity must be a pair (X, y), which holds the cheap runs.")
    if loss == "poisson" or given.rows.streamed:
        cause = 'loss="poisson"' if loss == "poisson" else "a costly table too large for memory"
        raise ValueError(f"Cheap runs cannot be used with {cause}.")
    try:
        values = given.encoder.values(_inputs(low_fidelity[0], given.encoder))
        Y, outputs = _outputs(low_fidelity[1], given)
    except ValueError as error:
        raise CheapRunsError(f"In the cheap runs: {error}") from None
    if len(Y) != len(values):
        raise CheapRunsError(
            f"The cheap runs have {len(values):,} rows of inputs, but {len(Y):,} of outputs."
        )

    complete = np.isfinite(values).all(axis=1) & np.isfinite(Y).all(axis=1)
    if lacking := int((~complete).sum()):
        _warn(
            f"Left out {counted(lacking, 'cheap run')}, for an empty cell or a category that no "
            "costly run has."
        )
    values, Y = values[complete], Y[complete]
    costly = np.c_[given.rows.values, given.Y.reshape(len(given.Y), -1)[:, outputs]]
    copies = are_among(np.c_[values, Y], costly)
    if copies.any():
        if copies.all():
            raise CheapRunsError(SAME_ROWS)
        _warn(
            f"Left out {counted(int(copies.sum()), 'cheap run')} that the costly runs hold too, "
            "outputs included."
        )
        values, Y = values[~copies], Y[~copies]
    check_count(values)
    _check_input_units(given, values)
    for ranges in _unlike_outputs(given, Y, outputs):
        _warn(f"{ranges} Its units may differ, which does no harm.")
    return CheapRows(values, Y, tuple(outputs))


def check_count(values: Array) -> None:
    if (count := len(np.unique(values, axis=0))) < FEWEST_ROWS:
        raise CheapRunsError(
            f"At least {FEWEST_ROWS} complete cheap runs with different inputs are needed, but "
            f"there {'is' if count == 1 else 'are'} {count}."
        )


def check_units(name: str, ours: Array, theirs: Array, is_log: bool, where: str = COSTLY) -> None:
    """From the ends of an input's range, or their logarithms, here and in the cheap runs."""
    is_apart = ours[0] > theirs[1] or theirs[0] > ours[1]
    if np.ptp(ours) and (is_apart or _differ(ours, theirs, INPUT_RATIO)):
        ours, theirs = (np.exp(ends) if is_log else ends for ends in (ours, theirs))
        raise CheapRunsError(f"{_ranges(name, ours, theirs, where)} Give both the same units.")


def _inputs(X: Any, encoder: Encoder) -> pd.DataFrame:
    """The inputs by name, with a blank for a category that the encoder lacks."""
    frame = encoder.select(X).copy()
    for at, column in enumerate(encoder.inputs):
        if column.levels:
            cells = frame.iloc[:, at].astype(object)
            known = [cell for cell in cells.dropna().unique() if _encodes(column, cell)]
            frame.isetitem(at, cells.where(cells.isin(known)) if known else cells)
    return frame


def _encodes(column: Column, cell: Any) -> bool:
    try:
        column.encode(pd.Series([cell], dtype=object))
    except ValueError:
        return False
    return True


def _outputs(y: Any, given: EncodedRows) -> tuple[Array, list[int]]:
    """The outputs that the costly rows have too, and their positions there."""
    wanted, names = given.rows.names_of_targets(given.encoder), column_names(y)
    frame = as_frame(y if np.ndim(y) == 2 else np.asarray(y)[:, None])
    if names is None or given.rows.target_names is None or len(wanted) == len(names) == 1:
        if frame.shape[1] != len(wanted):
            raise ValueError(
                f"y has {counted(frame.shape[1], 'output')}, but the costly runs have "
                f"{len(wanted)}. If some are absent, give both as data frames, with names."
            )
        places = dict(enumerate(range(len(wanted))))
    else:
        found = enumerate(map(Names(names, "y").match, wanted))
        if not (places := {j: at for j, at in found if at is not None}):
            raise ValueError(f"None of the outputs {named(wanted)} is among the columns.")
    columns = [numbers(frame.iloc[:, at], wanted[j]) for j, at in places.items()]
    for j, y in zip(places, columns, strict=True):  # a logarithm refuses what is not positive
        cells = pd.Series(y).rename_axis("row").dropna()
        replace(given.encoder.targets[j], name=wanted[j]).encode(cells)
    return np.column_stack(columns), list(places)


def are_among(rows: Array, others: Array) -> Array:
    others = others[np.isfinite(others).all(axis=1)]
    if not len(others):
        return np.zeros(len(rows), dtype=bool)
    ranges = np.where(np.ptp(others, axis=0) > 0, np.ptp(others, axis=0), np.abs(others[0]))
    ranges[ranges == 0] = 1
    distances = KDTree(others / ranges).query(rows / ranges, p=np.inf, distance_upper_bound=SAME)[0]
    return np.asarray(np.isfinite(distances))


def _check_input_units(given: EncodedRows, values: Array) -> None:
    for column, span in given.encoder.spans():
        ours, theirs = (
            np.r_[np.nanmin(A[:, span]), np.nanmax(A[:, span])] for A in (given.rows.values, values)
        )
        if not column.levels:
            check_units(column.name, ours, theirs, column.log)


def _unlike_outputs(given: EncodedRows, Y: Array, outputs: list[int]) -> Iterator[str]:
    names = given.rows.names_of_targets(given.encoder)
    for j, y in zip(outputs, Y.T, strict=True):
        ours, theirs = (
            np.r_[v.min(), v.max()] for v in (given.Y.reshape(len(given.Y), -1)[:, j], y)
        )
        if _differ(ours, theirs, OUTPUT_RATIO):
            yield _ranges(names[j], ours, theirs)


def _differ(ours: Array, theirs: Array, ratio: float) -> bool:
    shorter, longer = sorted([np.ptp(ours), np.ptp(theirs)])
    return bool(0 < ratio * shorter < longer)


def _ranges(name: str, ours: Array, theirs: Array, where: str = COSTLY) -> str:
    return (
        f"{quoted(name)} is from {theirs[0]:.4g} to {theirs[1]:.4g} in the cheap runs, but from "
        f"{ours[0]:.4g} to {ours[1]:.4g} in {where}."
    )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
