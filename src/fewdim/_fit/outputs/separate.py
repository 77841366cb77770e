"""Fit each output alone too, and mix that with the joint fit as its held-out rows advise.

A joint fit has one penalty, which suits its noisiest outputs, and one set of units. An output that
is nearly exact, or that has directions of its own, does far better alone.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import diags_array

from fewdim import _progress
from fewdim._fit.config import SearchConfig
from fewdim._fit.ensemble import select_ensemble
from fewdim._fit.outputs.components import SLOPE_COMPONENTS
from fewdim._fit.outputs.readout import centred_rows
from fewdim._fit.outputs.searcher import Searcher, projector_of, shared_rank, squared_errors, summed
from fewdim._fit.projection import PROJECTION_TOLERANCE, SubspaceProjector
from fewdim._fit.rank import within_noise
from fewdim._fit.select import Selection
from fewdim._fit.validation import CLEAR_RATIO, EXACT_LOSS
from fewdim._math.arrays import Array
from fewdim._math.subspace import principal_axes
from fewdim._solvers.problem import Sample

# Past this many outputs, no fit has random features, since each would need a weight for them all.
RANDOM_FEATURE_OUTPUTS = 500
# No further output is fitted alone once this many in a row have not gained clearly.
PATIENCE = 6


@dataclass(frozen=True, eq=False)
class _Rival:
    """A fit's held-out predictions of one output, and their mean loss."""

    F: Array
    loss: float


def mixed_with_separate(searcher: Searcher, joint: Selection, own: list[int]) -> Selection:
    """`joint` itself, if none of the outputs `own` gains from a fit of its own."""
    options, folds = searcher.options, searcher.folds
    config, m = options.config, joint.F.shape[1]
    parts, mixes, out_of_fold, left = [], [], joint.out_of_fold, np.ones(m)
    own = [j for j in own if out_of_fold.varies[j]]
    if m > RANDOM_FEATURE_OUTPUTS:
        narrow = replace(options, config=replace(config, random_features=False))
        searcher = replace(searcher, options=narrow)
    joint_errors, idle = out_of_fold.normalized_weights @ squared_errors(joint.F, out_of_fold), 0
    for number, j in enumerate(_likeliest_first(own, joint_errors)):
        if idle == PATIENCE:
            break
        with _progress.part(number, len(own)):
            alone = searcher.for_output(j).run()
        error = out_of_fold.normalized_weights @ squared_errors(alone.F, alone.out_of_fold)
        idle = 0 if CLEAR_RATIO * error.item() + EXACT_LOSS < joint_errors[j] else idle + 1
        if share := _own_share(alone, joint.F[:, [j]], config):
            parts.append(alone)
            mixes.append(share * np.eye(1, m, j))
            left[j] -= share
    if not parts or not any(part.rank for part in [joint, *parts]):
        return joint
    if left.any():
        parts, mixes = [joint, *parts], [diags_array(left), *mixes]

    by_fold = zip(*(part.fold_networks() for part in parts), strict=True)
    networks = [summed(each, mixes) for each in by_fold]
    project = partial(projector_of, options=options, mixes=_leading(searcher.all_rows, own))
    pairs = [(project(net, fold.train), fold) for net, fold in zip(networks, folds, strict=True)]
    unprojected = np.sum([part.F @ mix for part, mix in zip(parts, mixes, strict=True)], axis=0)

    def at_rank(rank: int) -> Array:
        return np.concatenate([projector.predict(rank, fold.test.X) for projector, fold in pairs])

    final = project(summed([p.network for p in parts], mixes), searcher.all_rows)
    errors = out_of_fold.normalized_weights @ squared_errors(unprojected, out_of_fold)

    def spares_own(rank: int, F: Array) -> bool:
        """The held-out rows vouch only for a projection that costs what the folds' ones did."""
        held_out = out_of_fold.normalized_weights @ squared_errors(F, out_of_fold)
        usual = np.mean([_cost(p, rank, fold.train, config) for p, fold in pairs], axis=0)
        excess = _cost(final, rank, searcher.all_rows, config) - usual.clip(0)
        over = held_out - CLEAR_RATIO * errors, excess - PROJECTION_TOLERANCE * errors
        return bool(np.maximum(*over)[own].max() <= EXACT_LOSS)

    rank, path = shared_rank(at_rank, unprojected, out_of_fold, None, spares_own)
    return replace(
        joint,
        rank=rank,
        link=final.prune(rank, errors.min()),
        subspace=final.subspace,
        rank_outputs=path,
        fold_networks=lambda: networks,
    )


def _likeliest_first(own: list[int], errors: Array) -> list[int]:
    """In turn the worst and the best fitted, which may need their own directions or penalty."""
    rising = sorted(own, key=lambda j: errors[j])
    return [rising[k // 2 if k % 2 else -1 - k // 2] for k in range(len(own))]


def _leading(sample: Sample, own: list[int]) -> Array | None:
    """If the outputs are many, orthonormal mixtures that span `own` and the leading components."""
    if (m := sample.dataset.Y.shape[1]) <= SLOPE_COMPONENTS + len(own):
        return None
    axes = principal_axes(centred_rows(sample)[1])[1][:, :SLOPE_COMPONENTS]
    return np.asarray(np.linalg.qr(np.c_[np.equal.outer(np.arange(m), own), axes])[0])


def _cost(projector: SubspaceProjector, rank: int, sample: Sample, config: SearchConfig) -> Array:
    """(m,) what projecting to `rank` adds to each output's squared error on its training rows."""
    rows = sample.subsample(config.projection_rows)
    after, before = (
        np.square(rows.dataset.loss.predict(F) - rows.Y)
        for F in (projector.predict(rank, rows.X), projector.network.predict(rows.X))
    )
    return np.asarray(rows.normalized_weights @ (after - before))


def _own_share(alone: Selection, joint: Array, config: SearchConfig) -> float:
    """The weight of an output's own fit. It is 0 if the joint fit ties with the best mixture.

    Where the own fit is the better, the joint one must gain a whole standard error to have a part,
    since a few far misses of a poorer fit may not show in the held-out rows.
    """
    out_of_fold = alone.out_of_fold
    own, other = (_Rival(F, out_of_fold.mean_loss(F)) for F in (alone.F, joint))
    share = select_ensemble([own, other], out_of_fold, replace(config, ensemble_size=2)).get(own, 0)
    least = out_of_fold.losses(joint + share * (own.F - joint))
    if within_noise(out_of_fold.losses(joint), least, out_of_fold):
        return 0
    suffices = within_noise(out_of_fold.losses(own.F), least, out_of_fold, full_margin=True)
    return 1 if own.loss < other.loss and suffices else share
