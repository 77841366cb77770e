"""A fingerprint of the training rows, which tells whether a whole table is new to a model.

It is a count sketch: each row's hash adds 1 or -1 to one of L counters. The inner product of two
tables' sketches estimates the rows that they share. With no more counters than rows, what one row
adds is lost among the others, so the fingerprint cannot tell whether that row was among them.
"""

import numpy as np

from fewdim._math.arrays import Array, row_blocks

# The most counters. They give a share to 2% for tables of like size.
COUNTERS = 4096
# A share is told from none, and from all, at this many standard errors.
CLEAR = 3.0
# A share with a larger standard error is not worth quoting.
ROUGHEST = 0.05

# Low bits of each number that are ignored, as logarithms differ in them between machines.
_ROUNDED_BITS = 16

# An odd constant whose multiples scatter well: 2**64 over the golden ratio.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


def sketch(hashes: Array) -> Array:
    """(COUNTERS,) of distinct `row_hashes`. The sketches of a table's parts add up to its own."""
    hashes = np.unique(hashes)
    signs = 1 - 2.0 * (hashes >> np.uint64(32) & np.uint64(1))
    return np.bincount((hashes % np.uint64(COUNTERS)).astype(np.intp), signs, COUNTERS)


def fingerprint(counters: Array, n_rows: int) -> Array:
    """A sketch of so many distinct rows, folded until it has no more counters than rows."""
    size = min(2 ** (n_rows.bit_length() - 1), COUNTERS)
    return np.asarray(counters.reshape(-1, size).sum(axis=0))


def share_seen(known: Array, X: Array) -> float:
    """About what share of the distinct rows of X were behind the fingerprint `known`.

    It is 1 if they are just those rows, 0 if they show no sign of them, and NaN if they are too few
    to tell.
    """
    hashes = np.unique(row_hashes(X))
    own = fingerprint(sketch(hashes), len(known))
    if np.array_equal(own, known):
        return 1.0
    share = own @ known / len(hashes)
    error = np.linalg.norm(own) * np.linalg.norm(known) / len(known) ** 0.5 / len(hashes)
    if max(share, 0) < min(CLEAR * error, 1 - CLEAR * error):
        return 0.0
    return float(min(share, 1)) if error < ROUGHEST else np.nan


def row_hashes(X: Array) -> Array:
    """(n,) a number for each row, which equal rows share."""
    hashes = np.empty(len(X), dtype=np.uint64)
    salts = np.arange(1, X.shape[1] + 1, dtype=np.uint64) * _SCATTER
    for rows in row_blocks(*X.shape):
        bits = (X[rows].astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        bits += np.uint64(1 << (_ROUNDED_BITS - 1))
        bits >>= np.uint64(_ROUNDED_BITS)
        bits += salts
        for _ in range(2):
            bits *= _SCATTER
            bits ^= bits >> np.uint64(32)
        hashes[rows] = bits.sum(axis=1)
    return hashes
