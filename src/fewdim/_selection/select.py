"""From folds to one reduced network, in scaled units."""

from dataclasses import dataclass, replace

import numpy as np

from fewdim import _progress
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.cutting import DIRECTIONS, Cutter
from fewdim._selection.folds import Fold
from fewdim._selection.linear import linear_outputs
from fewdim._selection.options import Options
from fewdim._selection.rank import SLIGHT, fewest, ladder
from fewdim._selection.refit import refitted
from fewdim._selection.search import Search
from fewdim._selection.slopes import disagreements
from fewdim._selection.validation import HeldOut, Trials
from fewdim._selection.workers import Workers
from fewdim._solvers.problem import Sample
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
    held_out: HeldOut
    #: The held-out outputs at each rank from 0, and those of a linear fit.
    rank_outputs: list[Array]
    linear_outputs: Array
    #: For outputs whose given gradients disagree with their values, by what factor.
    gradient_ratios: dict[int, float]


def select(
    everything: Sample, folds: list[Fold], options: Options, workers: Workers, seed: int
) -> Selection:
    options = replace(options, effort=options.effort.for_rows(len(everything)))
    held_out = HeldOut(folds)
    candidates = Search(Trials(held_out, workers, seed), options).run()
    _progress.report(0.9)
    rungs = ladder(candidates, held_out, options)
    rank = fewest(rungs, held_out) if options.rank is None else options.rank
    blend = rungs[rank].blend
    network = refitted(blend, everything, len(folds[0].train), options, workers, seed)
    stage, loss = next(iter(blend)).stage, held_out.mean_loss(rungs[rank].F)
    if stage.setting.gates:
        network = Cutter(network, everything).without_idle_inputs(SLIGHT * loss, max(rank, 1))
    cutter = Cutter(network, everything, max(DIRECTIONS, len(rungs) - 1))
    if rank:
        link = cutter.lean_link(rank, DEAD_UNITS * loss**0.5)
    else:
        constant = held_out.loss.best_constant(everything.shares @ everything.Y)
        link = Network(np.empty((0, 0)), [], np.empty((0, len(constant))), constant)
    return Selection(
        rank,
        link,
        cutter.subspace,
        stage,
        held_out,
        [rung.F for rung in rungs],
        np.concatenate([linear_outputs(fold) for fold in folds]),
        {} if everything.table.G is None else disagreements(candidates, held_out),
    )
