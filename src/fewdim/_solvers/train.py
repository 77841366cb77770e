"""One stage of training: a start or a move, then the solver that suits the size."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers import moves
from fewdim._solvers.adam import BATCH, adam
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.cost import adam_steps, curvature_rows
from fewdim._solvers.devices import Device
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import Layers
from fewdim._solvers.lbfgs import lbfgs
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.random_features.fit import fit_wide_layer
from fewdim._solvers.restarts.fit import fit_by_restarts
from fewdim._solvers.result import SolverResult
from fewdim._solvers.ridge import fit_ridge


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
    #: The other kinds choose their own hyperparameters. Of the fields above, restarts use the rank.
    kind: Literal["trained", "wide", "linear", "restarts"] = "trained"


@dataclass(frozen=True)
class Job:
    """A stage for one network, from `start` or else from scratch. The seed decides the result."""

    stage: Stage
    start: Layers | None
    sample: Sample
    seed: tuple[int, ...]
    config: SolverConfig

    def generator(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(_HashedSeed(self.seed)))  # type: ignore[arg-type]


class _HashedSeed(np.random.bit_generator.ISeedSequence):
    """Seeds a generator several times as fast as numpy's own `SeedSequence`."""

    def __init__(self, seed: tuple[int, ...]) -> None:
        self._hash = hashlib.shake_128(" ".join(map(str, seed)).encode())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return np.frombuffer(self._hash.digest(n_words * np.dtype(dtype).itemsize), dtype)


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
    rng, stage, sample = job.generator(), job.stage, job.sample
    if stage.kind == "linear":
        return SolverResult(fit_ridge(sample), "converged")
    if stage.kind == "wide":
        return SolverResult(fit_wide_layer(sample, job.start, rng, job.config.wide), "converged")
    if stage.kind == "restarts":
        found = fit_by_restarts(sample, stage.hyper.rank, rng, job.config, refit=bool(job.start))
        return SolverResult(found, "converged")
    layers, config = _prepared(job, rng), job.config
    rows = curvature_rows(layers, len(sample), config)
    if stage.hyper.gradient_weight and len(sample) <= 2 * BATCH:
        return lbfgs(layers, sample, stage.steps * config.lbfgs_steps)
    if not rows:
        return adam([layers], [sample], [rng], _adam_steps(job), Device())[0]
    # Over so many rows that they are sampled, the mean loss has no kinks to stall at.
    stalls = not stage.hyper.softness and rows == len(sample)
    for softness in config.sharpening if stalls else ():
        rounded = layers.reparametrized(replace(stage.hyper, softness=softness))
        result = gauss_newton(rounded, sample, min(stage.steps, config.sharpening_steps), rows)
        layers = result.layers.reparametrized(stage.hyper)
    return gauss_newton(layers, sample, stage.steps, rows)


def train_together(jobs: list[Job], device: Device) -> list[SolverResult]:
    """Train jobs on one dataset by Adam, in as few batched computations as their shapes allow."""
    results = {k: train(job) for k, job in enumerate(jobs) if job.stage.kind != "trained"}
    rngs = {k: job.generator() for k, job in enumerate(jobs) if k not in results}
    layers = {k: _prepared(jobs[k], rng) for k, rng in rngs.items()}
    batches: dict[tuple[bool, int], list[int]] = {}
    for k, start in layers.items():
        batches.setdefault((start.deep, _adam_steps(jobs[k])), []).append(k)
    for (_, steps), ks in batches.items():
        starts, samples = [layers[k] for k in ks], [jobs[k].sample for k in ks]
        trained = adam(starts, samples, [rngs[k] for k in ks], steps, device)
        results.update(zip(ks, trained, strict=True))
    return [results[k] for k in range(len(jobs))]


def _adam_steps(job: Job) -> int:
    return job.stage.steps * adam_steps(len(job.sample), job.config)


def _prepared(job: Job, rng: np.random.Generator) -> Layers:
    """The layers that training starts from: random ones, or `job.start` after the moves."""
    stage, sample, config = job.stage, job.sample, job.config
    if job.start is None:
        return moves.random_layers(stage.hyper, sample, stage.width, rng, config)
    layers = moves.without_dead_units(job.start.reparametrized(stage.hyper), config)
    if stage.add_direction and (room := stage.width - len(moves.NEW_DIRECTION_UNITS)) > 0:
        layers = moves.without_dead_units(layers, config, room)
        layers = moves.with_new_direction(layers, sample, rng, config)
    if stage.add_units:
        count = min(config.new_units, stage.width - len(layers.b))
        layers = moves.with_new_units(layers, sample, count, rng, config)
    return moves.perturb(layers, sample, stage.perturbation, rng) if stage.perturbation else layers
