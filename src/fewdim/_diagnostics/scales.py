"""Columns that may fit better as logarithms."""

from collections.abc import Iterator

import numpy as np

from fewdim._diagnostics.finding import Finding
from fewdim._diagnostics.observed import Observed
from fewdim._math.arrays import Array
from fewdim._text.wording import named

# The ratio of the 95th to the 5th percentile from which a logarithm is worth trying. Uniform
# values from zero reach 19, and three decades on a log scale reach 500.
WIDE_RATIO = 100


def wide_columns(observed: Observed) -> Iterator[Finding]:
    """A finding on the positive columns that span decades."""
    groups = [
        (observed.values, observed.numeric_inputs()),
        (observed.Y, observed.numeric_targets()),
    ]
    names: list[str] = []
    for table, columns in groups:
        wide = _are_wide(table[observed.judged])
        names += [column.name for column, at in columns if wide[at] and not column.log]
    if names:
        message = (
            f"The values of {named(names)} span several decades; --log may fit better. In Python, "
            "that is log_features or log_target."
        )
        yield Finding("log_scale", message, columns=tuple(names))


def _are_wide(table: Array) -> Array:
    ordered, last = np.sort(table, axis=0), np.maximum((~np.isnan(table)).sum(axis=0) - 1, 0)
    low, high = (ordered[np.rint(q * last).astype(int), np.arange(len(last))] for q in (0.05, 0.95))
    return np.asarray((ordered[0] > 0) & (high / WIDE_RATIO >= low))
