"""What a step of each solver costs, in floating-point operations, and which one to take."""

from math import ceil

from fewdim._solvers.adam import BATCH
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.layers import Layers


def gauss_newton_flops(residuals: int, weights: int, factors: int) -> float:
    """To form and factor the smaller Gram matrix. ``J J^T`` is built from `factors` columns."""
    if residuals < weights:
        return residuals**2 * (factors + residuals / 3)
    return weights**2 * (residuals + weights / 3)


def adam_steps(n: int, config: SolverConfig) -> int:
    """The steps of Adam that take the place of one Gauss-Newton step: half an epoch or more."""
    return config.adam_steps * ceil(n / (2 * BATCH * config.adam_steps))


def curvature_rows(layers: Layers, n: int, config: SolverConfig) -> int:
    """How many of n rows a Gauss-Newton step takes its curvature from; 0 if Adam is cheaper."""
    if layers.hyper.gradient_weight:  # each row would bring d more residuals
        return 0
    (K, outputs), d = layers.a.shape, len(layers.g)
    formed = layers.a.size + d * bool(layers.hyper.gates)
    weights = formed + K + layers.U.size + layers.Q.size
    budget = adam_steps(n, config) * (config.adam_overhead + 4 * min(n, BATCH) * weights)
    fewest, most = (per_weight * weights for per_weight in config.curvature_rows_per_weight)
    most = max(min(most, config.max_curvature_entries // weights), fewest)
    factors = formed + K + d + 2 * len(layers.T)
    exact = gauss_newton_flops(n * outputs, weights, factors)
    if n <= config.max_train_rows and exact <= budget:
        return n
    affordable = min(int(budget / weights**2 - weights / 3), most)
    return min(max(affordable // outputs, 1), n) if affordable >= fewest else 0
