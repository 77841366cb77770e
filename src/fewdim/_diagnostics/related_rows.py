"""Rows that are not independent, so that a random split would flatter the score."""

import numpy as np

from fewdim._diagnostics.observed import Observed
from fewdim._fit.clusters import GRID_CELLS, SEARCHED_COLUMNS, Clusters, evenly, n_levels
from fewdim._fit.drift import Blocks
from fewdim._model.finding import Finding
from fewdim._text.wording import counted, named, quoted


def clustered_rows(observed: Observed, clusters: Clusters) -> Finding:
    """The finding that says which rows the folds kept together."""
    used = np.flatnonzero(clusters.labels >= 0)
    sizes = np.bincount(clusters.labels[used])
    rows = used[sizes[clusters.labels[used]] > 1]
    encoder = observed.encoder
    names = tuple(encoder.input_names[at] for at in np.unique(encoder.owners[list(clusters.swept)]))
    kind = f"that differ only in {named(names)}, or nearly so" if names else "of near copies"
    message = (
        f"{counted(len(rows), 'row')} form {counted(int((sizes > 1).sum()), 'cluster')} {kind}. "
        "Each cluster was held out whole, so the score is that of a new design. To choose the "
        "folds yourself, pass groups (--groups) or cv."
    )
    return Finding("clustered_rows", message, tuple(rows.tolist()), names)


def repeated_designs(observed: Observed, clusters: Clusters | None, n_settings: int) -> int | None:
    """The number of designs, given that of the inputs' distinct settings.

    It is None if no row repeats another, or if the settings are about all that the inputs' values
    allow, as in a full factorial, where more rows could only be replicates.
    """
    if clusters:
        return len(np.unique(clusters.labels[clusters.labels >= 0]))
    if n_settings >= np.count_nonzero(observed.weights):
        return None
    cells, inputs = 0.0, list(observed.encoder.spans())
    for column, span in (inputs[at] for at in evenly(len(inputs), SEARCHED_COLUMNS)):
        cells += np.log(len(column.levels) or n_levels(observed.values[observed.judged, span])[0])
    return None if cells <= np.log(GRID_CELLS * n_settings) else n_settings


def serial_rows(observed: Observed, blocks: Blocks) -> Finding:
    """The finding that says that the rows drift, and how they were held out."""
    encoder = observed.encoder
    owners = np.unique(encoder.owners[list(blocks.drifting)])
    names = tuple(encoder.input_names[at] for at in owners)
    subject = f"the target and {named(names)} drift" if names else "the target drifts"
    order = "the table's order" if blocks.order is None else f"the order of {quoted(blocks.order)}"
    chance = blocks.is_spurious * (
        " The target's changes do not follow those of the inputs, so any trend that they share was "
        "taken for chance."
    )
    message = (
        f"The rows look like a time series: {subject} from each row to the next. They were held "
        f"out in {counted(blocks.labels.max() + 1, 'block')}, in {order}, so the score is that of "
        f"a new stretch of rows.{chance} To choose the folds yourself, pass groups (--groups) "
        "or cv."
    )
    return Finding("serial_rows", message, columns=names)
