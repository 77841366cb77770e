"""Which columns can take a logarithm, in the training rows and in rows still to come."""

import numpy as np

from fewdim._math.arrays import Array

# Zero must lie farther below the least value than the next k values reach above it, which a uniform
# from zero does once in 2^k columns. k is a quarter of the rows, within these limits.
LOW_VALUES = (6, 10)

# If values thin out upward over decades, a new one is positive however low it is. Then the spread
# is more than this many times a lognormal fit's slope; it is 0.8 times for a uniform from zero.
SKEWED = 1.15

# Unless they are rounded, as counts are, with zero a few steps away. Then zero must still be
# this share of that reach away.
ROUNDED_STEPS, ROUNDED_SHARE = 10, 0.4


def stay_positive(table: Array, judged: Array) -> Array:
    """(d,): the columns of `table` whose next value is not plausibly zero or less.

    Every row must be positive or NaN, and the rows `judged` give the shape of the low end.
    """
    return np.array(
        [
            positive and _clears_zero(table[judged, at].astype(np.float64))
            for at, positive in enumerate(are_positive(table, judged))
        ],
        dtype=bool,
    )


def are_positive(table: Array, judged: Array) -> Array:
    """(d,): the positive columns with over two values. With fewer, a logarithm changes nothing."""
    sample = table[judged]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    found = (low > 0) & ((sample > low) & (sample < high)).any(axis=0)
    return np.asarray(found & (np.fmin.reduce(table) > 0) if found.any() else found)


def _clears_zero(values: Array) -> bool:
    x = np.sort(values[~np.isnan(values)])
    fewest, most = LOW_VALUES
    reach = x[: min(max(len(x) // 4, fewest), most) + 1][-1] - x[0]
    if x[0] > reach:
        return True
    steps, logs = np.diff(x), np.log(x)
    if x[0] < ROUNDED_STEPS * steps[steps > 0].min() and x[0] < ROUNDED_SHARE * reach:
        return False
    return bool(np.std(x / x[-1]) > SKEWED * np.exp(logs.mean() - logs[-1]) * logs.std())
