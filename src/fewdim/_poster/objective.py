"""Minimise the poster's objective, with no standardising and no cross-validation.

The stages, their moves and the path over alpha are those of the search. Only the criterion
differs: here it is the training objective, and there the held-out loss.
"""

from dataclasses import replace

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import Layers, SolverResult
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Hyperparameters, Sample
from fewdim._solvers.train import Job, Stage, alpha_stages, train

STARTS = 3
STEPS = 15
# Annealing starts at this alpha for a target of variance 1, and divides it by ALPHA_STEP.
FIRST_ALPHA, ALPHA_STEP = 1e-2, 3.0
# While annealing, the kinks are this wide, and dead directions are revived at this size.
SOFTNESS, PERTURBATION = 0.3, 0.05
# Rounds of adding units and sharpening the kinks, at the end.
FINAL_ROUNDS = 3


def minimise_objective(
    X: Array, y: Array, *, depth: int, alpha: float, width: int = 32, seed: int = 0
) -> Network:
    """A ReLU network with a low ``MSE + alpha C_L`` on X (n, d) and y (n,), as they are given.

    From each of a few starts it anneals alpha downwards, then drops the weakest direction again and
    again, and keeps the rank with the lowest objective.
    """
    X, Y = np.asarray(X, dtype=np.float64), np.asarray(y, dtype=np.float64)[:, None]
    # Shifts are free, and dividing X by u and y by v divides C_L by (v / u)^(2/L): so the problem
    # is solved at unit scale, for which the solver's constants are made, with alpha to match.
    u, v = float(np.sqrt(X.var(axis=0).mean())) or 1.0, float(Y.std()) or 1.0
    dataset = Dataset(X, X.mean(axis=0), np.full(X.shape[1], 1 / u), (Y - Y.mean()) / v, Squared())
    sample = Sample(dataset, np.arange(len(X)), np.ones(len(X)))
    hyper = Hyperparameters(depth, alpha * (v / u) ** (2 / depth) / v**2, 0.0)
    results = [_from_one_start(hyper, sample, width, (seed, start)) for start in range(STARTS)]
    best = min(results, key=lambda result: result.objective).layers
    W = best.W / u
    return Network(W, best.b - W @ dataset.mean, v * best.a[:, 0], v * best.c[0] + Y.mean())


def _from_one_start(
    goal: Hyperparameters, sample: Sample, width: int, seed: tuple[int, ...]
) -> SolverResult:
    def run(stage: Stage, start: Layers | None, number: int) -> Layers:
        return train(Job(stage, start, sample, (*seed, number), SolverConfig())).layers

    soft = replace(goal, softness=SOFTNESS)
    first = Stage(replace(soft, alpha=max(FIRST_ALPHA, goal.alpha)), width, STEPS, PERTURBATION)
    layers = None
    for number, stage in enumerate(alpha_stages(first, ALPHA_STEP, goal.alpha)):
        layers = run(stage, layers, number)
    assert layers is not None

    best = latest = gauss_newton(layers, sample, 2 * STEPS)
    while layers.deep and latest.layers.rank > 1:
        stage = Stage(replace(soft, rank=latest.layers.rank - 1), width, STEPS)
        latest = gauss_newton(run(stage, latest.layers, 0), sample, STEPS)
        best = min(best, latest, key=lambda result: result.objective)

    stage, finals = Stage(replace(best.layers.hyper, softness=0.0), width, 2 * STEPS), []
    for number in range(FINAL_ROUNDS):
        best = gauss_newton(run(stage, best.layers, number), sample, STEPS)
        finals.append(best)
    return min(finals, key=lambda result: result.objective)
