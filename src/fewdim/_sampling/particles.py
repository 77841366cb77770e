"""Sequential Monte Carlo on the unit cube, on which the prior is uniform.

Particles cross from one density to another by small steps of ``(1 - t) log old + t log new``. Each
step resamples them and then moves them by Metropolis's rule. So they reach separate modes, and all
of a thin ridge, in the right proportions. Populations are resampled apart from each other, and
their disagreement shows whether the sample can be trusted.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, softmax

from fewdim._math.arrays import Array
from fewdim._questions.ranges import REPLICATES
from fewdim._sampling.tails import EDGE

#: The old and the new log-likelihood (n, 2), at rows (n, k) that are allowed.
Bridge: TypeAlias = Callable[[Array], Array]

# The particles of one population, and the times that they are recorded at the end.
SIZE, RECORDS = 128, 4
SAMPLES = REPLICATES * SIZE * RECORDS
# A step keeps this share of the effective sample. The last of this many steps goes all the way.
KEPT, MOST_STEPS = 0.5, 50
# Particles move until they are this little correlated with their starts, or for this many sweeps.
CORRELATION, MOST_SWEEPS = 0.6, 12
# The share of accepted moves that their length is steered toward.
ACCEPTANCE = 0.3
# The share of moves along a whole difference of two particles, which can reach another mode.
JUMPS = 0.15
TINY = 1e-30


class Particles:
    """Rows U (REPLICATES * SIZE, k) that follow the prior at first. `allowed` is its support."""

    def __init__(
        self, U: Array, allowed: Callable[[Array], Array], rng: np.random.Generator
    ) -> None:
        self.U, self._allowed, self._rng = U.clip(0, 1), allowed, rng
        self._lengths = np.array([0.8, 0.5])

    def cross(self, bridge: Bridge) -> int:
        """Go from the old density to the new, and return the number of steps."""
        self._bridge, self._L, self._t, steps = bridge, bridge(self.U), 0.0, 0
        while self._t < 1:
            steps, gain = steps + 1, self._L[:, 1] - self._L[:, 0]
            rest = 1 - self._t
            step = _longest_step(gain, rest) if steps < MOST_STEPS else rest
            self._t = 1 if step == rest else self._t + step
            self._resample(step * gain)
            self._mix()
        return steps

    def record(self) -> Array:
        """(REPLICATES, RECORDS * SIZE, k) rows that follow the last density."""
        records = [self.U.copy()]
        for _ in range(RECORDS - 1):
            self._mix()
            records.append(self.U.copy())
        return np.hstack([U.reshape(REPLICATES, SIZE, -1) for U in records])

    def _resample(self, log_weights: Array) -> None:
        """Systematically, within each population."""
        totals = softmax(log_weights.reshape(REPLICATES, SIZE), axis=1).cumsum(axis=1)
        levels = (np.arange(SIZE) + self._rng.random((REPLICATES, 1))) / SIZE
        chosen = (totals[:, None, :-1] < levels[:, :, None]).sum(axis=2)
        rows = (chosen + SIZE * np.arange(REPLICATES)[:, None]).ravel()
        self.U, self._L = self.U[rows], self._L[rows]

    def _mix(self) -> None:
        start = self.U.copy()
        for sweep in range(MOST_SWEEPS):
            self._sweep(sweep % 2)
            # Half the mean squared move, over the variance, is one minus the correlation.
            moved = np.square(self.U - start).mean(axis=0) / 2
            if (moved >= (1 - CORRELATION) * self.U.var(axis=0)).all():
                break

    def _sweep(self, kind: int) -> None:
        trial, log_ratio = (self._about_the_mean, self._along_differences)[kind](
            self._lengths[kind]
        )
        rows = np.flatnonzero(((trial >= 0) & (trial <= 1)).all(axis=1))
        if len(rows := rows[self._allowed(trial[rows])]):
            L = self._bridge(trial[rows])
            gain = (L - self._L[rows]) @ [1 - self._t, self._t] + log_ratio[rows]
            taken = gain > -self._rng.exponential(size=len(rows))
            rows = rows[taken]
            self.U[rows], self._L[rows] = trial[rows], L[taken]
        factor = np.exp(2 * (len(rows) / len(trial) - ACCEPTANCE))
        self._lengths[kind] = min(self._lengths[kind] * factor, 1)

    def _about_the_mean(self, length: float) -> tuple[Array, Array]:
        """Crank-Nicolson moves, which keep the normal law that is nearest to the particles'.

        They are in the prior's normal coordinates z, and do not slow down with many inputs.
        """
        Z = ndtri(self.U.clip(EDGE, 1 - EDGE))
        mean = Z.mean(axis=0)
        _, singular, Vt = np.linalg.svd((Z - mean) / len(Z) ** 0.5, full_matrices=False)
        W = (Z - mean) @ Vt.T / (singular + TINY)
        moved = np.sqrt(1 - length**2) * W + length * self._rng.normal(size=W.shape)
        trial = mean + (moved * singular) @ Vt
        return ndtr(trial), (moved**2 - W**2 - trial**2 + Z**2).sum(axis=1) / 2

    def _along_differences(self, length: float) -> tuple[Array, Array]:
        """Differential evolution's moves, which keep a linear equality between uniform inputs."""
        n, rng = len(self.U), self._rng
        factors = np.where(rng.random(n) < JUMPS, 1, length * rng.lognormal(size=n))
        differences = self.U[rng.permutation(n)] - self.U[rng.permutation(n)]
        return self.U + factors[:, None] * differences, np.zeros(n)


def _longest_step(gain: Array, rest: float) -> float:
    """The greatest s up to `rest` at which the weights ``exp(s gain)`` are still even enough."""

    def spare(log_step: float) -> float:
        return float(1 / np.square(softmax(np.exp(log_step) * gain)).sum() - KEPT * len(gain))

    if spare(np.log(rest)) >= 0:
        return rest
    return float(np.exp(brentq(spare, -np.log(10 * np.ptp(gain)), np.log(rest), xtol=0.01)))


def disagreement(records: Array) -> Array:
    """(k,) Gelman and Rubin's R-hat between populations, in the place or in the spread."""
    both = np.array([records, abs(records - np.median(records, axis=(0, 1)))])
    between, within = both.mean(axis=2).var(axis=1, ddof=1), both.var(axis=2).mean(axis=1)
    return np.asarray(np.sqrt(1 + between / (within + TINY)).max(axis=0))
