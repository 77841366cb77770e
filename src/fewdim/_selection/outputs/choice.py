"""Which searches a table's outputs get."""

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._selection.outputs.components import select_by_components
from fewdim._selection.outputs.searcher import Searcher
from fewdim._selection.outputs.separate import mixed_with_separate
from fewdim._selection.select import Selection


def select_outputs(searcher: Searcher, y_scale: Array) -> Selection:
    """A joint fit, through components if the outputs are many, and separate fits if they are few.

    Components mix the outputs, which only the squared error allows, and their gradients would be
    unknown wherever any output's is. A fixed rank leaves no room for each output's own directions.
    """
    dataset, options = searcher.all_rows.dataset, searcher.options
    config, m = options.config, dataset.Y.shape[1]
    if m == 1 or not dataset.loss.is_least_squares or searcher.all_rows.whole or not y_scale.any():
        return searcher.run()
    separate = m <= config.separate_outputs and options.rank is None
    with _progress.part(0, 1 + separate):
        compressed = m > config.uncompressed_outputs and dataset.G is None
        joint = select_by_components(searcher, y_scale) if compressed else searcher.run()
    if not separate:
        return joint
    with _progress.part(1, 2):
        return mixed_with_separate(searcher, joint)
