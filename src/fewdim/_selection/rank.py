"""Score each number of directions on the held-out rows, and choose the fewest that do."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array
from fewdim._selection.ensemble import Ensemble, fold_average, select_ensemble
from fewdim._selection.options import Options
from fewdim._selection.projection import SubspaceProjector
from fewdim._selection.validation import Candidate, OutOfFold

# Ranks are scored, up to MOST_RANKS, while a direction's mean squared slope is at least WEAKEST of
# the held-out loss.
MOST_RANKS, WEAKEST = 48, 1e-3
# A lower rank may lose this many standard errors of its row-by-row difference from the best.
PAIRED_ERRORS = 0.5
# An average's parts differ a little, which shows as further directions worth a steady few percent
# of the error. A lower rank may lose that much too.
SLIGHT = 0.04
# Choosing a blend fits it to the held-out rows, as a few parameters would, and a higher rank has
# more candidates to choose from. So a lower rank may also lose LUCK / n of the error, over n
# held-out values. On planted tables of 60 to 100 rows, less leaves spurious directions. On
# smaller ones, more than MOST_LUCK drops true directions.
LUCK, MOST_LUCK = 12, 0.15
# A difference in score that counts as none.
NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class RankResult:
    """The best blend when cut to one rank, and its held-out outputs."""

    ensemble: Ensemble
    F: Array


def rank_path(
    candidates: list[Candidate], out_of_fold: OutOfFold, options: Options
) -> list[RankResult]:
    """A rung for each rank from 0.

    Each is the better of two cuts: of the blend of all candidates, and of the blend of those that
    were trained at that rank or under. At a rank that the user fixed, its best candidate alone is a
    third. Every fold is cut to its own directions.
    """
    folds, picks = out_of_fold.folds, options.effort.picks

    def cutters(ensemble: Ensemble) -> list[SubspaceProjector]:
        return [
            SubspaceProjector(fold_average(ensemble, k), fold.train) for k, fold in enumerate(folds)
        ]

    def result(ensemble: Ensemble, cuts: list[SubspaceProjector], rank: int) -> RankResult:
        pairs = zip(cuts, folds, strict=True)
        return RankResult(
            ensemble, np.concatenate([cut.predict(rank, fold.test.X) for cut, fold in pairs])
        )

    overall = select_ensemble(candidates, out_of_fold, picks)
    cuts = cutters(overall)
    constants = [fold.train.best_constant() for fold in folds]
    results = [
        RankResult(overall, np.repeat(constants, [len(fold.test) for fold in folds], axis=0))
    ]

    d, held = folds[0].train.dataset.n_inputs, {c.hyper.rank for c in candidates}
    least = WEAKEST * min(c.loss for c in overall)
    found = max(int((cut.subspace.singular_values**2 > least).sum()) for cut in cuts)
    top = max(min(found, MOST_RANKS), options.rank or 0, *(rank for rank in held if rank <= d))
    for rank in range(1, min(top + 1, d) + 1):
        choices = [result(overall, cuts, rank)]
        if rank in held:
            own = select_ensemble(
                [c for c in candidates if c.hyper.rank <= rank], out_of_fold, picks
            )
            choices.append(result(own, cutters(own), rank))
        if rank in held and rank == options.rank:
            # A rank that is too low has several good subspaces, and a blend of those cuts badly.
            alone = {
                min((c for c in candidates if c.hyper.rank == rank), key=lambda c: c.loss): 1.0
            }
            choices.append(result(alone, cutters(alone), rank))
        results.append(min(choices, key=lambda choice: out_of_fold.mean_loss(choice.F)))
    return results


def select_rank(results: list[RankResult], out_of_fold: OutOfFold) -> int:
    """The lowest rank whose held-out score is within noise of the best.

    It is never more than one standard error under the best. Rank 0 is allowed all of that, since
    the best of many fits to pure noise is a little lucky, and so is any rank's accuracy, which
    turns on a few rows. The top rung is there to show what one more direction would give, so it is
    chosen only if it is d.
    """
    results = (
        results if len(results) > out_of_fold.folds[0].train.dataset.n_inputs else results[:-1]
    )
    classes = out_of_fold.loss.is_classification
    rank = _lowest_rank_within_noise(
        [out_of_fold.row_errors(out_of_fold.loss.predict(result.F)) for result in results],
        out_of_fold,
        coarse=classes,
    )
    if classes and not rank:
        # A rare class may never be the likeliest, and yet its probability depend on the inputs.
        return _lowest_rank_within_noise(
            [out_of_fold.losses(result.F) for result in results], out_of_fold
        )
    return rank


def _lowest_rank_within_noise(
    row_errors: list[Array], out_of_fold: OutOfFold, coarse: bool = False
) -> int:
    errors = [float(out_of_fold.normalized_weights @ values) for values in row_errors]
    best = int(np.argmin(errors))
    noise = out_of_fold.standard_error(row_errors[best])
    slight = np.clip(LUCK / out_of_fold.Y.size, SLIGHT, MOST_LUCK) * errors[best]

    def within_noise(rank: int) -> bool:
        paired = PAIRED_ERRORS * out_of_fold.standard_error(row_errors[rank] - row_errors[best])
        allowed = min(max(paired, slight), noise) if rank and not coarse else noise
        return errors[rank] - errors[best] <= allowed + NEGLIGIBLE

    return next(filter(within_noise, range(best + 1)))
