"""Score each number of directions on the held-out rows, and choose the fewest that do."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array
from fewdim._selection.averaging import Blend, blended, fold_average
from fewdim._selection.cutting import Cutter
from fewdim._selection.options import Options
from fewdim._selection.validation import Candidate, HeldOut
from fewdim._solvers.losses import Deviance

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
class Rung:
    """The best blend when cut to one rank, and its held-out outputs."""

    blend: Blend
    F: Array


def ladder(candidates: list[Candidate], held_out: HeldOut, options: Options) -> list[Rung]:
    """A rung for each rank from 0.

    Each is the better of two cuts: of the blend of all candidates, and of the blend of those that
    were trained at that rank or under. At a rank that the user fixed, its best candidate alone is a
    third. Every fold is cut to its own directions.
    """
    folds, picks = held_out.folds, options.effort.picks

    def cutters(blend: Blend) -> list[Cutter]:
        return [Cutter(fold_average(blend, k), fold.train) for k, fold in enumerate(folds)]

    def rung(blend: Blend, cuts: list[Cutter], rank: int) -> Rung:
        pairs = zip(cuts, folds, strict=True)
        return Rung(blend, np.concatenate([cut.predict(rank, fold.test.X) for cut, fold in pairs]))

    overall = blended(candidates, held_out, picks)
    cuts = cutters(overall)
    constants = [held_out.loss.best_constant(f.train.shares @ f.train.Y) for f in folds]
    rungs = [Rung(overall, np.repeat(constants, [len(fold.test) for fold in folds], axis=0))]

    d, held = len(folds[0].train.table.gain), {c.setting.rank for c in candidates}
    least = WEAKEST * min(c.loss for c in overall)
    found = max(int((cut.subspace.singular_values**2 > least).sum()) for cut in cuts)
    top = max(min(found, MOST_RANKS), options.rank or 0, *(rank for rank in held if rank <= d))
    for rank in range(1, min(top + 1, d) + 1):
        choices = [rung(overall, cuts, rank)]
        if rank in held:
            own = blended([c for c in candidates if c.setting.rank <= rank], held_out, picks)
            choices.append(rung(own, cutters(own), rank))
        if rank in held and rank == options.rank:
            # A rank that is too low has several good subspaces, and a blend of those cuts badly.
            alone = {
                min((c for c in candidates if c.setting.rank == rank), key=lambda c: c.loss): 1.0
            }
            choices.append(rung(alone, cutters(alone), rank))
        rungs.append(min(choices, key=lambda choice: held_out.mean_loss(choice.F)))
    return rungs


def fewest(rungs: list[Rung], held_out: HeldOut) -> int:
    """The lowest rank whose held-out score is within noise of the best.

    It is never more than one standard error under the best. Rank 0 is allowed all of that, since
    the best of many fits to pure noise is a little lucky, and so is any rank's accuracy, which
    turns on a few rows. The top rung is there to show what one more direction would give, so it is
    chosen only if it is d.
    """
    rungs = rungs if len(rungs) > len(held_out.folds[0].train.table.gain) else rungs[:-1]
    classes = isinstance(held_out.loss, Deviance)
    rank = _fewest([held_out.misses(rung.F) for rung in rungs], held_out, coarse=classes)
    if classes and not rank:
        # A rare class may never be the likeliest, and yet its probability depend on the inputs.
        return _fewest([held_out.losses(rung.F) for rung in rungs], held_out)
    return rank


def _fewest(misses: list[Array], held_out: HeldOut, coarse: bool = False) -> int:
    errors = [float(held_out.shares @ values) for values in misses]
    best = int(np.argmin(errors))
    noise = held_out.standard_error(misses[best])
    slight = np.clip(LUCK / held_out.Y.size, SLIGHT, MOST_LUCK) * errors[best]

    def within_noise(rank: int) -> bool:
        paired = PAIRED_ERRORS * held_out.standard_error(misses[rank] - misses[best])
        allowed = min(max(paired, slight), noise) if rank and not coarse else noise
        return errors[rank] - errors[best] <= allowed + NEGLIGIBLE

    return next(filter(within_noise, range(best + 1)))
