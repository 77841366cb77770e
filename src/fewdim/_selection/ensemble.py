"""Average candidates. An average of shallow networks is one shallow network."""

from typing import TypeAlias

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._selection.validation import Candidate, OutOfFold

BAGS, PICKS = 32, 6
# The rows' random weights are gamma variables. Shape 1 is the Bayesian bootstrap; a lower one
# varies them more, and spreads the weights over more candidates.
BAG_SHAPE = 0.5

#: Candidates with weights that sum to 1, the best first.
Ensemble: TypeAlias = dict[Candidate, float]


def select_ensemble(candidates: list[Candidate], out_of_fold: OutOfFold, most: int) -> Ensemble:
    """Weights for at most `most` candidates, by bagged forward selection.

    Forward selection adds, again and again, the candidate that leaves the average with the least
    squared residual. A few odd rows would decide that alone, so it is repeated with the rows
    weighted at random, and the results are averaged.
    """
    rng = np.random.default_rng(0)
    R = np.array([out_of_fold.loss.residual(c.F, out_of_fold.Y).ravel() for c in candidates])
    normalized_weights = out_of_fold.normalized_weights * rng.gamma(
        BAG_SHAPE, size=(BAGS, len(out_of_fold.normalized_weights))
    )
    grams = np.array(
        [(R * bag) @ R.T for bag in normalized_weights.repeat(out_of_fold.Y.shape[1], axis=1)]
    )
    weights = _forward_selection(grams).sum(axis=0)
    kept = np.argsort(-weights, kind="stable")[: min(most, np.count_nonzero(weights))]
    return {candidates[k]: weights[k] / weights[kept].sum() for k in kept}


def _forward_selection(grams: Array) -> Array:
    """For each Gram matrix G of (bags, m, m): weights x, summing to 1, with a low ``x^T G x``."""
    bags, squares = np.arange(len(grams)), np.einsum("bii->bi", grams)
    counts, weights, losses = np.zeros_like(squares), [], []
    for size in range(1, PICKS + 1):
        pull = np.einsum("bij,bj->bi", grams, counts)
        trials = ((pull * counts).sum(axis=1, keepdims=True) + 2 * pull + squares) / size**2
        counts[bags, trials.argmin(axis=1)] += 1
        weights.append(counts / size)
        losses.append(trials.min(axis=1))
    return np.asarray(np.array(weights)[np.argmin(losses, axis=0), bags])


def average(networks: list[Network], weights: list[float]) -> Network:
    pairs = list(zip(networks, weights, strict=True))
    return Network(
        np.concatenate([network.W for network in networks]),
        np.concatenate([network.b for network in networks]),
        np.concatenate([weight * network.a for network, weight in pairs]),
        np.sum([weight * network.c for network, weight in pairs], axis=0),
        softness=np.concatenate([network.softness for network in networks]),
    )


def fold_average(ensemble: Ensemble, fold: int) -> Network:
    return average(
        [candidate.layers[fold].network() for candidate in ensemble], list(ensemble.values())
    )
