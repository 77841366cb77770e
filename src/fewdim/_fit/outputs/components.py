"""Many outputs, such as the points of a curve, through their principal components.

Short searches on a few components at a time find the directions and the units. A ridge regression
on all those units then fits every component, and the components are folded back into the outputs.
Each fold takes its components from its own training rows, or they would hold its held-out noise.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fewdim import _progress
from fewdim._fit.config import SearchConfig
from fewdim._fit.linear import linear_predictions
from fewdim._fit.options import Options
from fewdim._fit.outputs.basis import Components, centred_rows
from fewdim._fit.outputs.readout import Pool, Readout, Validation
from fewdim._fit.outputs.searcher import Searcher
from fewdim._fit.outputs.union import constants, projector_of, shared_rank, summed
from fewdim._fit.projection import SubspaceProjector, on_inputs
from fewdim._fit.select import Selection, constant_link
from fewdim._fit.validation import OutOfFold
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import principal_axes

# The active subspace is that of this many standardised components, which hold nearly all the slope.
SLOPE_COMPONENTS = 32


def select_by_components(searcher: Searcher, scale: Array) -> Selection:
    """`scale` (m,) holds the outputs' natural sizes: their standard deviations, for a curve."""
    options, folds, all_rows = searcher.options, searcher.folds, searcher.all_rows
    config, out_of_fold = options.config, OutOfFold(folds)
    sample, parts = all_rows.subsample(config.max_train_rows), []
    components = Components.of(sample, scale)
    for number, mixes in enumerate(_searched(centred_rows(sample)[1], components, config)):
        with _progress.part(number, config.component_searches[1]):
            parts.append(searcher.for_mixtures(mixes, config.for_components()).run())
    found = [part for part in parts if part.rank] or parts[:1]
    by_fold = zip(*(part.fold_networks() for part in found), strict=True)
    pools = [
        Pool.of(networks, fold.train, Components.of(fold.train, scale))
        for networks, fold in zip(by_fold, folds, strict=True)
    ]
    final = Pool.of([part.network for part in found], sample, components)
    targets = [pool.components.encode(fold.test.Y) for pool, fold in zip(pools, folds, strict=True)]
    validation = Validation(out_of_fold, targets, config)
    whole = validation.best_readout(pools)
    *projectors, last = (_projector(pool, whole, options) for pool in [*pools, final])

    def pools_at(rank: int) -> list[Pool]:
        return [pool.projected(p, rank) for pool, p in zip(pools, projectors, strict=True)]

    def fold_networks() -> list[Network]:
        links = [constant_link(fold.train) for fold in folds]
        links = [pool.fitted(chosen) for pool in pools_at(rank)] if rank else links
        return [on_inputs(link, p.subspace) for link, p in zip(links, projectors, strict=True)]

    rank, path, link = 0, [constants(out_of_fold)] * 2, constant_link(all_rows)
    if found[0].rank:
        rank, path = shared_rank(
            lambda r: validation.best_readout(pools_at(r)).F, whole.F, out_of_fold, options
        )
        chosen, final = validation.best_readout(pools_at(rank)), final.projected(last, rank)
        # A prior that stays the same weighs less against more rows.
        share = len(folds[0].train) / (all_rows.whole.n_rows if all_rows.whole else len(all_rows))
        eased = replace(chosen, penalties=chosen.penalties * share)
        link = final.fitted(eased, final.ridge_on(all_rows))
    return replace(
        found[0],
        rank=rank,
        link=link,
        subspace=last.subspace if rank else found[0].subspace,
        stop_reasons=tuple(reason for part in found for reason in part.stop_reasons),
        out_of_fold=out_of_fold,
        rank_outputs=path,
        linear_predictions=_linear(searcher, components),
        fold_networks=fold_networks,
    )


def _searched(rows: Array, components: Components, config: SearchConfig) -> Iterator[Array]:
    """For each search, the mixtures (m, k) of the outputs that are its targets.

    The first searches take the leading natural components. If those leave much of the standardised
    outputs, as with two fields in different units, further ones take what is left. Each search's
    targets have a total variance of 1 on the centred `rows`.
    """
    (fewest, most), k = config.component_searches, config.components_per_search
    total, covered = np.vdot(rows, rows), np.empty((len(rows), 0))
    for number in range(most):
        if number < fewest:
            mixes = components.natural.encoder[:, number * k : (number + 1) * k]
        else:
            span = np.linalg.qr(covered)[0]
            variances, axes = principal_axes(rows - span @ (span.T @ rows))
            if variances[:k].sum() < config.unsearched_share * total:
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
