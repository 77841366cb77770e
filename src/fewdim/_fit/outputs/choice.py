"""Which searches a table's outputs get."""

from fewdim import _progress
from fewdim._fit.outputs.components import select_by_components
from fewdim._fit.outputs.counts import select_counts
from fewdim._fit.outputs.lone import lone_outputs
from fewdim._fit.outputs.searcher import Searcher
from fewdim._fit.outputs.separate import mixed_with_separate
from fewdim._fit.select import Selection
from fewdim._math.arrays import Array
from fewdim._solvers.losses import Poisson, Squared


def select_outputs(searcher: Searcher, y_scale: Array) -> Selection:
    """A joint fit, through components if the outputs are many, and separate fits if they are few.

    Of many outputs, those that lie on no curve are fitted alone too, as components blur them.
    A fixed rank leaves no room for each output's own directions. A streamed table is read again for
    each separate fit, so it gets fewer of them.
    """
    options, m = searcher.options, len(y_scale)
    config, loss = options.config, searcher.all_rows.dataset.loss
    if m == 1 or not isinstance(loss, Squared | Poisson) or not y_scale.any():
        return searcher.run()
    if options.rank is not None:
        return _joint(searcher, y_scale)
    few = config.uncompressed_outputs if searcher.all_rows.whole else config.separate_outputs
    own = [*range(m)] if m <= few else lone_outputs(searcher.all_rows, y_scale, config.lone_outputs)
    if not own:
        return _joint(searcher, y_scale)
    with _progress.part(0, 2):
        joint = _joint(searcher, y_scale)
    with _progress.part(1, 2):
        return mixed_with_separate(searcher, joint, own)


def _joint(searcher: Searcher, y_scale: Array) -> Selection:
    """Given gradients prevent components, whose own would be unknown wherever any output's is."""
    dataset = searcher.all_rows.dataset
    if len(y_scale) <= searcher.options.config.uncompressed_outputs or dataset.G is not None:
        return searcher.run()
    if isinstance(dataset.loss, Poisson):
        return select_counts(searcher, dataset.loss, y_scale)
    return select_by_components(searcher, y_scale)
