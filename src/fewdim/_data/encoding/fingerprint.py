"""A fingerprint of the training rows, which tells whether a table is new to a model."""

import numpy as np

from fewdim._math.arrays import Array, row_blocks

# Hashes kept. The smallest are a uniform sample of the rows, good to a few percent at this size.
SAMPLE_SIZE = 512

# With this many rows in the sample, a half-new table passes for all new, or all old, under 1% of
# the time.
FEWEST_SAMPLED = 8

# Low bits of each number that are ignored, as logarithms differ in them between machines.
_ROUNDED_BITS = 16

# An odd constant whose multiples scatter well: 2**64 over the golden ratio.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(hashes: Array) -> Array:
    """The smallest of the distinct `row_hashes`, whatever their order."""
    return np.unique(hashes)[:SAMPLE_SIZE]


def share_seen(known: Array, X: Array) -> float:
    """About what share of the distinct rows of X were behind the fingerprint `known`.

    It is exact up to `SAMPLE_SIZE` training rows. Beyond, it rests on the rows of X that fall in
    the sample, and is NaN if too few do.
    """
    hashes = np.unique(row_hashes(X))
    if len(known) == SAMPLE_SIZE:
        hashes = hashes[hashes <= known[-1]]
        if len(hashes) < FEWEST_SAMPLED:
            return np.nan
    return float(np.isin(hashes, known).mean())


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
