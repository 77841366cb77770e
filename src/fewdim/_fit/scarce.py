"""A second look at a link that all the rows reveal, but that the folds miss.

On scarce rows a fifth of them can decide whether the subspace is found at all. So the folds are
divided, and each holds out only a few. Every fold still searches from scratch, on its own rows: a
score from folds that were started at the whole table's answer would be too good.
"""

import math
from dataclasses import replace

import numpy as np

from fewdim._fit.config import Options
from fewdim._fit.validation import CLEAR_RATIO, MISSED_RATIO, Candidate, CrossValidator, OutOfFold
from fewdim._math.arrays import Array
from fewdim._solvers.constants import TINY
from fewdim._solvers.links.fit import LinkLayers
from fewdim._solvers.problem import Fold, Sample

# A fold that misses the subspace leaves more than this held-out loss, even if it is the only one.
FOUND_LOSS = 0.05
# With more rows than this, a fifth of them seldom decides.
SCARCE_ROWS = 200
# Each divided fold may take this share of the budget for hopping.
FOLD_SHARE = 0.1
# The evidence overrules the folds if it exceeds by this many nats what their loss would give.
DECISIVE = 5.0
# A link with a leave-one-out error over this may be of the wrong family, so kinks replace it.
# Their time grows with the cube of the rows, of which there may be this many.
ROUGH_LOSS, MOST_KINK_ROWS = 0.02, 130


def on_divided_folds(
    validator: CrossValidator, candidates: list[Candidate], options: Options
) -> tuple[OutOfFold, list[Candidate], Options]:
    """What to choose the model from: the folds, the candidates and the options.

    The link trains on more rows than the other candidates did, so it has to win clearly, on the
    held-out rows or by its evidence. It then stands alone, and its rank is fixed, since the
    few folds that still miss the subspace would decide between projections of it.
    """
    out_of_fold, config = validator.out_of_fold, options.config
    given, best = (out_of_fold, candidates, options), min(candidates, key=lambda c: c.loss)
    first = next((c for c in candidates if c.stage.kind == "link"), None)
    is_allowed = config.divided_folds and options.rank != 0
    if first is None or not isinstance(first.whole, LinkLayers) or not is_allowed:
        return given
    link, n = first.whole.link, len(out_of_fold.folds[0].train) + len(out_of_fold.folds[0].test)
    if best.loss < max(MISSED_RATIO * link.loss, FOUND_LOSS) or n > SCARCE_ROWS:
        return given
    finer = OutOfFold(divided(out_of_fold.folds, config.divided_folds))
    plan = replace(first.stage.plan, doubt=1.0, budget=FOLD_SHARE * config.hopping_budget)
    is_rough = link.loss > ROUGH_LOSS and n <= MOST_KINK_ROWS
    stage = replace(first.stage, kind="kinks" if is_rough else "link", plan=plan)
    second = CrossValidator(finer, validator.workers, validator.seed, config)
    found = second.evaluate("divided", stage, whole=first.whole)

    known = max(-n / 2 * np.log(best.loss + TINY), _gain_of_heavy_tails(finer))
    rival = min(_typical_loss(F, out_of_fold) for F in (best.F, out_of_fold.constants()))
    if link.gain > known + DECISIVE or CLEAR_RATIO * _typical_loss(found.F, finer) < rival:
        return finer, [found], replace(options, rank=options.rank or link.family.rank)
    return given


def _typical_loss(F: Array, out_of_fold: OutOfFold) -> float:
    """The square of the mean absolute error, which a few folds that miss do not decide."""
    return float((out_of_fold.normalized_weights @ np.sqrt(out_of_fold.losses(F))) ** 2)


def _gain_of_heavy_tails(out_of_fold: OutOfFold) -> float:
    """The nats by which a Cauchy or Laplace distribution describes y better than a normal one.

    A link would gain as much by fitting a few outliers.
    """
    y, n = out_of_fold.Y[:, 0], len(out_of_fold.Y)
    sizes = np.abs(y - np.median(y))
    laplace = -n * np.log(2 * math.e * sizes.mean() + TINY)
    width = np.median(sizes) or sizes.mean() + TINY
    cauchy = -np.log(np.pi * (width + sizes**2 / width)).sum()
    return float(max(max(laplace, cauchy) + n / 2 * np.log(2 * np.pi * math.e * y.var() + TINY), 0))


def divided(folds: list[Fold], count: int) -> list[Fold]:
    """About `count` folds.

    A fold's held-out clusters are dealt into parts, and each part is held out alone. The caller's
    own splits may have reasons that the clusters do not show, such as time, so they stay whole.
    """
    parts, result = max(count // len(folds), 1), []
    for part in range(parts):
        for fold in folds:
            turns = np.unique(fold.clusters, return_inverse=True)[1] % parts * fold.is_random
            train, test, held = fold.train, fold.test, turns == part
            if held.any():
                rows = np.r_[train.rows, test.rows[~held]]
                more = Sample(train.dataset, rows, np.r_[train.weights, test.weights[~held]])
                fewer = Sample(test.dataset, test.rows[held], test.weights[held])
                result.append(Fold(more, fewer, fold.clusters[held]))
    return result
