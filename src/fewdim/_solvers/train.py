"""One stage of training: a start or a move, then the solver that suits the size."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Literal, TypeAlias

import numpy as np

from fewdim._solvers import moves
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.devices import Device
from fewdim._solvers.first_order import BATCH, adam, lbfgs
from fewdim._solvers.gauss_newton import CURVATURE_ROWS_PER_WEIGHT, gauss_newton, gauss_newton_flops
from fewdim._solvers.layers import Layers, SolverResult
from fewdim._solvers.links.fit import LinkLayers, LinkPlan, fit_link
from fewdim._solvers.links.kinks import fit_kinks
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.quadratic import fit_quadratic
from fewdim._solvers.random_features.fit import fit_random_features
from fewdim._solvers.ridge import fit_ridge
from fewdim._solvers.transfer.features import Lesson
from fewdim._solvers.transfer.fit import fit_lesson

# The first-order steps that take the place of one Gauss-Newton step.
ADAM_STEPS, LBFGS_STEPS = 50, 10
# Besides its arithmetic, a step of Adam spends as long in Python as this many operations take.
ADAM_OVERHEAD = 1e7
# J has at most this many entries, which take about 100 MB, unless the curvature needs more.
MAX_CURVATURE_ENTRIES = 3 * 10**6
# The most steps at each softness on the way to ReLUs.
SHARPENING_STEPS = 6


Kind: TypeAlias = Literal[
    "trained",
    "random features",
    "few inputs",
    "linear",
    "quadratic",
    "sparse quadratic",
    "link",
    "kinks",
    "cheap",
    "tilted",
]


@dataclass(frozen=True)
class Stage:
    """The moves to make on a network, and the training that follows them."""

    hyper: Hyperparameters
    #: The most units that the network may have.
    width: int
    #: The most Gauss-Newton steps. Other solvers take a multiple of this.
    steps: int
    #: The relative size at which dead directions and gates are revived, or 0 to leave them.
    perturbation: float = 0.0
    add_units: bool = True
    add_direction: bool = False
    #: The other kinds choose their own hyperparameters, and read none of the fields above.
    kind: Kind = "trained"
    #: For the two kinds of link.
    plan: LinkPlan = field(default_factory=LinkPlan)
    #: For the two kinds that learn from cheap runs.
    lesson: Lesson | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Job:
    """A stage for one network, from `start` or else from scratch. The seed decides the result."""

    stage: Stage
    start: Layers | None
    sample: Sample
    seed: tuple[int, ...]
    config: SolverConfig


def alpha_stages(first: Stage, step: float, floor: float = 0.0) -> Iterator[Stage]:
    """`first`, and then the same stage with alpha divided by `step` each time, down to `floor`."""
    stage = first
    yield stage
    while stage.hyper.alpha > floor:
        alpha = max(stage.hyper.alpha / step, floor)
        stage = replace(stage, hyper=replace(stage.hyper, alpha=alpha))
        yield stage


def train(job: Job) -> SolverResult:
    """Train by Gauss-Newton where a step of it is cheap enough, and otherwise by Adam."""
    rng, stage, sample = np.random.default_rng(job.seed), job.stage, job.sample
    if stage.kind != "trained":
        return SolverResult(_solved(job, rng), "converged")
    layers, config = _prepared(job, rng), job.config
    rows = curvature_rows(layers, len(sample), config.max_train_rows)
    if stage.hyper.gradient_weight and len(sample) <= 2 * BATCH:
        return lbfgs(layers, sample, stage.steps * LBFGS_STEPS)
    if not rows:
        return adam([layers], [sample], [rng], _adam_steps(stage.steps, len(sample)), Device())[0]
    # Over so many rows that they are sampled, the mean loss has no kinks to stall at.
    stalls = not stage.hyper.softness and rows == len(sample)
    for softness in config.sharpening if stalls else ():
        rounded = layers.reparametrized(replace(stage.hyper, softness=softness))
        result = gauss_newton(rounded, sample, min(stage.steps, SHARPENING_STEPS), rows)
        layers = result.layers.reparametrized(stage.hyper)
    return gauss_newton(layers, sample, stage.steps, rows)


def _solved(job: Job, rng: np.random.Generator) -> Layers:
    """The result of a stage whose model is linear in its output weights."""
    stage, sample = job.stage, job.sample
    match stage.kind:
        case "linear":
            return fit_ridge(sample)
        case "quadratic" | "sparse quadratic":
            return fit_quadratic(sample, sparse=stage.kind != "quadratic")
        case "cheap" | "tilted":
            assert stage.lesson is not None
            return fit_lesson(sample, job.start, stage.lesson, rng, tilts=stage.kind == "tilted")
        case "link":
            return fit_link(sample, job.start, stage.plan, rng)
        case "kinks":
            return fit_kinks(sample, job.start, stage.plan, rng)
    return fit_random_features(
        sample, job.start, rng, job.config.features, few=stage.kind == "few inputs"
    )


def train_together(jobs: list[Job], device: Device) -> list[SolverResult]:
    """Train jobs on one dataset by Adam, in as few batched computations as their shapes allow."""
    results = {k: train(job) for k, job in enumerate(jobs) if job.stage.kind != "trained"}
    rngs = {k: np.random.default_rng(job.seed) for k, job in enumerate(jobs) if k not in results}
    layers = {k: _prepared(jobs[k], rng) for k, rng in rngs.items()}
    batches: dict[tuple[bool, int], list[int]] = {}
    for k, start in layers.items():
        batches.setdefault(
            (start.deep, _adam_steps(jobs[k].stage.steps, len(jobs[k].sample))), []
        ).append(k)
    for (_, steps), ks in batches.items():
        starts, samples = [layers[k] for k in ks], [jobs[k].sample for k in ks]
        trained = adam(starts, samples, [rngs[k] for k in ks], steps, device)
        results.update(zip(ks, trained, strict=True))
    return [results[k] for k in range(len(jobs))]


def curvature_rows(layers: Layers, n: int, max_exact_rows: int) -> int:
    """How many of n rows a Gauss-Newton step takes its curvature from; 0 if Adam is cheaper."""
    if layers.hyper.gradient_weight:  # each row would bring d more residuals
        return 0
    weights, outputs = layers.n_weights, layers.c.size
    budget = _adam_steps(1, n) * (ADAM_OVERHEAD + 4 * min(n, BATCH) * weights)
    factors = weights - layers.U.size - layers.Q.size + len(layers.g) + 2 * len(layers.T)
    if n <= max_exact_rows and gauss_newton_flops(n * outputs, weights, factors) <= budget:
        return n
    fewest, most = (per_weight * weights for per_weight in CURVATURE_ROWS_PER_WEIGHT)
    most = max(min(most, MAX_CURVATURE_ENTRIES // weights), fewest)
    affordable = min(int(budget / weights**2 - weights / 3), most)
    return min(max(affordable // outputs, 1), n) if affordable >= fewest else 0


def _adam_steps(steps: int, n: int) -> int:
    """What takes the place of `steps` of Gauss-Newton on n rows, each half an epoch or more."""
    return steps * ADAM_STEPS * ceil(n / (2 * BATCH * ADAM_STEPS))


def _prepared(job: Job, rng: np.random.Generator) -> Layers:
    """The layers that training starts from: random ones, or `job.start` after the moves."""
    stage, sample, config = job.stage, job.sample, job.config
    if job.start is None:
        return moves.random_layers(stage.hyper, sample, stage.width, rng, config.screening)
    if isinstance(job.start, LinkLayers):  # its units are many, and nearly cancel
        return moves.with_random_units(job.start, stage.hyper, sample, stage.width, rng)
    layers = moves.without_dead_units(job.start.reparametrized(stage.hyper))
    if stage.add_direction and (room := stage.width - len(moves.NEW_DIRECTION_UNITS)) > 0:
        layers = moves.without_dead_units(layers, room)
        layers = moves.with_new_direction(layers, sample, rng)
    if stage.add_units:
        count = min(config.new_units, stage.width - len(layers.b))
        layers = moves.with_new_units(layers, sample, count, rng)
    return moves.perturb(layers, sample, stage.perturbation, rng) if stage.perturbation else layers
