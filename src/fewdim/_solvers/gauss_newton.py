"""Damped Gauss-Newton steps, for small tables.

With the residual r, the Jacobian J, the decay lam and the damping mu, a step minimises

    |J step - r|^2 + lam |weights + step|^2 + mu |step|^2.

The layers are then balanced again, and under the squared loss the output weights are solved for
exactly. A step that does not lower the objective is tried again with more damping.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._solvers.jacobian import Jacobian
from fewdim._solvers.layers import Layers, units
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Sample

# The damping starts at this many times the objective: a poor fit is far from its minimum.
FIRST_DAMPING = 0.1
DAMPING_UP, DAMPING_DOWN = 5.0, 3.0
# After this many rises the step is a gradient step too short to matter.
TRIALS = 8
# Two steps running that each gain under this share of the objective end the fit.
TOLERANCE = 1e-3
# Keeps the system for the output weights definite when units coincide.
JITTER = 1e-14


class Result(NamedTuple):
    """Trained layers, their objective, and why the solver stopped."""

    layers: Layers
    objective: float
    reason: Literal["converged", "out of steps"]


@dataclass(frozen=True)
class _Point:
    layers: Layers
    H: Array
    root: Array
    F: Array
    objective: float


def gauss_newton(
    layers: Layers, sample: Sample, steps: int, tolerance: float = TOLERANCE
) -> Result:
    """Lower the objective from `layers`, in at most `steps` steps."""
    loss, decay = sample.table.loss, layers.setting.decay
    point = _evaluate(layers, sample)
    damping, slow_steps = FIRST_DAMPING * point.objective, 0
    for _ in range(steps):
        curvature = loss.curvature(point.F)
        scale = np.sqrt(sample.shares[:, None] * curvature)
        residual = (scale * loss.residual(point.F, sample.Y) / curvature).ravel()
        jacobian = Jacobian(point.layers, sample.X, point.H, point.H / point.root, scale)
        solve = jacobian.ridge_solver(decay + damping)
        pull = jacobian.times(jacobian.decayed)
        for trial in range(TRIALS):
            shrink = decay / (decay + damping)
            step = solve(residual + shrink * pull, decay + damping)
            if step is not None:
                moved = _evaluate(jacobian.moved(step - shrink * jacobian.decayed), sample)
                if moved.objective < point.objective:
                    damping /= 1 if trial else DAMPING_DOWN
                    break
            damping = DAMPING_UP * damping + decay / DAMPING_UP
        else:
            return Result(point.layers, point.objective, "converged")
        slow_steps = slow_steps + 1 if moved.objective > (1 - tolerance) * point.objective else 0
        point = moved
        if slow_steps == 2:
            return Result(point.layers, point.objective, "converged")
    return Result(point.layers, point.objective, "out of steps")


def _evaluate(layers: Layers, sample: Sample) -> _Point:
    z = sample.X @ layers.W.T
    z += layers.b
    H, root = units(z, layers.setting.softness)
    loss = sample.table.loss
    if isinstance(loss, Squared):
        layers = _with_best_output(layers, H, sample)
    F = H @ layers.a + layers.c
    objective = float(sample.shares @ loss.value(F, sample.Y)) + layers.penalty()
    return _Point(layers, H, root, F, objective)


def _with_best_output(layers: Layers, H: Array, sample: Sample) -> Layers:
    """Ridge regression of Y on the units, with a free constant."""
    mean = sample.shares @ H
    centred = H - mean
    weighted = centred.T * sample.shares
    gram = weighted @ centred
    gram.flat[:: len(gram) + 1] += layers.setting.decay + JITTER * gram.trace()
    _, a, failed = lapack.dposv(gram, weighted @ sample.Y)
    return layers if failed else replace(layers, a=a, c=sample.shares @ sample.Y - mean @ a)
