"""Things in a table that do not stop a fit, but that its owner should hear of."""

import numpy as np
import pandas as pd

from fewdim._encoding.encoder import Encoder
from fewdim._math.arrays import Array
from fewdim._text.wording import named, quoted

# A column that is correlated with a target beyond this is the target, in other units or rounded.
COPY_CORRELATION = 1 - 1e-6

# The ratio of the 95th to the 5th percentile from which a logarithm is worth trying. Uniform
# values from zero reach 19, and three decades on a log scale reach 500.
WIDE_RATIO = 100

# Rows that the advice rests on, spread evenly through the table.
JUDGED_ROWS = 5_000


def advise(
    logs: Encoder, X: pd.DataFrame, y: Array, categories: list[str], classify: bool
) -> list[str]:
    """Warnings about copies of a target, and a hint for columns that span decades."""
    rows = np.flatnonzero(X.notna().all(axis=1))
    if not len(rows := rows[:: max(len(rows) // JUDGED_ROWS, 1)]):
        return []
    X, y = X.iloc[rows], y[rows]
    inputs = {column: X[column.name].to_numpy() for column in logs.inputs}
    numeric = {column: x for column, x in inputs.items() if column.name not in categories}
    if classify:
        (target,) = logs.targets
        copies = [(column, target) for column, values in inputs.items() if _same_classes(values, y)]
    else:
        targets = dict(zip(logs.targets, y.T, strict=True))
        copies = [
            (column, target)
            for column, values in numeric.items()
            for target, outputs in targets.items()
            if abs(_direction(values) @ _direction(outputs)) > COPY_CORRELATION
        ]
        numeric |= targets
    notes = [
        f"The input {quoted(column.name)} is a copy of the target {quoted(target.name)}, so the "
        "score will mean little. Leave it out with --drop."
        for column, target in copies
    ]
    if wide := [column.name for column, x in numeric.items() if not column.log and _is_wide(x)]:
        notes.append(f"The values of {named(wide)} span several decades; --log may fit better.")
    return notes


def _direction(values: Array) -> Array:
    centred = values - values.mean()
    if not np.ptp(values):
        return np.zeros_like(values)
    centred /= np.abs(centred).max()
    return np.asarray(centred / np.linalg.norm(centred))


def _same_classes(values: Array, labels: Array) -> bool:
    first, second = pd.factorize(values)[0], pd.factorize(labels)[0]
    return bool((first == second).all())


def _is_wide(values: Array) -> bool:
    if values.min() <= 0:
        return False
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(high >= WIDE_RATIO * low)
