"""Average the likeliest subspaces, as one network."""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, balanced
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.restarts.evidence import CONSTANT, Evidence, most_probable
from fewdim._solvers.restarts.hopping import BasinHopping

# A mode's weight is its posterior density to the power of one over this. The densest mode is often
# a narrow one, which holds less of the posterior than its height suggests.
TEMPERATURE = 4.0
# At most this many modes are averaged, each with at least this fraction of the greatest weight.
MODES, LEAST_WEIGHT = 6, 0.05
# The kinks that stand for each mode's infinitely many: a few for each row.
KINKS = 200
# The refit is one search where the folds were many, so it can afford this many times their effort.
REFIT_EFFORT = 2
# Past this many rows the effort falls as a step's cost grows, with their square.
FULL_EFFORT_ROWS = 64


def fit_by_restarts(sample: Sample, rank: int, rng: np.random.Generator, *, refit: bool) -> Layers:
    """A network for one output, which averages a few links of `rank` directions each."""
    effort = min(FULL_EFFORT_ROWS / len(sample), 1) ** 2 * (REFIT_EFFORT if refit else 1)
    bases = BasinHopping(sample, rank, rng).subspaces(effort)
    modes = sorted((most_probable(B, sample) for B in bases), key=lambda mode: mode.value)[:MODES]
    weights = np.exp([(modes[0].value - mode.value) / TEMPERATURE for mode in modes])
    weights = weights[weights >= LEAST_WEIGHT]
    weights /= weights.sum()
    parts = [_posterior_mean(mode, w, rng) for mode, w in zip(modes, weights, strict=False)]
    W, b, a, c = map(np.concatenate, zip(*parts, strict=True))
    return balanced(Hyperparameters(2, 0.0, 0.0), W, np.ones(W.shape[1]), b, a, c.sum(axis=0))


def _posterior_mean(
    mode: Evidence, weight: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """W (M, d), b (M,), a (M, 1) and c (1, 1) of `weight` times the mean, with M random units.

    The units come in opposite pairs, and all have the length that gives ``H H^T`` the mean k.
    """
    w = rng.normal(size=(KINKS, mode.U.shape[1]))
    w *= np.sqrt(np.pi / KINKS / np.square(w).mean(axis=1, keepdims=True))
    w = np.concatenate([w, -w])
    H = np.maximum(mode.U @ w.T, 0)
    A = weight * np.linalg.solve(H @ H.T + CONSTANT + np.diag(mode.noise), mode.sample.Y)
    return w[:, :-1] @ mode.B.T, w[:, -1], H.T @ A, CONSTANT * A.sum(axis=0, keepdims=True)
