"""One stage of training: a start or a move, then the solver that suits the size."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from fewdim._solvers import moves
from fewdim._solvers.adam import BATCH, adam
from fewdim._solvers.devices import Device
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import Layers
from fewdim._solvers.lbfgs import lbfgs
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.result import SolverResult

# Units that one stage may add.
NEW_UNITS = 8
# Gauss-Newton stalls at true kinks, so it nears them through these rounded ones, a few steps each.
SHARPENING, SHARPENING_STEPS = (0.1, 0.02, 0.004), 6
# Over more rows than this, the loss is smooth enough as it is.
STALLING_ROWS = 4000
# What one Gauss-Newton step may cost: a floor, and more for each row, since a larger table has
# fewer folds to train and more precision to gain. It may always cost what Adam would.
FLOPS, FLOPS_A_ROW, MOST_FLOPS = 3e8, 3e5, 1e9
# J^T J is estimated well enough from this many rows for each weight.
ROWS_A_WEIGHT = 5
# First-order steps for each Gauss-Newton step that they stand in for.
ADAM_STEPS, LBFGS_STEPS = 50, 10


@dataclass(frozen=True)
class Stage:
    """What to do to a network: give it a direction, and units up to `width`; shake it; train it."""

    hyper: Hyperparameters
    width: int
    steps: int
    perturbation: float = 0.0
    grow: bool = True
    widen: bool = False


@dataclass(frozen=True)
class Job:
    """A stage for one network, from `start` or else from scratch. The seed decides the result."""

    stage: Stage
    start: Layers | None
    sample: Sample
    seed: tuple[int, ...]


def train(job: Job) -> SolverResult:
    """Train by Gauss-Newton where a step of it is cheap enough, and otherwise by Adam."""
    rng, stage, sample = np.random.default_rng(job.seed), job.stage, job.sample
    layers = _prepared(job, rng)
    rows = affordable_rows(layers, len(sample))
    if stage.hyper.gradient_weight and len(sample) <= 2 * BATCH:
        return lbfgs(layers, sample, stage.steps * LBFGS_STEPS)
    if not rows:
        return adam([layers], [sample], [rng], _adam_steps(job), Device())[0]
    stalls = not stage.hyper.softness and len(sample) <= STALLING_ROWS
    for softness in SHARPENING if stalls else ():
        rounded = layers.reparametrized(replace(stage.hyper, softness=softness))
        layers = gauss_newton(
            rounded, sample, min(stage.steps, SHARPENING_STEPS), rows
        ).layers.reparametrized(stage.hyper)
    return gauss_newton(layers, sample, stage.steps, rows)


def train_together(jobs: list[Job], device: Device) -> list[SolverResult]:
    """Train jobs on one table by Adam, in as few batched computations as their shapes allow."""
    rngs = [np.random.default_rng(job.seed) for job in jobs]
    layers = [_prepared(job, rng) for job, rng in zip(jobs, rngs, strict=True)]
    batches: dict[tuple[bool, int], list[int]] = {}
    for k, job in enumerate(jobs):
        batches.setdefault((layers[k].deep, _adam_steps(job)), []).append(k)
    results: dict[int, SolverResult] = {}
    for (_, steps), ks in batches.items():
        starts, samples = [layers[k] for k in ks], [jobs[k].sample for k in ks]
        trained = adam(starts, samples, [rngs[k] for k in ks], steps, device)
        results.update(zip(ks, trained, strict=True))
    return [results[k] for k in range(len(jobs))]


def affordable_rows(layers: Layers, n: int) -> int:
    """How many of n rows a Gauss-Newton step can take its curvature from; 0 if too few."""
    if layers.hyper.gradient_weight:  # each row would bring d more residuals
        return 0
    (K, d), outputs = layers.W.shape, layers.a.shape[1]
    weights = layers.U.size + layers.Q.size + layers.a.size + K + d * bool(layers.hyper.gates)
    adam_flops = ADAM_STEPS * 4 * min(n, BATCH) * weights
    budget, residuals = max(min(FLOPS + FLOPS_A_ROW * n, MOST_FLOPS), adam_flops), n * outputs
    if residuals < weights:
        widths = 2 * (K + d + layers.rank) + layers.a.size
        return n if residuals**3 / 3 + residuals**2 * widths <= budget else 0
    affordable = int(budget / weights**2 - weights / 3)
    if affordable >= residuals:
        return n
    return affordable // outputs if affordable >= ROWS_A_WEIGHT * weights else 0


def _adam_steps(job: Job) -> int:
    """At least half an epoch for each step of the stage. Folds of nearly one size get the same."""
    return job.stage.steps * ADAM_STEPS * ceil(len(job.sample) / (2 * BATCH * ADAM_STEPS))


def _prepared(job: Job, rng: np.random.Generator) -> Layers:
    stage, sample = job.stage, job.sample
    if job.start is None:
        return moves.random_layers(stage.hyper, sample, stage.width, rng)
    layers = moves.without_dead_units(job.start.reparametrized(stage.hyper))
    if stage.widen and (room := stage.width - len(moves.NEW_DIRECTION_UNITS)) > 0:
        layers = moves.with_new_direction(moves.without_dead_units(layers, room), sample, rng)
    if stage.grow:
        count = min(NEW_UNITS, stage.width - len(layers.b))
        layers = moves.with_new_units(layers, sample, count, rng)
    return moves.perturb(layers, sample, stage.perturbation, rng) if stage.perturbation else layers
