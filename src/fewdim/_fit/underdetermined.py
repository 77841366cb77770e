"""A second search, for a table whose rows barely determine a subspace.

There a fifth of the rows can decide whether the subspace is found at all, so the folds are divided
and each holds out only a few. Every fold searches from scratch, on its own training rows.
"""

from dataclasses import replace

import numpy as np

from fewdim._fit.config import Options
from fewdim._fit.validation import CLEAR_RATIO, Candidate, CrossValidator, OutOfFold, StageId
from fewdim._math.arrays import Array
from fewdim._solvers.problem import Fold, Hyperparameters, Sample
from fewdim._solvers.restarts.hopping import ALPHAS, UNITS
from fewdim._solvers.train import Job, Stage

# A rank is searched if the rows for each coordinate of its subspace are in this range. With fewer,
# wrong subspaces fit as well. With more, the paths find the right one.
ROWS_PER_COORDINATE = 1.4, 3.0
# The time grows with the cube of the rows, so there may be at most this many.
MAX_RESTART_ROWS = 130
# A held-out loss under this shows that the main directions are found already.
RESTART_LOSS = 0.1
# The folds are divided into about this many, so that each trains on nearly all the rows.
RESTART_FOLDS = 15


def restarts_if_better(
    validator: CrossValidator, candidates: list[Candidate], options: Options
) -> tuple[OutOfFold, list[Candidate], Options]:
    """What to choose the model from: the folds, the candidates and the options.

    A candidate from restarts trains on more rows than the others did, so it has to win clearly. It
    then stands alone, and its rank is fixed: the few folds that miss the subspace would decide
    between projections of it, and the search on all the rows misses less often than they do.
    """
    given = validator.out_of_fold
    best, chosen = min(candidates, key=lambda c: c.loss), (given, candidates, options)
    if not (ranks := barely_determined_ranks(given.folds[0], options)):
        return chosen
    folds, places = divided(given.folds, RESTART_FOLDS)
    out_of_fold, rival, least = OutOfFold(folds), given.losses(best.F)[places], best.loss
    for rank in ranks:
        if least < RESTART_LOSS:
            break
        found = _raced(rank, out_of_fold, rival, validator)
        if found and CLEAR_RATIO * found.loss < least:
            chosen = out_of_fold, [found], replace(options, rank=rank)
            rival, least = out_of_fold.losses(found.F), found.loss
    return chosen


def barely_determined_ranks(fold: Fold, options: Options) -> list[int]:
    """The ranks r to search: those with just enough rows for a subspace's r (d - r) coordinates."""
    config, dataset = options.config, fold.train.dataset
    n, d = len(fold.train) + len(fold.test), int(dataset.varies.sum())
    plain = dataset.loss.is_least_squares and dataset.Y.shape[1] == 1 and dataset.G is None
    if not plain or options.fixes_networks or n > MAX_RESTART_ROWS:
        return []
    fewest, most = ROWS_PER_COORDINATE
    ranks = [r for r in config.restart_ranks if options.rank in (None, r)]
    return [r for r in ranks if fewest * r * (d - r) <= n <= most * r * (d - r)]


def divided(folds: list[Fold], count: int) -> tuple[list[Fold], Array]:
    """About `count` folds, and the places of their held-out rows among those of `folds`.

    A fold's held-out clusters are dealt into parts, and each part is held out alone. The first
    parts of all the folds come first. The caller's own splits may have reasons that the clusters
    do not show, such as time, so they stay whole.
    """
    starts = np.cumsum([0, *(len(fold.test) for fold in folds)])
    parts, result, places = max(count // len(folds), 1), [], []
    for part in range(parts):
        for fold, start in zip(folds, starts, strict=False):
            turns = np.unique(fold.clusters, return_inverse=True)[1] % parts * fold.is_random
            train, test, held = fold.train, fold.test, turns == part
            if held.any():
                rows = np.r_[train.rows, test.rows[~held]]
                more = Sample(train.dataset, rows, np.r_[train.weights, test.weights[~held]])
                fewer = Sample(test.dataset, test.rows[held], test.weights[held])
                result.append(Fold(more, fewer, fold.clusters[held]))
                places.append(start + np.flatnonzero(held))
    return result, np.concatenate(places)


def _raced(
    rank: int, out_of_fold: OutOfFold, rival: Array, validator: CrossValidator
) -> Candidate | None:
    """Search on every fold, but give up if the first third trail the row losses of `rival`.

    One fold that misses the subspace can spoil their mean, so they must trail on most rows too.
    """
    stage = Stage(Hyperparameters(3, ALPHAS[-1], 0.0, rank=rank), UNITS, 0, kind="restarts")
    stage_id, folds = StageId(f"restarts at rank {rank}", 0), out_of_fold.folds
    jobs = [
        Job(stage, None, fold.train, stage_id.seed(validator.seed, k), validator.config)
        for k, fold in enumerate(folds)
    ]
    first = OutOfFold(folds[: max(len(folds) // 3, 1)])
    runs = validator.workers(jobs[: len(first.folds)])
    gains = rival[: len(first.Y)] - first.losses(first.outputs([run.layers for run in runs]))
    if first.normalized_weights @ gains < 0 and np.median(gains) < 0:
        return None
    runs += validator.workers(jobs[len(runs) :]) if len(jobs) > len(runs) else []
    return out_of_fold.candidate(stage_id, stage, runs)
