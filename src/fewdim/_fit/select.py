"""From folds to one reduced network, in scaled units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fewdim import _progress
from fewdim._fit.checks import gradient_disagreements, linear_predictions
from fewdim._fit.compression import Compression
from fewdim._fit.config import Options
from fewdim._fit.ensemble import fold_average
from fewdim._fit.projection import DIRECTIONS, SubspaceProjector, on_inputs
from fewdim._fit.rank import formula_if_as_good, rank_path, select_rank
from fewdim._fit.rare import with_rare_categories
from fewdim._fit.refit import refit
from fewdim._fit.scarce import on_divided_folds
from fewdim._fit.search import HyperparameterSearch
from fewdim._fit.validation import CrossValidator, OutOfFold
from fewdim._fit.workers import Workers
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._solvers.problem import Sample
from fewdim._solvers.train import Stage

# A sparse model drops the inputs that together are worth under this fraction of its error.
WEAK_INPUT_TOLERANCE = 0.04
# Like a network with gates, these choose among the inputs.
SPARSE_KINDS = "random features", "few inputs", "sparse quadratic"


@dataclass(frozen=True)
class Selection:
    """The model is ``link(x @ subspace.basis[:, :rank])``. `stage` made its best network."""

    rank: int
    link: Network
    subspace: ActiveSubspace
    stage: Stage
    out_of_fold: OutOfFold
    #: The held-out outputs at each rank from 0, and the predictions of a linear fit.
    rank_outputs: list[Array]
    linear_predictions: Array
    #: For outputs whose given gradients disagree with their values, by what factor.
    gradient_ratios: dict[int, float]
    #: Gives each fold's counterpart of `network`, which only a fit of several outputs asks for.
    fold_networks: Callable[[], list[Network]]

    @property
    def network(self) -> Network:
        """The model, on the scaled inputs."""
        return on_inputs(self.link, self.subspace)

    @property
    def F(self) -> Array:
        """The held-out outputs at the chosen rank."""
        return self.rank_outputs[self.rank]


def select(
    all_rows: Sample, compression: Compression, options: Options, workers: Workers, seed: int
) -> Selection:
    """Search, choose an ensemble and a rank, refit on all the rows, and project."""
    config, folds = options.config, compression.folds
    out_of_fold = OutOfFold(folds)
    validator = CrossValidator(out_of_fold, workers, seed, config)
    candidates = HyperparameterSearch(validator, compression.all_rows, options).run()
    searched = sorted(candidates, key=lambda c: c.loss)
    out_of_fold, candidates, options = on_divided_folds(validator, candidates, options)
    folds = out_of_fold.folds
    _progress.report(0.9)
    results = rank_path(formula_if_as_good(candidates, out_of_fold, config), out_of_fold, options)
    rank = select_rank(results, out_of_fold) if options.rank is None else options.rank
    ensemble = results[rank].ensemble
    rows = compression.all_rows if rank else replace(compression.all_rows, full_table=None)
    final = refit(ensemble, rows, len(folds[0].train), options, workers, seed)
    ordered = [*ensemble, *searched]
    stage = next(c.stage for c in ordered if c.stage.kind == "trained")
    linear = [out_of_fold.loss.predict(c.F) for c in candidates if c.stage.kind == "linear"]
    loss = out_of_fold.mean_loss(results[rank].F)
    network = compression.expanded(final)
    if ordered[0].hyper.gates or ordered[0].stage.kind in SPARSE_KINDS:
        projector = SubspaceProjector(network, all_rows, config)
        network = projector.drop_weak_inputs(WEAK_INPUT_TOLERANCE * loss, max(rank, 1))
    if all_rows.full_table and rank:
        network = with_rare_categories(network, rank, all_rows, config)
    projector = SubspaceProjector(network, all_rows, config, max(DIRECTIONS, len(results) - 1))

    def fold_network(k: int) -> Network:
        own = SubspaceProjector(
            fold_average(results[rank].by_fold[k], k), folds[k].train, config, max(rank, 1)
        )
        link = own.prune(rank, loss) if rank else constant_link(folds[k].train)
        return compression.expanded(on_inputs(link, own.subspace))

    return Selection(
        rank,
        projector.prune(rank, loss) if rank else constant_link(all_rows),
        projector.subspace,
        stage,
        out_of_fold,
        [result.F for result in results],
        np.concatenate(linear or [linear_predictions(fold) for fold in folds]),
        {} if all_rows.dataset.G is None else gradient_disagreements(candidates, out_of_fold),
        lambda: [fold_network(k) for k in range(len(folds))],
    )


def constant_link(sample: Sample) -> Network:
    """The link of rank 0."""
    constant = sample.best_constant()
    return Network(np.empty((0, 0)), [], np.empty((0, len(constant))), constant)
