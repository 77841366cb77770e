"""Score each number of directions on the held-out rows, and choose the lowest that is enough."""

from dataclasses import dataclass

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.ensemble import Ensemble, fold_average, select_ensemble
from fewdim._fit.options import Options
from fewdim._fit.projection import SubspaceProjector
from fewdim._fit.validation import Candidate, OutOfFold
from fewdim._math.arrays import Array

# Scores that differ by less than this are equal but for round-off.
NEGLIGIBLE = 1e-7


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
    if not linear or linear[0].loss > config.clear_ratio * best + NEGLIGIBLE:
        return candidates
    F = sum(weight * c.F for c, weight in select_ensemble(candidates, out_of_fold, config).items())
    errors, least = (
        out_of_fold.deciding_errors(np.asarray(outputs)) for outputs in (linear[0].F, F)
    )
    ties = within_noise(errors, least, out_of_fold, config, full_margin=False)
    return linear if ties else candidates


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
    constants = [fold.train.best_constant() for fold in folds]
    path = [RankResult(overall, np.repeat(constants, [len(fold.test) for fold in folds], axis=0))]

    d = folds[0].train.dataset.n_inputs
    trained = {c.hyper.rank for c in candidates if c.hyper.rank <= d}
    threshold = config.weakest_directions * min(c.loss for c in overall)
    tails = (np.square(p.subspace.singular_values)[::-1].cumsum() for p in projectors)
    found = max(int((tail > threshold).sum()) for tail in tails)
    top = max(min(found, config.max_scored_rank), options.rank or 0, *trained)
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


def select_rank(path: list[RankResult], out_of_fold: OutOfFold, config: SearchConfig) -> int:
    """The lowest rank whose held-out score is within noise of the best.

    The score may be at most one standard error under the best. Rank 0 may use that whole margin,
    and more on very few independent rows, because the best of many fits to pure noise beats a
    constant by chance. Every rank of a classifier may use it too, because accuracy depends on a few
    rows. The last rank of the path only shows what one more direction would give, so it is not
    chosen unless it equals d.
    """
    path = path if len(path) > out_of_fold.folds[0].train.dataset.n_inputs else path[:-1]
    loss = out_of_fold.loss
    row_errors = [out_of_fold.deciding_errors(result.F) for result in path]
    rank = _lowest_within_noise(row_errors, out_of_fold, config, full_margin=loss.is_classification)
    if not loss.is_classification:
        independent = (out_of_fold.clusters.max() + 1) * out_of_fold.Y.shape[1]
        luck = min(config.bias_over_constant / independent, config.max_bias_over_constant)
        constant, *others = (out_of_fold.normalized_weights @ errors for errors in row_errors)
        return 0 if min(others, default=constant) > (1 - luck) * constant else rank
    if not rank:
        # The probability of a rare class can depend on the inputs though it is never the likeliest.
        row_losses = [out_of_fold.losses(result.F) for result in path]
        return _lowest_within_noise(row_losses, out_of_fold, config, full_margin=False)
    return rank


def _lowest_within_noise(
    row_errors: list[Array], out_of_fold: OutOfFold, config: SearchConfig, *, full_margin: bool
) -> int:
    best = int(np.argmin([out_of_fold.normalized_weights @ errors for errors in row_errors]))
    return next(
        rank
        for rank, errors in enumerate(row_errors)
        if within_noise(
            errors, row_errors[best], out_of_fold, config, full_margin=full_margin or not rank
        )
    )


def within_noise(
    errors: Array, least: Array, out_of_fold: OutOfFold, config: SearchConfig, *, full_margin: bool
) -> bool:
    """Whether a simpler model, with these errors on each row, is as good as the best."""
    weights, margin = out_of_fold.normalized_weights, out_of_fold.standard_error(least)
    if not full_margin:
        bias = min(config.selection_bias / out_of_fold.Y.size, config.max_selection_bias)
        tolerance = max(bias, config.rank_tolerance) * float(weights @ least)
        paired = config.paired_standard_errors * out_of_fold.standard_error(errors - least)
        margin = min(max(paired, tolerance), margin)
    return bool(weights @ (errors - least) <= margin + NEGLIGIBLE)
