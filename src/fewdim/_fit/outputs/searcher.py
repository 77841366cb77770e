"""Several searches on one table's folds, the sum of their networks, and the rank that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fewdim._fit.compression import compress
from fewdim._fit.config import Options, SearchConfig
from fewdim._fit.projection import DIRECTIONS, SubspaceProjector
from fewdim._fit.rank import MAX_SCORED_RANK, within_noise
from fewdim._fit.select import Selection, select
from fewdim._fit.validation import CLEAR_RATIO, EXACT_LOSS, OutOfFold
from fewdim._fit.workers import worker_pool
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.losses import Poisson
from fewdim._solvers.problem import Block, Dataset, Fold, FullTable, Sample

# A projection holds a few arrays of a value for each row and unit. Each has at most this many.
UNIT_VALUES = 10**7
# A lower rank may leave no more than the rest of this share of the outputs clearly worse.
GUARDED_OUTPUTS = 0.98


@dataclass(frozen=True)
class Searcher:
    all_rows: Sample
    folds: list[Fold]
    options: Options
    n_jobs: int | None
    device: str
    seed: int

    def run(self) -> Selection:
        """One search, for all the targets at once."""
        options = self.options
        compression = compress(self.all_rows, self.folds, options.rank or 0, options.config)
        with worker_pool(self.n_jobs, self.device, compression.folds[0].train.dataset) as workers:
            return select(self.all_rows, compression, options, workers, self.seed)

    def for_output(self, j: int) -> Self:
        """The same rows and folds, with output j alone."""
        dataset, full_table = self.all_rows.dataset, self.all_rows.full_table
        G, loss, alone = dataset.G, dataset.loss, np.eye(dataset.Y.shape[1], 1, -j)
        G = None if G is None or np.isnan(G[:, j]).all() else G[:, [j]]
        loss = Poisson((loss.variation[j],)) if isinstance(loss, Poisson) else loss
        cheap = dataset.cheap and replace(dataset.cheap, columns=dataset.cheap.columns[j : j + 1])
        dataset = replace(dataset, Y=dataset.Y[:, [j]], G=G, loss=loss, cheap=cheap)
        return self.for_dataset(dataset, self.options.config, _mixed(full_table, alone))

    def for_mixtures(self, mixes: Array, config: SearchConfig) -> Self:
        """The same, with the targets ``Y @ mixes``."""
        dataset = replace(self.all_rows.dataset, Y=self.all_rows.dataset.Y @ mixes, cheap=None)
        return self.for_dataset(dataset, config, _mixed(self.all_rows.full_table, mixes))

    def for_dataset(
        self, dataset: Dataset, config: SearchConfig, full_table: FullTable | None = None
    ) -> Self:
        """The same, in a dataset that has other targets."""
        folds = [
            replace(
                f, train=replace(f.train, dataset=dataset), test=replace(f.test, dataset=dataset)
            )
            for f in self.folds
        ]
        all_rows = replace(self.all_rows, dataset=dataset, full_table=full_table)
        # On divided folds the searches could not be compared row by row.
        options = replace(self.options, config=replace(config, divided_folds=0))
        return replace(self, all_rows=all_rows, folds=folds, options=options)


def _mixed(full_table: FullTable | None, mixes: Array) -> FullTable | None:
    return None if full_table is None else full_table.mapped(partial(_mixed_block, mixes))


def _mixed_block(mixes: Array, block: Block) -> Block:
    X, Y, weights = block
    return X, Y @ mixes, weights


def summed(networks: Sequence[Network], mixes: Sequence[Array]) -> Network:
    """``sum_k networks[k](x) @ mixes[k]``, as one network. A mix may be a sparse array."""
    pairs = list(zip(networks, mixes, strict=True))
    return Network(
        np.concatenate([network.W for network in networks]),
        np.concatenate([network.b for network in networks]),
        np.concatenate([network.a @ mix for network, mix in pairs]),
        sum(network.c @ mix for network, mix in pairs),
        softness=np.concatenate([network.softness for network in networks]),
    )


def projector_of(
    network: Network, sample: Sample, options: Options, mixes: Array | None = None
) -> SubspaceProjector:
    rows = sample.subsample(UNIT_VALUES // max(len(network.b), 1))
    directions = max(DIRECTIONS, options.rank or 0)
    return SubspaceProjector(network, rows, options.config, directions, mixes)


def shared_rank(
    at_rank: Callable[[int], Array],
    unprojected: Array,
    out_of_fold: OutOfFold,
    rank: int | None,
    allows: Callable[[int, Array], bool] = lambda *_: True,
) -> tuple[int, list[Array]]:
    """The lowest allowed rank that ties with no projection, and held-out outputs to one more.

    `unprojected` holds those outputs as they are. Each output's errors count relative to its own
    there, so a direction is kept even if only an output that is nearly exact needs it. `allows` is
    given a rank and its held-out outputs. A `rank` that the user fixed is kept.
    """
    d = out_of_fold.folds[0].train.dataset.n_inputs
    path = [out_of_fold.constants()]
    while len(path) <= min(d, MAX_SCORED_RANK + 1 if rank is None else rank + 1):
        path.append(F := at_rank(len(path)))
        if rank is None and _ties(F, unprojected, out_of_fold) and allows(len(path) - 1, F):
            rank = len(path) - 1
    return len(path) - 1 if rank is None else rank, path


def squared_errors(F: Array, out_of_fold: OutOfFold) -> Array:
    """(rows, m) those of the predictions that the held-out outputs F stand for."""
    return np.asarray(np.square(out_of_fold.loss.predict(F) - out_of_fold.Y))


def _ties(F: Array, unprojected: Array, out_of_fold: OutOfFold) -> bool:
    weights = out_of_fold.normalized_weights
    errors, least = (squared_errors(each, out_of_fold) + EXACT_LOSS for each in (F, unprojected))
    own = weights @ least
    # Among thousands of outputs some would lose this much by chance, so a few may.
    if np.quantile(weights @ errors / own, GUARDED_OUTPUTS) > CLEAR_RATIO:
        return False
    errors, least = errors @ (1 / own) / len(own), least @ (1 / own) / len(own)
    return within_noise(errors, least, out_of_fold)
