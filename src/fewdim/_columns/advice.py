"""Things in a table that do not stop a fit, but that its owner should hear of."""

import numpy as np
import pandas as pd

from fewdim._columns.encoding import Encoding
from fewdim._math.arrays import Array
from fewdim._tables.wording import named, quoted

# A column that is correlated with a target beyond this is the target, in other units or rounded.
COPY_CORRELATION = 1 - 1e-6

# The ratio of the 95th to the 5th percentile from which a logarithm is worth trying. Uniform
# values from zero reach 19, and three decades on a log scale reach 500.
WIDE_RATIO = 100

# Rows that the advice rests on, spread evenly through the table.
JUDGED_ROWS = 5_000


def advise(encoding: Encoding, X: Array, y: Array, classify: bool) -> list[str]:
    """Warnings about copies of a target, and a hint for columns that span decades."""
    step = max(len(X) // JUDGED_ROWS, 1)
    X, y = X[::step], y[::step]
    inputs = {column: column.decode(X[:, span]) for column, span in encoding.spans()}
    numeric = {column: values for column, values in inputs.items() if not column.categories}
    if classify:
        (target,) = encoding.targets
        copies = [(column, target) for column, values in inputs.items() if _same_classes(values, y)]
    else:
        y = encoding.decode_targets(y.reshape(len(y), -1))
        targets = dict(zip(encoding.targets, y.T, strict=True))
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
