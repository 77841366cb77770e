"""A fit that learns from a table of cheap runs too. Only the costly rows are ever held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fewdim import _progress
from fewdim._data.encoding.learning import with_logarithms
from fewdim._fit.checked_rows import CheckedRows, EncodedRows
from fewdim._fit.logarithms.search import row_errors
from fewdim._fit.losses import Outcome
from fewdim._fit.validation import CLEAR_RATIO
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._model.fitted import LowFidelity
from fewdim._solvers.problem import CheapFit

# The cheap rows that stand for where the costly model will be asked.
KEPT_ROWS = 150


@dataclass(frozen=True)
class CheapRows:
    """Complete rows, whose inputs are on the scale of the costly rows' encoder."""

    values: Array
    #: (n, shared outputs) in the user's units, and the position of each among the costly outputs.
    Y: Array
    outputs: tuple[int, ...]


def fit_with_cheap_rows(
    given: EncodedRows,
    cheap: CheapRows,
    fit: Callable[[EncodedRows], Outcome],
    fit_cheap: Callable[[EncodedRows], Outcome],
) -> tuple[Outcome, LowFidelity]:
    """Fit the cheap rows, the costly ones with their help, and the costly ones alone.

    The cheap rows choose the logarithms, as they are many. The fit without them is kept if it is
    clearly better, as it can be under logarithms of its own.
    """
    with _progress.part(0, 3):
        taught = fit_cheap(_as_table(given, cheap))
    with _progress.part(1, 3):
        helped = fit(_with_lesson(given, cheap, taught))
    with _progress.part(2, 3):
        alone = fit(given)
    with np.errstate(over="ignore", invalid="ignore"):  # exp can turn a miss into infinity
        ours, theirs = (_error(outcome) for outcome in (helped, alone))
    if not ours < CLEAR_RATIO * theirs:
        helped, ours = alone, theirs
    return helped, LowFidelity(len(cheap.Y), ours / theirs if theirs > 0 else 1.0)


def _error(outcome: Outcome) -> float:
    held_out = outcome.result.held_out
    return float(held_out.weights @ row_errors(outcome.chosen, held_out))


def _as_table(given: EncodedRows, cheap: CheapRows) -> EncodedRows:
    """The cheap rows as a table of their own.

    A last row, of no weight, holds the least of each costly input. So no input is given a logarithm
    that the costly rows cannot take.
    """
    targets = tuple(given.encoder.targets[at] for at in cheap.outputs)
    encoder = replace(given.encoder, targets=targets, imputer=None, flagged=())
    n, costly = len(cheap.Y), given.rows
    least = np.fmin.reduce(np.r_[costly.values, cheap.values])
    values, Y = np.r_[cheap.values, [least]], np.r_[cheap.Y, cheap.Y[:1]]
    rows = CheckedRows(values, Y, np.r_[np.ones(n), 0], pd.RangeIndex(n + 1, name="row"))
    rows = replace(rows, auto_inputs=costly.auto_inputs, auto_targets=costly.auto_targets)
    return EncodedRows.of(encoder, rows, Y, None, None)


def _with_lesson(given: EncodedRows, cheap: CheapRows, taught: Outcome) -> EncodedRows:
    """The costly rows under the cheap fit's logarithms, on their own folds, with its network."""
    chosen, costly, Y = taught.chosen.encoder, given.rows, given.Y.reshape(len(given.Y), -1)
    targets = np.zeros(Y.shape[1], dtype=bool)
    targets[list(cheap.outputs)] = [column.log for column in chosen.targets]
    encoder, values = with_logarithms(
        given.encoder,
        np.concatenate([costly.values, cheap.values]),
        np.r_[costly.weights, np.full(len(cheap.Y), costly.weights.mean())],
        chosen.logged & ~given.encoder.logged[: len(chosen.logged)],
        targets & (Y.min(axis=0) > 0),
    )
    rows = replace(costly, values=values[: len(Y)], auto_inputs=False, auto_targets=False)
    new = EncodedRows.of(encoder, rows, given.Y, given.groups, given.gradients)

    # A cheap row lacks no input, so its missing indicators are 0.
    model, flags = taught.result.model, ((0, 0), (0, len(encoder.flagged)))
    link, W = model.link, model.link.W @ model.components
    network = Network(
        np.pad(W, flags), link.b - W @ model.mean, link.a, link.c, softness=link.softness
    )
    # Sorted first, so that the order in which rows and columns were given does not matter.
    order = np.lexsort(np.c_[np.sort(cheap.values, axis=1), np.sort(cheap.Y, axis=1)].T)
    kept = np.random.default_rng(0).permutation(order)[:KEPT_ROWS]
    columns = tuple(
        cheap.outputs.index(j) if j in cheap.outputs else None for j in range(len(targets))
    )
    lesson = CheapFit(network, np.pad(taught.chosen.data.X[kept], flags), columns)
    return replace(new, data=replace(new.data, ordered_as=given.data, cheap=lesson))
