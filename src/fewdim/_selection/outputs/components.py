"""Many outputs, such as the points of a curve, through their principal components.

Short searches on a few components at a time find the directions and the units. A ridge regression
on all those units then fits every component, and the components are folded back into the outputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import principal_axes
from fewdim._selection.config import SearchConfig
from fewdim._selection.linear import linear_predictions
from fewdim._selection.outputs.readout import (
    Basis,
    Components,
    Readout,
    Ridge,
    unit_values,
)
from fewdim._selection.outputs.searcher import Searcher
from fewdim._selection.outputs.union import constants, projector_of, shared_rank, summed
from fewdim._selection.projection import SubspaceProjector, on_inputs
from fewdim._selection.select import Selection, constant_link
from fewdim._selection.validation import OutOfFold
from fewdim._solvers.constants import TINY
from fewdim._solvers.problem import Sample

# The rows that the components are taken from. More would hardly turn the leading ones.
BASIS_ROWS = 1000
# The active subspace is that of this many standardised components, which hold nearly all the slope.
SLOPE_COMPONENTS = 32


@dataclass(frozen=True)
class _Pool:
    """The units of several searches, to be fitted to the components T of a sample.

    A unit's gain is the root of its output weights' length. Splitting a unit in two then changes
    no fit, so a fold's ensemble and the refit's larger one take the same penalties.
    """

    network: Network
    gains: Array
    sample: Sample
    T: Array

    @classmethod
    def of(cls, networks: Sequence[Network], sample: Sample, T: Array) -> Self:
        gains = []
        for network in networks:
            sizes, H = np.linalg.norm(network.a, axis=1), unit_values(network, sample.X)
            variances = sample.normalized_weights @ np.square(H - sample.normalized_weights @ H)
            gains.append(np.sqrt(sizes / (sizes @ variances + TINY)))
        network = summed(networks, [np.zeros((network.c.size, 0)) for network in networks])
        return cls(network, np.concatenate(gains), sample, T)

    def ridge(self, projector: SubspaceProjector | None = None, rank: int = 0) -> Ridge:
        """On the scaled inputs, or on a projector's first `rank` indices."""
        network, Z = self.network, self.sample.X
        if projector:
            network, Z = projector.link(rank), projector.indices(rank, Z)
        return Ridge(network, self.gains, Z, self.T, self.sample.normalized_weights)


def select_by_components(searcher: Searcher, y_scale: Array) -> Selection:
    """`y_scale` (m,) holds the outputs' standard deviations, in the user's units."""
    options, folds, all_rows = searcher.options, searcher.folds, searcher.all_rows
    config, out_of_fold = options.config, OutOfFold(folds)
    some = all_rows.subsample(BASIS_ROWS)
    rows = np.sqrt(some.normalized_weights)[:, None] * some.Y
    natural, standard = (Basis.principal(rows, s) for s in (y_scale / y_scale.max(), y_scale > 0))
    components, parts = Components(natural, standard, out_of_fold, config), []
    for number, encoder in enumerate(_searched(rows, natural, config)):
        with _progress.part(number, config.component_searches[1]):
            targets = all_rows.dataset.Y @ encoder
            parts.append(searcher.for_targets(targets, None, config.for_components()).run())
    found = [part for part in parts if part.rank] or parts[:1]
    by_fold = zip(*(part.fold_networks() for part in found), strict=True)
    pools = [
        _Pool.of(networks, fold.train, T)
        for networks, fold, T in zip(by_fold, folds, components.trained, strict=True)
    ]
    sample = all_rows.subsample(config.max_train_rows)
    final = _Pool.of([part.network for part in found], sample, components.of(sample))

    ridges = [pool.ridge() for pool in pools]
    paths = [ridge.path(fold.test.X) for ridge, fold in zip(ridges, folds, strict=True)]
    whole = components.validated(np.concatenate(paths, axis=1))
    leading = whole.decoder @ standard.encoder[:, :SLOPE_COMPONENTS]
    *projectors, last = (
        projector_of(ridge.network(whole.penalties, leading), pool.sample, options)
        for ridge, pool in zip([*ridges, final.ridge()], [*pools, final], strict=True)
    )

    def readout_at(rank: int) -> Readout:
        paths = [
            pool.ridge(projector, rank).path(projector.indices(rank, fold.test.X))
            for pool, projector, fold in zip(pools, projectors, folds, strict=True)
        ]
        return components.validated(np.concatenate(paths, axis=1))

    def link_of(pool: _Pool, projector: SubspaceProjector) -> Network:
        if not rank:
            return constant_link(pool.sample)
        return pool.ridge(projector, rank).network(chosen.penalties, chosen.decoder)

    rank, path = 0, [constants(out_of_fold)] * 2
    if found[0].rank:
        rank, path = shared_rank(lambda r: readout_at(r).F, whole.F, out_of_fold, options)
        chosen = readout_at(rank)
    return replace(
        found[0],
        rank=rank,
        link=link_of(final, last),
        subspace=last.subspace if rank else found[0].subspace,
        stop_reasons=tuple(reason for part in found for reason in part.stop_reasons),
        out_of_fold=out_of_fold,
        rank_outputs=path,
        linear_predictions=_linear(searcher, standard),
        fold_networks=lambda: [
            on_inputs(link_of(pool, p), p.subspace)
            for pool, p in zip(pools, projectors, strict=True)
        ],
    )


def _searched(rows: Array, natural: Basis, config: SearchConfig) -> Iterator[Array]:
    """For each search, the mixtures (m, k) of the outputs that are its targets.

    The first searches take the leading components in the user's units. If those leave much of the
    standardised outputs, as with two fields in different units, further ones take what is left.
    Each search's targets have a total variance of 1.
    """
    (fewest, most), k = config.component_searches, config.components_per_search
    total, covered = np.vdot(rows, rows), np.empty((len(rows), 0))
    for number in range(most):
        if number < fewest:
            mixes = natural.encoder[:, number * k : (number + 1) * k]
        else:
            span = np.linalg.qr(covered)[0]
            variances, axes = principal_axes(rows - span @ (span.T @ rows))
            if variances[:k].sum() < config.unsearched_share * total:
                return
            mixes = axes[:, :k]
        if mixes.size:
            covered = np.c_[covered, rows @ mixes]
            yield mixes / np.linalg.norm(rows @ mixes)


def _linear(searcher: Searcher, standard: Basis) -> Array:
    """The held-out predictions of a ridge regression, which a rotation of the outputs keeps."""
    targets = searcher.all_rows.dataset.Y @ standard.encoder
    folds = searcher.for_targets(targets, None, searcher.options.config).folds
    return np.asarray(np.concatenate([linear_predictions(f) for f in folds]) @ standard.decoder)
