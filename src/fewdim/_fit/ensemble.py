"""Average candidates. An average of shallow networks is one shallow network."""

from collections.abc import Iterable
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.validation import Candidate, OutOfFold
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.constants import TINY
from fewdim._solvers.layers import Layers

# Forward selection takes this many steps, under each of this many random weightings of the rows.
FORWARD_STEPS, N_BAGS = 6, 32
# The shape of the gamma distribution of those weights. Shape 1 is the Bayesian bootstrap. A lower
# one varies them more, and so spreads the ensemble over more candidates.
BAG_SHAPE = 0.5

#: Candidates with weights that sum to 1, the best first.
Ensemble: TypeAlias = dict[Candidate, float]


class Scored(Protocol):
    """Anything with held-out outputs and their mean loss."""

    @property
    def F(self) -> Array: ...
    @property
    def loss(self) -> float: ...


Member = TypeVar("Member", bound=Scored)


def select_ensemble(
    candidates: list[Member], out_of_fold: OutOfFold, config: SearchConfig
) -> dict[Member, float]:
    """Weights for a few of the candidates, by bagged forward selection.

    Forward selection adds, again and again, the candidate that leaves the average with the least
    squared residual. A few odd rows would decide that alone, so it is repeated with the rows
    weighted at random, and the results are averaged.
    """
    return _selected(candidates, _grams(candidates, out_of_fold, config).sum(axis=0), config)


def cross_fitted(
    candidates: list[Member], out_of_fold: OutOfFold, config: SearchConfig
) -> tuple[dict[Member, float], list[dict[Member, float]]]:
    """The ensemble, and for each fold the one that the other folds' held-out rows choose.

    Scored by the latter, the held-out rows owe nothing to the luck of choosing among many. A lone
    fold has so many rows that there is little luck, and the other folds may hold too few rows of a
    rare class to choose by.
    """
    grams = _grams(candidates, out_of_fold, config)
    total = grams.sum(axis=0)
    others = np.broadcast_to(total, grams.shape)
    if len(grams) > 1 and not out_of_fold.loss.is_classification:
        others = total - grams
    return _selected(candidates, total, config), [_selected(candidates, g, config) for g in others]


def _grams(candidates: list[Member], out_of_fold: OutOfFold, config: SearchConfig) -> Array:
    """(folds, bags, m, m): the weighted products of the m candidates' residuals."""
    rng = np.random.default_rng(0)
    loss, Y = out_of_fold.loss, out_of_fold.Y
    R = np.array([loss.residual(candidate.F, Y).ravel() for candidate in candidates])
    draws = rng.gamma(BAG_SHAPE, size=(N_BAGS, len(Y)))
    better = np.argsort([candidate.loss for candidate in candidates])[: config.ensemble_size]
    errors = np.square(R[better]).reshape(len(better), len(Y), -1).mean(axis=(0, 2))
    limit = config.hard_row_ratio * (out_of_fold.normalized_weights @ errors) + TINY
    bags = (out_of_fold.normalized_weights * draws / (1 + errors / limit)).repeat(
        Y.shape[1], axis=1
    )
    ends = np.cumsum([fold.test.Y.size for fold in out_of_fold.folds])[:-1]
    parts = zip(np.split(R, ends, axis=1), np.split(bags, ends, axis=1), strict=True)
    return np.array([[(own * bag) @ own.T for bag in weights] for own, weights in parts])


def _selected(candidates: list[Member], grams: Array, config: SearchConfig) -> dict[Member, float]:
    weights = _forward_selection(grams, FORWARD_STEPS).sum(axis=0)
    size = min(config.ensemble_size, np.count_nonzero(weights))
    kept = np.argsort(-weights, kind="stable")[:size]
    return {candidates[k]: weights[k] / weights[kept].sum() for k in kept}


def _forward_selection(grams: Array, steps: int) -> Array:
    """For each Gram matrix G of (bags, m, m): weights x, summing to 1, with a low ``x^T G x``."""
    bags, squares = np.arange(len(grams)), np.einsum("bii->bi", grams)
    counts, weights, losses = np.zeros_like(squares), [], []
    for size in range(1, steps + 1):
        cross = np.einsum("bij,bj->bi", grams, counts)
        trials = ((cross * counts).sum(axis=1, keepdims=True) + 2 * cross + squares) / size**2
        counts[bags, trials.argmin(axis=1)] += 1
        weights.append(counts / size)
        losses.append(trials.min(axis=1))
    return np.asarray(np.array(weights)[np.argmin(losses, axis=0), bags])


def average(networks: list[Layers], weights: Iterable[float]) -> Network:
    """The weighted mean of some networks, as one network that has all their units."""
    pairs = list(zip(networks, weights, strict=True))
    return Network(
        np.concatenate([layers.W for layers in networks]),
        np.concatenate([layers.b for layers in networks]),
        np.concatenate([weight * layers.a for layers, weight in pairs]),
        sum(weight * layers.c for layers, weight in pairs),
        softness=np.repeat([s.hyper.softness for s in networks], [len(s.b) for s in networks]),
    )


def fold_average(ensemble: Ensemble, fold: int) -> Network:
    """The ensemble of the networks that were trained on one fold."""
    return average([candidate.layers[fold] for candidate in ensemble], ensemble.values())
