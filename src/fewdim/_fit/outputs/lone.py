"""The few outputs that stand beside curves and are no points of them, such as a cost."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewdim._fit.outputs.basis import centred_rows
from fewdim._math.arrays import Array
from fewdim._solvers.constants import TINY
from fewdim._solvers.problem import Sample

# Either neighbour leaves at least this share of a lone output's variance unexplained.
LEAST_OWN_SHARE = 0.05
# So it is where a curve is noisy, but there that variance, in the outputs' own units, is like the
# median nearby. A lone output's differs by this factor, up or down.
OTHER_VARIANCE = 10


def lone_outputs(sample: Sample, scale: Array, most: int) -> list[int]:
    """Their positions, or none if there are over `most`, as there are where nothing is a curve.

    `scale` (m,) holds the outputs' natural sizes.
    """
    rows = centred_rows(sample)[1]
    lengths, varying = np.linalg.norm(rows, axis=0), np.flatnonzero(scale)
    if len(varying) <= most:
        return []
    Z = rows[:, varying] / (lengths[varying] + TINY)
    explained = np.pad(np.square((Z[:, 1:] * Z[:, :-1]).sum(axis=0)), 1)
    own = 1 - np.maximum(explained[1:], explained[:-1])
    sizes = np.log(np.maximum(own, TINY)) + 2 * np.log(scale[varying])
    differs = np.abs(sizes - _nearby(sizes, 2 * most)) > np.log(OTHER_VARIANCE)
    lone = np.flatnonzero(differs & (own > LEAST_OWN_SHARE))
    return varying[lone].tolist() if len(lone) <= most else []


def _nearby(values: Array, reach: int) -> Array:
    """The median within `reach` places, mirrored at the ends."""
    windows = sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)
    return np.asarray(np.median(windows, axis=1))
