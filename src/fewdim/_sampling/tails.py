"""A weighted sample of the inputs that reaches far into the upper tail of a function.

Points of the cube have normal scores z, of density p. Subset simulation (Au and Beck, 2001)
moves particles to ever rarer levels. The gradients at those give the few directions P that matter
there. Along them, the sample is drawn from normal kernels around the particles of every level,

    q(z) = p(z) mean_j N(P^T z; c_j, s_j^2 I) / N(P^T z; 0, I),

and the other directions keep their own law, so that the weights p / q do not spread with their
number. The particles only place the kernels: the weighted sample is unbiased whatever they miss.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from fewdim._math.arrays import Array, row_blocks, squared_distances
from fewdim._sampling.designs import normal_scores, sobol
from fewdim._sampling.particles import Particles

#: Values (n,) at rows (n, d) of the cube, with -inf for a row that is not allowed.
Function: TypeAlias = Callable[[Array], Array]

# The rarest level. A chance of 1e-6 then still has levels beyond it.
RAREST = 1e-8
# Each level keeps this share of the particles, and moves their copies this many times.
PARTICLES, KEPT, MOVES = 256, 0.25, 5
# The particles of each level that carry kernels, and those at which the gradient is taken.
CENTRES, GRADIENTS = 32, 8
# A gradient is a difference over this long a step, so that it sees whole numbers and choices too.
STEP = 0.5
# The directions hold this share of the squared gradients, but are no more than the second number.
EXPLAINED, MOST_DIRECTIONS = 0.99, 10
# A particle has a kernel of width 1, and one that reaches its neighbour of this rank, which finds
# a small region. That is never narrower than the last number.
NEIGHBOUR, NARROWEST = 8, 1e-3
# The share of the kernels that are p itself, so that no weight is more than one over this.
PLAIN = 1 / 8


class Proposal:
    """The density q for the upper tail of `f`, from particles `start` (n, d) of the prior."""

    def __init__(self, f: Function, start: Array, rng: np.random.Generator) -> None:
        levels = _climb(f, start, rng)
        self._basis = _directions(f, np.vstack([Z[:GRADIENTS] for Z in levels]), rng)
        r = self._basis.shape[1]
        centres, widths = [], []
        for Z in levels:
            T = Z @ self._basis
            apart = np.sqrt(np.sort(squared_distances(T[:CENTRES], T), axis=1)[:, NEIGHBOUR])
            centres += [T[:CENTRES], T[:CENTRES]]
            widths += [np.ones(CENTRES), apart.clip(NARROWEST, 1)]
        plain = round(2 * CENTRES * len(levels) * PLAIN / (1 - PLAIN))
        self._centres = np.vstack([np.zeros((plain, r)), *centres])
        self._widths = np.concatenate([np.ones(plain), *widths])

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """n rows (n, d) of the cube that follow q, and their weights p / q."""
        P, c, s = self._basis, self._centres, self._widths
        r, points = P.shape[1], sobol(n, 1 + sum(P.shape), rng)
        j, normal = (points[:, 0] * len(c)).astype(np.intp), normal_scores(points[:, 1:])
        T, Z = c[j] + s[j, None] * normal[:, :r], normal[:, r:]
        ratios = np.empty(n)
        for rows in row_blocks(n, len(c)):
            exponents = squared_distances(T[rows], c) / (-2 * s**2)
            exponents += np.square(T[rows]).sum(axis=1, keepdims=True) / 2
            ratios[rows] = np.exp(exponents.clip(-60, 60)) @ s**-r / len(c)
        return ndtr(Z + (T - Z @ P) @ P.T), 1 / ratios


def _climb(f: Function, start: Array, rng: np.random.Generator) -> list[Array]:
    """The normal scores of each level's particles, in random order."""
    particles, levels, chance = Particles(start, f, rng, sweeps=MOVES), [], 1.0
    while chance > RAREST:
        y = particles.measured
        level = np.quantile(y, 1 - KEPT, method="lower")
        if level == y.max() > y.min():  # many particles share the greatest value
            level = y[y < level].max()
        if not (y > level).any():
            break
        chance *= min((y > level).mean(), 1 - KEPT)
        particles.advance(partial(_log_indicator, level))
        levels.append(rng.permutation(particles.U))
    return [normal_scores(U) for U in levels or [start]]


def _log_indicator(level: float, y: Array) -> Array:
    return np.where(y > level, 0.0, -np.inf)


def _directions(f: Function, Z: Array, rng: np.random.Generator) -> Array:
    """(d, r) the active subspace at rows Z, each row's gradient counting equally."""
    n, d = Z.shape
    steps = STEP * rng.choice([-1.0, 1.0], size=(n, d))
    moved = (Z[:, None] + steps[:, None] * np.eye(d)).reshape(-1, d)
    changes = f(ndtr(moved)).reshape(n, d) - f(ndtr(Z))[:, None]
    G = np.nan_to_num(changes / steps, posinf=0, neginf=0)
    G /= np.linalg.norm(G, axis=1, keepdims=True) + np.finfo(float).tiny
    _, singular, Vt = np.linalg.svd(G, full_matrices=False)
    energy = np.cumsum(singular**2)
    return np.asarray(Vt[: min(1 + (energy < EXPLAINED * energy[-1]).sum(), MOST_DIRECTIONS)].T)
