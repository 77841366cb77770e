"""Searches on one table's rows and folds, each for targets of its own."""

from dataclasses import dataclass, replace
from typing import Self

from fewdim._math.arrays import Array
from fewdim._selection.compression import compress
from fewdim._selection.config import SearchConfig
from fewdim._selection.folds import Fold
from fewdim._selection.options import Options
from fewdim._selection.select import Selection, select
from fewdim._selection.workers import worker_pool
from fewdim._solvers.problem import Sample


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

    def for_targets(self, Y: Array, G: Array | None, config: SearchConfig) -> Self:
        """The same rows and folds, with other scaled targets Y (n, k) and their gradients G."""
        dataset = replace(self.all_rows.dataset, Y=Y, G=G)
        folds = [
            replace(
                f, train=replace(f.train, dataset=dataset), test=replace(f.test, dataset=dataset)
            )
            for f in self.folds
        ]
        all_rows = replace(self.all_rows, dataset=dataset)
        # Restarts divide the folds, and the searches could then not be compared row by row.
        options = replace(self.options, config=replace(config, restart_ranks=()))
        return replace(self, all_rows=all_rows, folds=folds, options=options)
