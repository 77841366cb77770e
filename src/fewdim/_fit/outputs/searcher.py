"""Searches on one table's rows and folds, each for targets of its own."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fewdim._fit.compression import compress
from fewdim._fit.config import SearchConfig
from fewdim._fit.folds import Fold
from fewdim._fit.options import Options
from fewdim._fit.select import Selection, select
from fewdim._fit.workers import worker_pool
from fewdim._math.arrays import Array
from fewdim._solvers.full_table import Block, FullTable
from fewdim._solvers.losses import Poisson
from fewdim._solvers.problem import Dataset, Sample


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
        dataset, whole = self.all_rows.dataset, self.all_rows.whole
        G, loss, alone = dataset.G, dataset.loss, np.eye(dataset.Y.shape[1], 1, -j)
        G = None if G is None or np.isnan(G[:, j]).all() else G[:, [j]]
        loss = Poisson((loss.variation[j],)) if isinstance(loss, Poisson) else loss
        dataset = replace(dataset, Y=dataset.Y[:, [j]], G=G, loss=loss)
        return self.for_dataset(dataset, self.options.config, _mixed(whole, alone))

    def for_mixtures(self, mixes: Array, config: SearchConfig) -> Self:
        """The same, with the targets ``Y @ mixes``."""
        dataset = replace(self.all_rows.dataset, Y=self.all_rows.dataset.Y @ mixes)
        return self.for_dataset(dataset, config, _mixed(self.all_rows.whole, mixes))

    def for_dataset(
        self, dataset: Dataset, config: SearchConfig, whole: FullTable | None = None
    ) -> Self:
        """The same, in a dataset that has other targets."""
        folds = [
            replace(
                f, train=replace(f.train, dataset=dataset), test=replace(f.test, dataset=dataset)
            )
            for f in self.folds
        ]
        all_rows = replace(self.all_rows, dataset=dataset, whole=whole)
        # Restarts divide the folds, and the searches could then not be compared row by row.
        options = replace(self.options, config=replace(config, restart_ranks=()))
        return replace(self, all_rows=all_rows, folds=folds, options=options)


def _mixed(whole: FullTable | None, mixes: Array) -> FullTable | None:
    return None if whole is None else whole.mapped(partial(_mixed_block, mixes))


def _mixed_block(mixes: Array, block: Block) -> Block:
    X, Y, weights = block
    return X, Y @ mixes, weights
