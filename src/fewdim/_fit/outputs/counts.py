"""Curves of counts, by a few fits of least squares to a working response.

With a count y and its mean mu from the last fit, Fisher's scoring regresses

    z = log(mu) + (y - mu) / mu

on the inputs. It also weighs each value by mu. Components can only weigh whole outputs, so each
gets its mean count, and the step is shortened where mu is far under that and z would be wild.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fewdim import _progress
from fewdim._fit.outputs.components import select_by_components
from fewdim._fit.outputs.searcher import Searcher
from fewdim._fit.outputs.union import constants
from fewdim._fit.select import Selection, constant_link
from fewdim._fit.validation import OutOfFold
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._solvers.full_table import Block
from fewdim._solvers.losses import Poisson, Squared
from fewdim._solvers.problem import Dataset

# The fits to a working response, after one to the counts themselves.
ROUNDS = 2
# As shares of an output's mean count: the least mu that the first fit may give, and the least that
# a step is divided by.
LEAST_START, LEAST_DIVISOR = 0.05, 0.3


def select_counts(searcher: Searcher, loss: Poisson, y_scale: Array) -> Selection:
    """`y_scale` (m,) holds the counts' standard deviations."""
    all_rows, config = searcher.all_rows, searcher.options.config
    dataset, no_rows = all_rows.dataset, all_rows.dataset.part(all_rows.rows[:0])
    scale = np.sqrt(y_scale * loss.variation)  # this makes Poisson's noise even along the curve
    with _progress.part(0, 1 + ROUNDS):
        plain = searcher.for_dataset(replace(dataset, loss=Squared()), config)
        first = last = select_by_components(plain, scale)
    for number in range(1, 1 + ROUNDS):
        if not last.rank:
            break
        working = partial(_working, last.network, last is first, loss, no_rows)
        blocks = row_blocks(len(dataset.X), dataset.n_inputs + len(scale))
        Z = np.concatenate([working((dataset.X[b], dataset.Y[b], np.empty(0)))[1] for b in blocks])
        whole = all_rows.whole.mapped(working) if all_rows.whole and number == ROUNDS else None
        with _progress.part(number, 1 + ROUNDS):
            scoring = searcher.for_dataset(replace(dataset, Y=Z, loss=Squared()), config, whole)
            last = select_by_components(scoring, scale)
    out_of_fold = OutOfFold(searcher.folds)
    constant = constants(out_of_fold)
    return replace(
        last,
        link=last.link if last.rank else constant_link(all_rows),
        out_of_fold=out_of_fold,
        rank_outputs=[constant, *last.rank_outputs[1:]] if last.rank else [constant] * 2,
        linear_predictions=first.linear_predictions,
    )


def _working(
    network: Network, of_counts: bool, loss: Poisson, no_rows: Dataset, block: Block
) -> Block:
    """The block with z for targets, in the loss's units. `network` gives mu or log(mu)."""
    (X, Y, weights), s = block, np.array(loss.variation)
    F = network.predict(replace(no_rows, X=X).inputs(slice(None)))
    mu = np.maximum(1 + s * F, LEAST_START) if of_counts else loss.curvature(F, Y)
    return X, (np.log(mu) + (1 + s * Y - mu) / np.maximum(mu, LEAST_DIVISOR)) / s, weights
