"""Score each number of directions on the held-out rows, and choose the lowest that is enough.

A simpler model is as good as the best if its held-out error exceeds the best's by under a margin.
There are two bounds on what chance can explain: one standard error of the best's error, and the
`luck` of choosing the best. A lower rank may lose the smaller, and a constant the larger.
"""

from dataclasses import dataclass
from math import expm1

import numpy as np

from fewdim._fit.config import Options, SearchConfig
from fewdim._fit.ensemble import Ensemble, cross_fitted, fold_average, select_ensemble
from fewdim._fit.projection import SubspaceProjector
from fewdim._fit.validation import CLEAR_RATIO, EXACT_LOSS, TIE_RATIO, Candidate, OutOfFold
from fewdim._math.arrays import Array
from fewdim._solvers.links.families import Shape

# Ranks are scored up to this one, for as long as the mean squared gradient in the directions that
# are left is at least this fraction of the held-out loss. Less cannot change the choice.
MAX_SCORED_RANK, WEAKEST_DIRECTIONS = 48, 0.02
# The search fits the held-out values as about this many parameters would.
CHOSEN_PARAMETERS = 13
# Luck is at most this, so that a good fit to a handful of groups still beats a constant.
MOST_LUCK = 1.5
# However many the rows, a direction must gain this fraction of the error, or a standard error. An
# ensemble's members differ a little, which shows as further directions worth a steady few percent.
LEAST_GAIN = 0.04
# However few, one that gains this fraction is kept, or a standard error.
MOST_GAIN = 0.15
# A polynomial or a wave may stand alone if its held-out loss is under this.
FORMULA_LOSS = 0.1


@dataclass(frozen=True)
class RankResult:
    """The best ensemble when projected to one rank, and its held-out outputs."""

    ensemble: Ensemble
    #: What stands for it in each fold, which that fold's held-out rows had no part in choosing.
    by_fold: list[Ensemble]
    F: Array


class ProjectedEnsemble:
    """The ensemble of some candidates, with each fold's own directions."""

    def __init__(self, members: list[Candidate], out_of_fold: OutOfFold, options: Options) -> None:
        self.folds = out_of_fold.folds
        self.ensemble, self.by_fold = cross_fitted(members, out_of_fold, options.config)
        self.projectors = [
            SubspaceProjector(fold_average(own, k), self.folds[k].train, options.config)
            for k, own in enumerate(self.by_fold)
        ]

    def at(self, rank: int) -> RankResult:
        pairs = zip(self.projectors, self.folds, strict=True)
        F = np.concatenate([projector.predict(rank, fold.test.X) for projector, fold in pairs])
        return RankResult(self.ensemble, self.by_fold, F)


def formula_if_as_good(
    candidates: list[Candidate], out_of_fold: OutOfFold, config: SearchConfig
) -> list[Candidate]:
    """A formula alone if it ties with the ensemble, as a lower rank may, and else them all.

    Any other member would stray from it outside the data, on no evidence. The formulas are a plane,
    which need only come near the best candidate, and a polynomial or a wave that ties with it.
    """
    best = min(c.loss for c in candidates)
    limits = {c: CLEAR_RATIO for c in candidates if c.stage.kind == "linear"}
    limits |= {c: TIE_RATIO for c in candidates if _is_formula(c)}
    if not (near := [c for c, ratio in limits.items() if c.loss <= ratio * best + EXACT_LOSS]):
        return candidates
    ensemble = select_ensemble(candidates, out_of_fold, config)
    F = sum(weight * c.F for c, weight in ensemble.items())
    least = out_of_fold.deciding_errors(np.asarray(F))
    ties = ([c] for c in near if within_noise(out_of_fold.deciding_errors(c.F), least, out_of_fold))
    return next(ties, candidates)


def _is_formula(candidate: Candidate) -> bool:
    """Any smooth function is near some polynomial, so that must also leave little unexplained."""
    family = candidate.stage.plan.family
    is_exact_family = family is not None and family.shape in (Shape.POLYNOMIAL, Shape.WAVE)
    is_formula = is_exact_family or candidate.stage.kind in ("quadratic", "sparse quadratic")
    return is_formula and candidate.loss < FORMULA_LOSS


def rank_path(
    candidates: list[Candidate], out_of_fold: OutOfFold, options: Options
) -> list[RankResult]:
    """A result for each rank from 0.

    Each is the better of two projections: of the ensemble of all candidates, and of the ensemble of
    those trained at that rank or under. At a rank that the user fixed, the best single candidate
    competes too. Every fold is projected onto its own directions.
    """
    overall = ProjectedEnsemble(candidates, out_of_fold, options)
    path = [RankResult(overall.ensemble, overall.by_fold, out_of_fold.constants())]

    d = out_of_fold.folds[0].train.dataset.n_inputs
    trained = {c.hyper.rank for c in candidates if c.hyper.rank <= d}
    threshold = WEAKEST_DIRECTIONS * min(c.loss for c in overall.ensemble)
    tails = (np.square(p.subspace.singular_values)[::-1].cumsum() for p in overall.projectors)
    found = max(int((tail > threshold).sum()) for tail in tails)
    top = max(min(found, MAX_SCORED_RANK), options.rank or 0, *trained)
    for rank in range(1, min(top + 1, d) + 1):
        choices = [overall.at(rank)]
        if rank in trained:
            within = [c for c in candidates if c.hyper.rank <= rank]
            choices.append(ProjectedEnsemble(within, out_of_fold, options).at(rank))
        if rank in trained and rank == options.rank:
            # A rank that is too low has several good subspaces, and no projection keeps them all.
            best = min((c for c in candidates if c.hyper.rank == rank), key=lambda c: c.loss)
            choices.append(ProjectedEnsemble([best], out_of_fold, options).at(rank))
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
    return min(expm1(CHOSEN_PARAMETERS / n), MOST_LUCK)


def within_noise(
    errors: Array, least: Array, out_of_fold: OutOfFold, *, full_margin: bool = False
) -> bool:
    """Whether a simpler model, with these errors on each row, is as good as the best.

    With `full_margin` it may lose a whole standard error, even if that is more than luck.
    """
    weights, margin = out_of_fold.normalized_weights, out_of_fold.standard_error(least)
    if not full_margin:
        margin = min(
            margin,
            np.clip(luck(out_of_fold.Y.size), LEAST_GAIN, MOST_GAIN) * float(weights @ least),
        )
    return bool(weights @ (errors - least) <= margin + EXACT_LOSS)
