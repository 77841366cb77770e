"""Damped Gauss-Newton steps.

With the residual r, the Jacobian J, the decay lam and the damping mu, a step minimises

    |J step - r|^2 + lam |weights + step|^2 + mu |step|^2,

and the layers are then balanced again. A step that does not lower the objective is tried again
with more damping.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._solvers import native
from fewdim._solvers.backprop import Weights, objective_and_gradient
from fewdim._solvers.constants import DAMPING_DOWN, DAMPING_UP, FIRST_DAMPING, JITTER, TRIALS
from fewdim._solvers.jacobian import Jacobian
from fewdim._solvers.layers import Layers, SolverResult, units
from fewdim._solvers.problem import Sample
from fewdim._solvers.stopping import check_stop

# Two steps in a row that each gain under this fraction of the objective end the fit. Past
# TOLERANCE_ROWS it falls as the statistical error does, with the number of rows.
TOLERANCE, TOLERANCE_ROWS = 1e-3, 1000
# J^T J is estimated well enough from the first number of rows for each weight, and more than the
# second add nothing.
CURVATURE_ROWS_PER_WEIGHT = 5, 40

#: Gives the layers after one step at some damping, or None if round-off defeats the step.
Stepper: TypeAlias = Callable[[float], Layers | None]


def gauss_newton(
    layers: Layers,
    sample: Sample,
    steps: int,
    curvature_rows: int | None = None,
    tolerance: float = TOLERANCE,
) -> SolverResult:
    """Lower the objective from `layers`, in at most `steps` steps.

    With `curvature_rows`, J^T J is estimated from that many rows. The gradient is still exact.
    """
    subset = sample.subsample(curvature_rows or len(sample))
    tolerance *= min(1, TOLERANCE_ROWS / len(sample))
    if native.solver and subset is sample:
        weights, reason, objective = native.solver.gauss_newton(layers, sample, steps, tolerance)
        return SolverResult(Layers(layers.hyper, *weights), reason, objective)

    def at(layers: Layers) -> _Exact | Sketched:
        check_stop()
        return (
            _Exact.at(layers, sample) if subset is sample else Sketched.at(layers, sample, subset)
        )

    return descend(at, layers, steps, tolerance)


def gauss_newton_flops(residuals: int, weights: int, factors: int) -> float:
    """To form and factor the smaller Gram matrix. ``J J^T`` is built from `factors` columns."""
    if residuals < weights:
        return residuals**2 * (factors + residuals / 3)
    return weights**2 * (residuals + weights / 3)


def descend(
    at: Callable[[Layers], "_Exact | Sketched"], layers: Layers, steps: int, tolerance: float
) -> SolverResult:
    """Take the steps. `at` gives the objective at some layers, and the step from them."""
    point, slow_steps = at(layers), 0
    damping = FIRST_DAMPING * point.objective
    for _ in range(steps):
        step = point.stepper(damping)
        for trial in range(TRIALS):
            if (tried := step(damping)) and (moved := at(tried)).objective < point.objective:
                damping /= 1 if trial else DAMPING_DOWN
                break
            damping = DAMPING_UP * damping + layers.hyper.decay / DAMPING_UP
        else:
            return SolverResult(point.layers, "stalled", point.objective)
        slow_steps = slow_steps + 1 if moved.objective > (1 - tolerance) * point.objective else 0
        point = moved
        if slow_steps == 2:
            return SolverResult(point.layers, "converged", point.objective)
    return SolverResult(point.layers, "out of steps", point.objective)


@dataclass(frozen=True)
class _Exact:
    """Layers on a small sample. Under the squared loss the output weights are solved for."""

    layers: Layers
    objective: float
    sample: Sample
    H: Array
    root: Array
    F: Array

    @classmethod
    def at(cls, layers: Layers, sample: Sample, solve_output: bool = True) -> "_Exact":
        z = sample.X @ layers.W.T
        z += layers.b
        H, root = units(z, layers.hyper.softness)
        if solve_output and sample.dataset.loss.is_least_squares:
            layers = _with_best_output(layers, H, sample)
        F = H @ layers.a + layers.c
        objective = sample.mean_loss(F) + layers.penalty()
        return cls(layers, objective, sample, H, root, F)

    def linearised(self) -> tuple[Jacobian, Array]:
        """J and r, with each row scaled by the root of its weight and of the loss's curvature."""
        sample, (scale, residual) = self.sample, self.sample.working_residual(self.F)
        return Jacobian(self.layers, sample.X, self.H, self.H / self.root, scale), residual.ravel()

    def stepper(self, least_damping: float) -> Stepper:
        decay, (jacobian, residual) = self.layers.hyper.decay, self.linearised()
        solve, pull = jacobian.ridge_solver(decay + least_damping), jacobian.times(jacobian.decayed)

        def step(damping: float) -> Layers | None:
            # Measured from the step that decay alone would take, the rest is ridge regression.
            shrink = decay / (decay + damping)
            rest = solve(residual + shrink * pull, decay + damping)
            return None if rest is None else jacobian.moved(rest - shrink * jacobian.decayed)

        return step


@dataclass(frozen=True)
class Sketched:
    """Layers on a large sample, which is passed over a block at a time."""

    layers: Layers
    objective: float
    subset: Sample
    gradient: Weights

    @classmethod
    def at(cls, layers: Layers, sample: Sample, subset: Sample) -> "Sketched":
        objective, gradient = objective_and_gradient(layers, sample)
        return cls(layers, objective, subset, gradient)

    def stepper(self, least_damping: float) -> Stepper:
        decay = self.layers.hyper.decay
        jacobian, _ = _Exact.at(self.layers, self.subset, solve_output=False).linearised()
        solve = jacobian.normal_solver(decay + least_damping)
        descent = -jacobian.flat_gradient(self.gradient)

        def step(damping: float) -> Layers | None:
            change = solve(descent, decay + damping)
            return None if change is None else jacobian.moved(change)

        return step


def _with_best_output(layers: Layers, H: Array, sample: Sample) -> Layers:
    """Ridge regression of Y on the units, with a free constant."""
    mean = sample.normalized_weights @ H
    centred = H - mean
    weighted = centred.T * sample.normalized_weights
    gram = weighted @ centred
    gram.flat[:: len(gram) + 1] += layers.hyper.decay + JITTER * gram.trace()
    _, a, failed = lapack.dposv(gram, weighted @ sample.Y)
    return (
        layers
        if failed
        else replace(layers, a=a, c=sample.normalized_weights @ sample.Y - mean @ a)
    )
