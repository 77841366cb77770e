"""Training on a `FullTable`, from a network that a sample of it has given.

A pass sums the objective and its gradient over the blocks. Between passes, Gauss-Newton takes its
curvature from the sample. Where that would not fit in memory, L-BFGS takes its place. Either keeps
only a step that lowers the objective over the whole table.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from fewdim._math.arrays import Array, row_blocks
from fewdim._solvers.backprop import (
    Weights,
    flattened,
    objective_and_gradient,
    packed,
    shaped,
    unpacked,
)
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.gauss_newton import CURVATURE_ROWS_PER_WEIGHT, Sketched, descend
from fewdim._solvers.layers import Layers, SolverResult, linear_layers
from fewdim._solvers.problem import Block, Dataset, FullTable, Sample, Term

# The steps of Gauss-Newton. Each value of the objective costs a pass.
STEPS = 3
# L-BFGS takes at most this many passes. It ends once one gains under this fraction of what the
# sample is expected to have left.
LBFGS_PASSES, LBFGS_TOLERANCE = 16, 1e-3


def train_on_full_table(
    layers: Layers, sample: Sample, full_table: FullTable, config: SolverConfig
) -> SolverResult:
    """The blocks of `full_table` are scaled like the dataset of its weighted `sample`."""
    no_rows, like = sample.dataset.part(sample.rows[:0]), packed([layers], np.asarray)[0]

    def evaluate(layers: Layers) -> tuple[float, Array]:
        return _mean(full_table, partial(_network_sums, layers, no_rows))

    if (subset := _curvature_subset(layers, sample, config)) is None:

        def at_flat(flat: Array) -> tuple[float, Array]:
            return evaluate(_with_weights(layers, shaped(flat, like)))

        flat, objective = _lbfgs(at_flat, flattened(like, np), len(sample))
        return SolverResult(unpacked(shaped(flat, like), [layers])[0], "out of steps", objective)

    def at(layers: Layers) -> Sketched:
        objective, gradient = evaluate(layers)
        return Sketched(
            layers, objective, subset, shaped(gradient, packed([layers], np.asarray)[0])
        )

    # Chance alone lowers the objective by a part in n for each weight that is fitted.
    return descend(at, layers, STEPS, tolerance=1 / full_table.n_rows)


def fit_line_on_full_table(layers: Layers, sample: Sample, full_table: FullTable) -> SolverResult:
    """Like `train_on_full_table`, for layers that hold a linear fit. It stays linear."""
    no_rows, half = sample.dataset.part(sample.rows[:0]), len(layers.b) // 2
    start = np.vstack([layers.U[:half].T @ layers.a[:half], layers.c])

    def evaluate(flat: Array) -> tuple[float, Array]:
        return _mean(full_table, partial(_line_sums, flat.reshape(start.shape), no_rows))

    flat, objective = _lbfgs(evaluate, start.ravel(), len(sample))
    line = flat.reshape(start.shape)
    return SolverResult(linear_layers(line[:-1], line[-1]), "converged", objective)


def _mean(full_table: FullTable, sums: Term) -> tuple[float, Array]:
    """One pass: the objective, and half its gradient."""
    total = full_table.total(sums)
    return float(total[1] / total[0]), total[2:] / total[0]


def _network_sums(layers: Layers, no_rows: Dataset, block: Block) -> Array:
    """The block's weight, and that times its objective and times half of the gradient."""
    X, Y, weights = block
    sample = Sample(replace(no_rows, X=X, Y=Y), np.arange(len(X)), weights)
    objective, gradient = objective_and_gradient(layers, sample)
    return np.asarray(weights.sum() * np.r_[1, objective, flattened(gradient, np)])


def _line_sums(line: Array, no_rows: Dataset, block: Block) -> Array:
    """The same for ``[x, 1] @ line``, which on so many rows needs no penalty."""
    (X, Y, weights), loss = block, no_rows.loss
    X = replace(no_rows, X=X).inputs(slice(None))
    F = X @ line[:-1] + line[-1]
    pulls = -weights[:, None] * loss.residual(F, Y)
    gradient = np.vstack([X.T @ pulls, pulls.sum(axis=0)])
    return np.asarray(np.r_[weights.sum(), weights @ loss.value(F, Y), gradient.ravel()])


def _with_weights(layers: Layers, w: Weights) -> Layers:
    """`layers` with the weights of a batch of one, not balanced again."""
    own = {name: getattr(layers, name) for name in Weights._fields}
    return replace(layers, **{n: getattr(w, n).reshape(old.shape) for n, old in own.items()})


def _lbfgs(
    evaluate: Callable[[Array], tuple[float, Array]], start: Array, n: int
) -> tuple[Array, float]:
    """The best weights that a few passes find from `start`, which was fitted on n rows."""
    first, slope = evaluate(start)
    best = [(first, start)]
    # L-BFGS begins with a step of length 1, so the unit is about the error of `start`. And a gain
    # of 1 is about what its n rows have left to gain.
    gain = first * len(start) / n
    if not gain > 0 or not slope.any():
        return start, first
    unit = min(gain / np.linalg.norm(slope), gain**0.5)

    def scaled(u: Array) -> tuple[float, Array]:
        if not u.any():
            return 0.0, 2 * slope * unit / gain
        if len(best) == LBFGS_PASSES:  # scipy would first finish its line search
            raise StopIteration
        value, gradient = evaluate(flat := start + unit * u)
        best.append((value if np.isfinite(value) else np.inf, flat))
        return (value - first) / gain, 2 * gradient * unit / gain

    with suppress(StopIteration):
        options = {"ftol": LBFGS_TOLERANCE, "gtol": 0}
        minimize(scaled, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
    value, flat = min(best, key=lambda pair: pair[0])
    return flat, value


def _curvature_subset(layers: Layers, sample: Sample, config: SolverConfig) -> Sample | None:
    """Rows drawn in proportion to ``weight (1 + |x|^2)`` and weighted back, or None if too many.

    The few rows of a rare category are far out once it is standardised. Without them the curvature
    along it would be 0, and the step far too long.
    """
    n_weights, outputs, d = layers.n_weights, layers.c.size, len(layers.g)
    fewest, most = (per_weight * n_weights for per_weight in CURVATURE_ROWS_PER_WEIGHT)
    residuals = min(most, config.full_table_curvature_entries // max(n_weights, 1))
    if residuals < fewest:
        return None
    if (count := max(residuals // outputs, 1)) >= len(sample):
        return sample
    blocks = (sample.dataset.inputs(sample.rows[rows]) for rows in row_blocks(len(sample), d))
    sizes = 1 + np.concatenate([np.square(X).sum(axis=1) for X in blocks])
    ends = np.cumsum(sample.normalized_weights * sizes)
    picks = np.searchsorted(ends, ends[-1] * (np.arange(count) + 0.5) / count)
    picks, times = np.unique(picks, return_counts=True)
    return Sample(sample.dataset, sample.rows[picks], times / sizes[picks])
