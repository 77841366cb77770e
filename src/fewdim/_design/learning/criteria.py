"""Two greedy choices of a batch among candidates, without a model and with one."""

import numpy as np
from scipy.spatial.distance import cdist

from fewdim._design.learning.surrogate import Belief, Surrogate
from fewdim._math.arrays import Array


def filling(candidates: Array, runs: Array, count: int) -> Array:
    """Positions of the candidates that bring the runs' energy distance to them all the lowest."""
    distances = cdist(candidates, candidates)
    attraction, repulsion = distances.mean(axis=1), cdist(candidates, runs).sum(axis=1)
    chosen = np.zeros(min(count, len(candidates)), dtype=int)
    for k in range(len(chosen)):
        chosen[k] = np.argmin((len(runs) + k + 1) * attraction - repulsion)
        repulsion += distances[chosen[k]]
        repulsion[chosen[k]] = -np.inf
    return chosen


def informative(
    surrogate: Surrogate,
    candidates: Belief,
    chances: Array,
    targets: Belief,
    weights: Array,
    count: int,
) -> Array:
    """Positions of the candidates that most lower the weighted variance at the targets.

    A run at c, which is of use with the given chance, lowers it by
    ``sum_t w_t cov(c, t)^2 / (var(c) + noise)``. Each choice is taken as run before the next.
    """
    cross = surrogate.covariance(candidates, targets) * np.sqrt(weights)
    variance, noise = candidates.variance.copy(), surrogate.kernel.noise
    chosen = np.zeros(min(count, len(chances)), dtype=int)
    explained = np.zeros((len(chosen), len(chances)))
    for k in range(len(chosen)):
        gains = chances * np.einsum("ct,ct->c", cross, cross) / (variance + noise)
        gains[chosen[:k]] = -np.inf
        chosen[k] = best = np.argmax(gains)
        deviation = np.sqrt(variance[best] + noise)
        among = surrogate.covariance(candidates, candidates.take([int(best)]))[:, 0]
        explained[k] = (among - explained[:k, best] @ explained[:k]) / deviation
        cross -= np.outer(explained[k], cross[best] / deviation)
        variance = np.maximum(variance - explained[k] ** 2, 0)
    return chosen
