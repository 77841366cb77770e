"""Score each number of directions on the held-out rows, and choose the fewest that do."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array
from fewdim._selection.averaging import Blend, blended, fold_average
from fewdim._selection.cutting import Cutter
from fewdim._selection.options import Options
from fewdim._selection.validation import Candidate, HeldOut

MOST_RANKS = 48
WEAKEST = 1e-4
PAIRED, LEAST_SHARE = 0.5, 0.04
NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Rung:
    """The best blend when cut to one rank, its held-out outputs, and their mean loss."""

    blend: Blend
    F: Array
    loss: float


def ladder(candidates: list[Candidate], held_out: HeldOut, options: Options) -> list[Rung]:
    """A rung for each rank from 0."""
    folds, d = held_out.folds, candidates[0].layers[0].W.shape[1]

    def cutters(blend: Blend, directions: int) -> list[Cutter]:
        return [
            Cutter(fold_average(blend, k), fold.train, directions) for k, fold in enumerate(folds)
        ]

    def rung(blend: Blend, cuts: list[Cutter], rank: int) -> Rung:
        F = np.concatenate(
            [cut.predict(rank, fold.test.X) for cut, fold in zip(cuts, folds, strict=True)]
        )
        return Rung(blend, F, held_out.mean_loss(F))

    overall = blended(candidates, held_out, options.effort.picks)
    cuts = cutters(overall, 0)
    top = min(max(cut.subspace.rank(WEAKEST) for cut in cuts), MOST_RANKS)
    top = max(top, *(c.setting.rank for c in candidates if c.setting.rank <= d), options.rank or 0)
    constants = [held_out.loss.best_constant(f.train.shares @ f.train.Y) for f in folds]
    F = np.repeat(constants, [len(fold.test) for fold in folds], axis=0)
    rungs = [Rung(overall, F, held_out.mean_loss(F))]
    for rank in range(1, min(top + 1, d) + 1):
        choices = [rung(overall, cuts, rank)]
        if any(c.setting.rank == rank for c in candidates):
            own = blended(
                [c for c in candidates if c.setting.rank <= rank], held_out, options.effort.picks
            )
            choices.append(rung(own, cutters(own, 0), rank))
        rungs.append(min(choices, key=lambda choice: choice.loss))
    return rungs


def fewest(rungs: list[Rung], held_out: HeldOut) -> int:
    """The lowest rank whose held-out loss is within noise of the least."""
    best = max(rungs, key=lambda rung: held_out.score(rung.F))
    losses = held_out.misses(best.F)
    noise = held_out.standard_error(losses)

    def within_noise(rank: int) -> bool:
        paired = held_out.standard_error(held_out.misses(rungs[rank].F) - losses)
        allowed = (
            min(max(PAIRED * paired, LEAST_SHARE * (held_out.shares @ losses)), noise)
            if rank
            else noise
        )
        return bool(held_out.score(best.F) - held_out.score(rungs[rank].F) <= allowed + NEGLIGIBLE)

    return next(rank for rank in range(len(rungs)) if within_noise(rank))
