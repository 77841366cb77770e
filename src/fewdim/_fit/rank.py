"""Score each number of directions on the held-out rows, and choose the lowest that is enough.

A simpler model is as good as the best if its held-out error exceeds the best's by under a margin.
There are two bounds on what chance can explain: one standard error of the best's error, and the
`luck` of choosing the best. A lower rank may lose the smaller, and a constant the larger.
"""

from dataclasses import dataclass

import numpy as np

from fewdim._fit.config import Options, SearchConfig
from fewdim._fit.ensemble import Ensemble, fold_average, select_ensemble
from fewdim._fit.projection import SubspaceProjector
from fewdim._fit.validation import CLEAR_RATIO, EXACT_LOSS, Candidate, OutOfFold
from fewdim._math.arrays import Array

# Ranks are scored up to this one, for as long as the mean squared gradient in the directions that
# are left is at least this fraction of the held-out loss. Less cannot change the choice.
MAX_SCORED_RANK, WEAKEST_DIRECTIONS = 48, 0.02
# Choosing an ensemble fits it to the held-out values as about this many parameters would.
CHOSEN_PARAMETERS = 12
# Luck is at most this, so that a good fit to a handful of groups still beats a constant.
MOST_LUCK = 2 / 3
# However many the rows, a direction must gain this fraction of the error, or a standard error. An
# ensemble's members differ a little, which shows as further directions worth a steady few percent.
LEAST_GAIN = 0.04


@dataclass(frozen=True)
class RankResult:
    """The best ensemble when projected to one rank, and its held-out outputs."""

    ensemble: Ensemble
    F: Array


def linear_if_as_good(
    candidates: list[Candidate], out_of_fold: OutOfFold, config: SearchConfig
) -> list[Candidate]:
    """The linear fit alone if it ties with the ensemble, as a lower rank may, and else them all.

    Any other member would bend outside the data, on no evidence.
    """
    linear = [c for c in candidates if c.stage.kind == "linear"]
    best = min(c.loss for c in candidates)
    if not linear or linear[0].loss > CLEAR_RATIO * best + EXACT_LOSS:
        return candidates
    F = sum(weight * c.F for c, weight in select_ensemble(candidates, out_of_fold, config).items())
    errors, least = (
        out_of_fold.deciding_errors(np.asarray(outputs)) for outputs in (linear[0].F, F)
    )
    return linear if within_noise(errors, least, out_of_fold) else candidates


def rank_path(
    candidates: list[Candidate], out_of_fold: OutOfFold, options: Options
) -> list[RankResult]:
    """A result for each rank from 0.

    Each is the better of two projections: of the ensemble of all candidates, and of the ensemble of
    those trained at that rank or under. At a rank that the user fixed, the best single candidate
    competes too. Every fold is projected onto its own directions.
    """
    folds, config = out_of_fold.folds, options.config

    def projectors_of(ensemble: Ensemble) -> list[SubspaceProjector]:
        return [
            SubspaceProjector(fold_average(ensemble, k), fold.train, config)
            for k, fold in enumerate(folds)
        ]

    def projected(ensemble: Ensemble, projectors: list[SubspaceProjector], rank: int) -> RankResult:
        pairs = zip(projectors, folds, strict=True)
        return RankResult(ensemble, np.concatenate([p.predict(rank, f.test.X) for p, f in pairs]))

    overall = select_ensemble(candidates, out_of_fold, config)
    projectors = projectors_of(overall)
    path = [RankResult(overall, out_of_fold.constants())]

    d = folds[0].train.dataset.n_inputs
    trained = {c.hyper.rank for c in candidates if c.hyper.rank <= d}
    threshold = WEAKEST_DIRECTIONS * min(c.loss for c in overall)
    tails = (np.square(p.subspace.singular_values)[::-1].cumsum() for p in projectors)
    found = max(int((tail > threshold).sum()) for tail in tails)
    top = max(min(found, MAX_SCORED_RANK), options.rank or 0, *trained)
    for rank in range(1, min(top + 1, d) + 1):
        choices = [projected(overall, projectors, rank)]
        if rank in trained:
            within = [c for c in candidates if c.hyper.rank <= rank]
            own = select_ensemble(within, out_of_fold, config)
            choices.append(projected(own, projectors_of(own), rank))
        if rank in trained and rank == options.rank:
            # A rank that is too low has several good subspaces, and no projection keeps them all.
            best = min((c for c in candidates if c.hyper.rank == rank), key=lambda c: c.loss)
            choices.append(projected({best: 1.0}, projectors_of({best: 1.0}), rank))
        path.append(min(choices, key=lambda choice: out_of_fold.mean_loss(choice.F)))
    return path


def select_rank(path: list[RankResult], out_of_fold: OutOfFold) -> int:
    """The lowest rank whose held-out score is as good as the best.

    Accuracy depends on a few rows, so a classifier's may lose a whole standard error. The last rank
    of the path only shows what one more direction would give, so it is not chosen unless it is d.
    """
    path = path if len(path) > out_of_fold.folds[0].train.dataset.n_inputs else path[:-1]
    errors = [out_of_fold.deciding_errors(result.F) for result in path]
    if out_of_fold.loss.is_classification:
        # The probability of a rare class can depend on the inputs though it is never the likeliest.
        losses = [out_of_fold.losses(result.F) for result in path]
        return _lowest(errors, out_of_fold, full_margin=True) or _lowest(losses, out_of_fold)
    means = np.array(errors) @ out_of_fold.normalized_weights
    if means[0] <= (1 + luck(out_of_fold.n_clusters * out_of_fold.Y.shape[1])) * means.min():
        return 0
    return _lowest(errors, out_of_fold)


def _lowest(errors: list[Array], out_of_fold: OutOfFold, *, full_margin: bool = False) -> int:
    least = min(errors, key=lambda at_rank: out_of_fold.normalized_weights @ at_rank)
    return next(
        rank
        for rank, at_rank in enumerate(errors)
        if within_noise(at_rank, least, out_of_fold, full_margin=full_margin or not rank)
    )


def luck(n: int) -> float:
    """The fraction of its error that the best of many fits to n held-out values gains by chance."""
    return min(CHOSEN_PARAMETERS / n, MOST_LUCK)


def within_noise(
    errors: Array, least: Array, out_of_fold: OutOfFold, *, full_margin: bool = False
) -> bool:
    """Whether a simpler model, with these errors on each row, is as good as the best.

    With `full_margin` it may lose a whole standard error, even if that is more than luck.
    """
    weights, margin = out_of_fold.normalized_weights, out_of_fold.standard_error(least)
    if not full_margin:
        margin = min(margin, max(luck(out_of_fold.Y.size), LEAST_GAIN) * float(weights @ least))
    return bool(weights @ (errors - least) <= margin + EXACT_LOSS)
