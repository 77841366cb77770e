"""Basin hopping on the training objective, for a population of small networks of one rank."""

from dataclasses import replace
from math import ceil

import numpy as np

from fewdim._math.arrays import Array
from fewdim._solvers import moves
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import Layers, SolverResult, balanced
from fewdim._solvers.problem import Hyperparameters, Sample

# Alpha falls through these. A high one leaves few minima, and a low one lets weak directions in.
ALPHAS = (2e-2, 1e-2, 5e-3, 2e-3)
# Nearly sharp kinks. Rounder ones make it cheaper to memorise through a wrong direction.
SOFTNESS = 0.15
# So few units and steps that one descent takes a few milliseconds.
UNITS, STEPS = 10, 20
# A hop adds up to the first number of units, as far as the second allows in all.
NEW_UNITS, MOST_UNITS = 4, 12
# The standard deviation of a unit's input in a random start.
START_SCALE = 0.7
# The random starts, and the hops of each survivor at each alpha.
STARTS, HOPS = 120, 6
# This many networks survive a round. Their subspaces differ by at least this sum of squared sines,
# or else the best would soon fill the population with copies.
SURVIVORS, LEAST_DISTANCE = 12, 0.05
# A shake turns each direction by an angle whose tangent is in this range. Less falls back into
# the same minimum, and more is a new start.
SHAKE = (0.1, 0.8)
# Leaving out this share of the rows frees a network from those that hold it in its minimum.
LEFT_OUT = 0.2


class BasinHopping:
    def __init__(self, sample: Sample, rank: int, rng: np.random.Generator) -> None:
        self.sample, self.rank, self.rng = sample, rank, rng
        self.hyper = Hyperparameters(3, ALPHAS[0], SOFTNESS, rank=rank)

    def subspaces(self, effort: float) -> list[Array]:
        """Orthonormal bases (d, rank) of distinct minima. `effort` multiplies starts and hops."""
        hops = self.shaken, self.relinked, self.redirected, self.with_rows_left_out
        starts = [self.on(self.random_directions(self.rank)) for _ in range(ceil(STARTS * effort))]
        population = self.survivors(self.trained(starts))
        for alpha in ALPHAS:
            self.hyper = replace(self.hyper, alpha=alpha)
            population = self.trained([self.grown(run.layers) for run in population])
            for _ in range(ceil(HOPS * effort)):
                starts = [hops[self.rng.integers(len(hops))](run.layers) for run in population]
                population = self.survivors(population + self.trained(starts))
        return [self.basis(run.layers) for run in population]

    def trained(self, starts: list[Layers]) -> list[SolverResult]:
        return [gauss_newton(start, self.sample, STEPS) for start in starts]

    def survivors(self, runs: list[SolverResult]) -> list[SolverResult]:
        """The runs of least objective, without any whose subspace is close to a better one's."""
        kept: list[SolverResult] = []
        bases: list[Array] = []
        for run in sorted(runs, key=lambda run: run.objective):
            B = self.basis(run.layers)
            if all(self.rank - np.square(B.T @ other).sum() > LEAST_DISTANCE for other in bases):
                kept.append(run)
                bases.append(B)
            if len(kept) == SURVIVORS:
                break
        return kept

    def random_directions(self, count: int) -> Array:
        """(d, count), each of a length of about 1."""
        scales = self.sample.weight_scales(self.hyper)
        return np.asarray(scales[:, None] * self.rng.normal(size=(len(scales), count)))

    def basis(self, layers: Layers) -> Array:
        """(d, rank), with random directions in the place of any that have died."""
        return np.linalg.qr(np.c_[layers.Q.T, self.random_directions(self.rank - layers.rank)])[0]

    def on(self, directions: Array) -> Layers:
        """A random network on the span of `directions` (d, rank)."""
        normal = self.rng.normal
        V = normal(size=(UNITS, self.rank)) @ np.linalg.qr(directions)[0].T / self.rank**0.5
        b, a = moves.INITIAL_BIAS * normal(size=UNITS), normal(size=(UNITS, 1)) / UNITS
        return balanced(self.hyper, START_SCALE * V, np.ones(len(directions)), b, a, np.zeros(1))

    def grown(self, layers: Layers) -> Layers:
        """`layers` at the present alpha, with new units in the place of dead ones."""
        layers = moves.without_dead_units(layers.reparametrized(self.hyper))
        count = min(MOST_UNITS - len(layers.b), NEW_UNITS)
        return moves.with_new_units(layers, self.sample, count, self.rng)

    def shaken(self, layers: Layers) -> Layers:
        sizes = self.rng.uniform(*SHAKE) * np.linalg.norm(layers.Q, axis=1)
        Q = layers.Q + (sizes * self.random_directions(layers.rank)).T
        return self.grown(replace(layers, Q=Q))

    def relinked(self, layers: Layers) -> Layers:
        """A new network, on the subspace after a shake."""
        return self.on(
            self.basis(layers) + self.rng.uniform(*SHAKE) * self.random_directions(self.rank)
        )

    def redirected(self, layers: Layers) -> Layers:
        """A new network, on the subspace with one random direction exchanged for a new one."""
        kept = self.basis(layers) @ self.rng.normal(size=(self.rank, self.rank - 1))
        return self.on(np.c_[kept, self.random_directions(1)])

    def with_rows_left_out(self, layers: Layers) -> Layers:
        sample = self.sample
        kept = self.rng.permutation(len(sample))[int(LEFT_OUT * len(sample)) :]
        part = Sample(sample.dataset, sample.rows[kept], sample.weights[kept])
        return self.grown(gauss_newton(self.grown(layers), part, STEPS // 2).layers)
