"""Many outputs, such as the points of a curve, through their principal components.

Short searches on a few components at a time find the directions and the units. A ridge regression
on all those units then fits every component, and the components are folded back into the outputs.
Each fold takes its components from its own training rows, or they would hold its held-out noise.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fewdim import _progress
from fewdim._fit.checks import linear_predictions
from fewdim._fit.config import Options
from fewdim._fit.outputs.readout import Components, Pool, Readout, ReadoutValidation, centred_rows
from fewdim._fit.outputs.searcher import Searcher, projector_of, shared_rank, summed
from fewdim._fit.projection import SubspaceProjector, on_inputs
from fewdim._fit.select import Selection, constant_link
from fewdim._fit.validation import OutOfFold
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import principal_axes
from fewdim._solvers.losses import Poisson, Squared
from fewdim._solvers.problem import Block, Dataset

# The active subspace is that of this many standardised components, which hold nearly all the slope.
SLOPE_COMPONENTS = 32
# The components of one search, and the fewest and the most searches. Past the fewest, a search
# needs components that hold this share of the standardised outputs' variance.
COMPONENTS_PER_SEARCH, FEWEST_SEARCHES, MOST_SEARCHES = 3, 2, 4
UNSEARCHED_SHARE = 0.1
# Curves of counts get this many fits to a working response, after one to the counts themselves.
SCORING_ROUNDS = 2
# As shares of an output's mean count: the least mu that the first fit may give, and the least that
# a step is divided by.
LEAST_START, LEAST_DIVISOR = 0.05, 0.3


def select_by_components(searcher: Searcher, scale: Array) -> Selection:
    """`scale` (m,) holds the outputs' natural sizes: their standard deviations, for a curve."""
    options, folds, all_rows = searcher.options, searcher.folds, searcher.all_rows
    config, out_of_fold = options.config, OutOfFold(folds)
    sample, parts = all_rows.subsample(config.max_train_rows), []
    components = Components.of(sample, scale)
    for number, mixes in enumerate(_searched(centred_rows(sample)[1], components)):
        with _progress.part(number, MOST_SEARCHES):
            parts.append(searcher.for_mixtures(mixes, config.for_components()).run())
    found = [part for part in parts if part.rank] or parts[:1]
    by_fold = zip(*(part.fold_networks() for part in found), strict=True)
    pools = [
        Pool.of(networks, fold.train, Components.of(fold.train, scale))
        for networks, fold in zip(by_fold, folds, strict=True)
    ]
    final = Pool.of([part.network for part in found], sample, components)
    targets = [pool.components.encode(fold.test.Y) for pool, fold in zip(pools, folds, strict=True)]
    validation = ReadoutValidation(out_of_fold, targets)
    unprojected = validation.best_readout(pools)
    *projectors, last = (_projector(pool, unprojected, options) for pool in [*pools, final])

    def pools_at(rank: int) -> list[Pool]:
        return [pool.projected(p, rank) for pool, p in zip(pools, projectors, strict=True)]

    def at_rank(rank: int) -> Array:
        return validation.best_readout(pools_at(rank)).F

    def fold_networks() -> list[Network]:
        links = [constant_link(fold.train) for fold in folds]
        links = [pool.fitted(chosen) for pool in pools_at(rank)] if rank else links
        return [on_inputs(link, p.subspace) for link, p in zip(links, projectors, strict=True)]

    rank, path, link = 0, [out_of_fold.constants()] * 2, constant_link(all_rows)
    if found[0].rank:
        rank, path = shared_rank(at_rank, unprojected.F, out_of_fold, options.rank)
        chosen, final = validation.best_readout(pools_at(rank)), final.projected(last, rank)
        # A prior that stays the same weighs less against more rows.
        share = len(folds[0].train) / (
            all_rows.full_table.n_rows if all_rows.full_table else len(all_rows)
        )
        eased = replace(chosen, penalties=chosen.penalties * share)
        link = final.fitted(eased, final.ridge_on(all_rows))
    return replace(
        found[0],
        rank=rank,
        link=link,
        subspace=last.subspace if rank else found[0].subspace,
        out_of_fold=out_of_fold,
        rank_outputs=path,
        linear_predictions=_linear(searcher, components),
        fold_networks=fold_networks,
    )


def _searched(rows: Array, components: Components) -> Iterator[Array]:
    """For each search, the mixtures (m, k) of the outputs that are its targets.

    The first searches take the leading natural components. If those leave much of the standardised
    outputs, as with two fields in different units, further ones take what is left. Each search's
    targets have a total variance of 1 on the centred `rows`.
    """
    k, total, covered = COMPONENTS_PER_SEARCH, np.vdot(rows, rows), np.empty((len(rows), 0))
    for number in range(MOST_SEARCHES):
        if number < FEWEST_SEARCHES:
            mixes = components.natural.encoder[:, number * k : (number + 1) * k]
        else:
            span = np.linalg.qr(covered)[0]
            variances, axes = principal_axes(rows - span @ (span.T @ rows))
            if variances[:k].sum() < UNSEARCHED_SHARE * total:
                return
            mixes = axes[:, :k]
        if (mixes := mixes[:, mixes.any(axis=0)]).size:
            covered = np.c_[covered, rows @ mixes]
            yield mixes / np.linalg.norm(rows @ mixes)


def _projector(pool: Pool, readout: Readout, options: Options) -> SubspaceProjector:
    leading = pool.components.standard.encoder[:, :SLOPE_COMPONENTS]
    return projector_of(summed([pool.fitted(readout)], [leading]), pool.sample, options)


def _linear(searcher: Searcher, components: Components) -> Array:
    """The held-out predictions of a ridge regression, which a rotation of the outputs keeps."""
    (encoder, decoder), mean = components.standard, components.mean
    folds = searcher.for_mixtures(encoder, searcher.options.config).folds
    T = np.concatenate([linear_predictions(fold) for fold in folds])
    return np.asarray((T - mean @ encoder) @ decoder + mean)


def select_counts(searcher: Searcher, loss: Poisson, y_scale: Array) -> Selection:
    """Curves of counts, whose standard deviations are `y_scale` (m,), by Fisher's scoring.

    With a count y and its mean mu from the last fit, that regresses ``z = log(mu) + (y - mu) / mu``
    on the inputs, and weighs each value by mu. Components can only weigh whole outputs, so each
    gets its mean count, and the step is shortened where mu is far under that and z would be wild.
    """
    all_rows, config = searcher.all_rows, searcher.options.config
    dataset, no_rows = all_rows.dataset, all_rows.dataset.part(all_rows.rows[:0])
    scale = np.sqrt(y_scale * loss.variation)  # this makes Poisson's noise even along the curve
    with _progress.part(0, 1 + SCORING_ROUNDS):
        plain = searcher.for_dataset(replace(dataset, loss=Squared()), config)
        first = last = select_by_components(plain, scale)
    for number in range(1, 1 + SCORING_ROUNDS):
        if not last.rank:
            break
        working = partial(_working, last.network, last is first, loss, no_rows)
        blocks = row_blocks(len(dataset.X), dataset.n_inputs + len(scale))
        Z = np.concatenate([working((dataset.X[b], dataset.Y[b], np.empty(0)))[1] for b in blocks])
        full_table = (
            all_rows.full_table.mapped(working)
            if all_rows.full_table and number == SCORING_ROUNDS
            else None
        )
        with _progress.part(number, 1 + SCORING_ROUNDS):
            scoring = searcher.for_dataset(
                replace(dataset, Y=Z, loss=Squared()), config, full_table
            )
            last = select_by_components(scoring, scale)
    out_of_fold = OutOfFold(searcher.folds)
    constant = out_of_fold.constants()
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
