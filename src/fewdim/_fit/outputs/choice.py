"""Which searches a table's outputs get."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewdim import _progress
from fewdim._fit.outputs.components import select_by_components, select_counts
from fewdim._fit.outputs.readout import centred_rows
from fewdim._fit.outputs.searcher import Searcher
from fewdim._fit.outputs.separate import mixed_with_separate
from fewdim._fit.select import Selection
from fewdim._math.arrays import Array
from fewdim._solvers.constants import TINY
from fewdim._solvers.losses import Poisson, Squared
from fewdim._solvers.problem import Sample

# Up to the first number, each output is also fitted alone. Past the second, the joint search is on
# principal components, since its time grows faster than the outputs do.
SEPARATE_OUTPUTS, UNCOMPRESSED_OUTPUTS = 32, 8
# Of more outputs, at most this many are fitted alone, for being no points of a curve.
MOST_OFF_CURVES = 6
# Either neighbour leaves at least this share of such an output's variance unexplained.
LEAST_OWN_SHARE = 0.05
# So it is where a curve is noisy, but there that variance, in the outputs' own units, is like the
# median nearby. That of an output off the curves differs by this factor, up or down.
OTHER_VARIANCE = 10


def select_outputs(searcher: Searcher, y_scale: Array) -> Selection:
    """A joint fit, through components if the outputs are many, and separate fits if they are few.

    Of many outputs, those that lie on no curve are fitted alone too, as components blur them.
    A fixed rank leaves no room for each output's own directions. A streamed table is read again for
    each separate fit, so it gets fewer of them.
    """
    options, m = searcher.options, len(y_scale)
    loss = searcher.all_rows.dataset.loss
    if m == 1 or not isinstance(loss, Squared | Poisson) or not y_scale.any():
        return searcher.run()
    if options.rank is not None:
        return _joint(searcher, y_scale)
    few = UNCOMPRESSED_OUTPUTS if searcher.all_rows.full_table else SEPARATE_OUTPUTS
    own = [*range(m)] if m <= few else _outputs_off_curves(searcher.all_rows, y_scale)
    if not own:
        return _joint(searcher, y_scale)
    with _progress.part(0, 2):
        joint = _joint(searcher, y_scale)
    with _progress.part(1, 2):
        return mixed_with_separate(searcher, joint, own)


def _joint(searcher: Searcher, y_scale: Array) -> Selection:
    """Given gradients prevent components, whose own would be unknown wherever any output's is."""
    dataset = searcher.all_rows.dataset
    if len(y_scale) <= UNCOMPRESSED_OUTPUTS or dataset.G is not None:
        return searcher.run()
    if isinstance(dataset.loss, Poisson):
        return select_counts(searcher, dataset.loss, y_scale)
    return select_by_components(searcher, y_scale)


def _outputs_off_curves(sample: Sample, scale: Array) -> list[int]:
    """The few outputs that stand beside curves, such as a cost. If nothing is a curve, none do.

    `scale` (m,) holds the outputs' natural sizes.
    """
    varying, reach = np.flatnonzero(scale), 2 * MOST_OFF_CURVES
    if len(varying) <= MOST_OFF_CURVES:
        return []
    rows = centred_rows(sample)[1][:, varying]
    Z = rows / (np.linalg.norm(rows, axis=0) + TINY)
    explained = np.pad(np.square((Z[:, 1:] * Z[:, :-1]).sum(axis=0)), 1)
    own = 1 - np.maximum(explained[1:], explained[:-1])
    sizes = np.log(np.maximum(own, TINY)) + 2 * np.log(scale[varying])
    nearby = np.median(sliding_window_view(np.pad(sizes, reach, "reflect"), 2 * reach + 1), axis=1)
    off = varying[(np.abs(sizes - nearby) > np.log(OTHER_VARIANCE)) & (own > LEAST_OWN_SHARE)]
    return off.tolist() if len(off) <= MOST_OFF_CURVES else []
