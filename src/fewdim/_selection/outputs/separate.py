"""Fit each output alone too, and mix that with the joint fit as its held-out rows advise.

A joint fit has one penalty, which suits its noisiest outputs, and one set of units. An output that
is nearly exact, or that has directions of its own, does far better alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._selection.config import SearchConfig
from fewdim._selection.ensemble import select_ensemble
from fewdim._selection.outputs.searcher import Searcher
from fewdim._selection.outputs.union import projector_of, shared_rank, squared_errors, summed
from fewdim._selection.rank import within_noise
from fewdim._selection.select import Selection


@dataclass(frozen=True, eq=False)
class _Rival:
    """A fit's held-out predictions of one output, and their mean loss."""

    F: Array
    loss: float


def mixed_with_separate(searcher: Searcher, joint: Selection) -> Selection:
    """`joint` itself, if no output gains from a fit of its own."""
    options, folds = searcher.options, searcher.folds
    config, m = options.config, joint.F.shape[1]
    parts, mixes, out_of_fold = [joint], [np.eye(m)], joint.out_of_fold
    for j in np.flatnonzero(out_of_fold.varies).tolist():
        with _progress.part(j, m):
            alone = searcher.for_output(j).run()
        if share := _own_share(alone, joint.F[:, [j]], config):
            parts.append(alone)
            mixes.append(share * np.eye(1, m, j))
            mixes[0][j, j] -= share
    if len(parts) == 1 or not any(part.rank for part in parts):
        return joint
    if not mixes[0].any():
        parts, mixes = parts[1:], mixes[1:]

    networks = [summed(own, mixes) for own in zip(*(p.fold_networks() for p in parts), strict=True)]
    pairs = [
        (projector_of(net, f.train, options), f) for net, f in zip(networks, folds, strict=True)
    ]
    whole = np.sum([part.F @ mix for part, mix in zip(parts, mixes, strict=True)], axis=0)

    def at_rank(rank: int) -> Array:
        return np.concatenate([projector.predict(rank, fold.test.X) for projector, fold in pairs])

    rank, path = shared_rank(at_rank, whole, out_of_fold, options)
    final = projector_of(summed([p.network for p in parts], mixes), searcher.all_rows, options)
    least = np.min(out_of_fold.normalized_weights @ squared_errors(whole, out_of_fold))
    return replace(
        joint,
        rank=rank,
        link=final.prune(rank, config.prune_tolerance * least**0.5),
        subspace=final.subspace,
        stop_reasons=tuple(reason for part in parts for reason in part.stop_reasons),
        rank_outputs=path,
        fold_networks=lambda: networks,
    )


def _own_share(alone: Selection, joint: Array, config: SearchConfig) -> float:
    """The weight of an output's own fit. It is 0 if the joint fit ties with the best mixture."""
    out_of_fold = alone.out_of_fold
    own, other = (_Rival(F, out_of_fold.mean_loss(F)) for F in (alone.F, joint))
    share = select_ensemble([own, other], out_of_fold, replace(config, ensemble_size=2)).get(own, 0)
    errors, least = (out_of_fold.losses(F) for F in (joint, joint + share * (own.F - joint)))
    return 0 if within_noise(errors, least, out_of_fold, config, full_margin=False) else share
