"""From folds to one reduced network, in scaled units."""

from dataclasses import dataclass, replace

import numpy as np

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.folds import Fold
from fewdim._selection.gradient_check import gradient_disagreements
from fewdim._selection.linear import linear_predictions
from fewdim._selection.options import Options
from fewdim._selection.projection import DIRECTIONS, SubspaceProjector
from fewdim._selection.rank import SLIGHT, rank_path, select_rank
from fewdim._selection.refit import refit
from fewdim._selection.search import HyperparameterSearch
from fewdim._selection.validation import CrossValidator, OutOfFold
from fewdim._selection.workers import Workers
from fewdim._solvers.problem import Sample
from fewdim._solvers.result import StopReason
from fewdim._solvers.train import Stage

# Units count as dead if together they move the prediction by this share of its error, at most.
DEAD_UNITS = 0.01


@dataclass(frozen=True)
class Selection:
    """The model is ``link(x @ subspace.basis[:, :rank])``, and `stage` that of its best part."""

    rank: int
    link: Network
    subspace: ActiveSubspace
    stage: Stage
    stop_reasons: tuple[StopReason, ...]
    out_of_fold: OutOfFold
    #: The held-out outputs at each rank from 0, and the predictions of a linear fit.
    rank_outputs: list[Array]
    linear_predictions: Array
    #: For outputs whose given gradients disagree with their values, by what factor.
    gradient_ratios: dict[int, float]


def select(
    all_rows: Sample, folds: list[Fold], options: Options, workers: Workers, seed: int
) -> Selection:
    options = replace(options, effort=options.effort.for_rows(len(all_rows)))
    out_of_fold = OutOfFold(folds)
    candidates = HyperparameterSearch(CrossValidator(out_of_fold, workers, seed), options).run()
    _progress.report(0.9)
    results = rank_path(candidates, out_of_fold, options)
    rank = select_rank(results, out_of_fold) if options.rank is None else options.rank
    ensemble = results[rank].ensemble
    network, reasons = refit(ensemble, all_rows, len(folds[0].train), options, workers, seed)
    stage, loss = next(iter(ensemble)).stage, out_of_fold.mean_loss(results[rank].F)
    if stage.hyper.gates:
        network = SubspaceProjector(network, all_rows).drop_weak_inputs(SLIGHT * loss, max(rank, 1))
    projector = SubspaceProjector(network, all_rows, max(DIRECTIONS, len(results) - 1))
    if rank:
        link = projector.prune(rank, DEAD_UNITS * loss**0.5)
    else:
        constant = all_rows.best_constant()
        link = Network(np.empty((0, 0)), [], np.empty((0, len(constant))), constant)
    return Selection(
        rank,
        link,
        projector.subspace,
        stage,
        reasons,
        out_of_fold,
        [result.F for result in results],
        np.concatenate([linear_predictions(fold) for fold in folds]),
        {} if all_rows.dataset.G is None else gradient_disagreements(candidates, out_of_fold),
    )
