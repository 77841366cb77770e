"""Sequential Monte Carlo on the unit cube, on which the prior is uniform unless it is given.

Particles go from one density to the next in three stages: they are weighted by the ratio of the
two, resampled by those weights, and moved by Metropolis's rule. By small steps they reach separate
modes, a far tail or all of a thin ridge, in the right proportions.

A density is given in two parts. A `Measure` is costly, such as a model's prediction, and is kept
for each particle. A `LogLikelihood` is a cheap function of what was measured. `Particles.advance`
takes one step that the caller chooses, as subset simulation does. `Particles.anneal` chooses the
steps along a path of densities. This narrows a band around a limit, while it is in reach::

    particles = Particles(U, gaps_at, rng, sweeps=4)
    for _ in particles.anneal(lambda gaps, t: log_doubt(gaps, widest * (thinnest / widest) ** t)):
        if particles.log_evidence < least:
            break
    return particles.U
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from fewdim._math.arrays import Array
from fewdim._sampling.designs import normal_scores

#: From rows (n, d) of the cube to an array (n, ...).
Measure: TypeAlias = Callable[[Array], Array]
#: From what was measured to (n,), with -inf where the density is 0.
LogLikelihood: TypeAlias = Callable[[Array], Array]
#: From rows and a length of at most 1 to trial rows, and the log of Hastings's ratio for each.
Move: TypeAlias = Callable[[Array, float, np.random.Generator], tuple[Array, Array]]

# A step keeps this share of the effective sample. The last of this many steps goes all the way.
KEPT, MOST_STEPS = 0.5, 50
# Halvings that find a step's logarithm to 1%, among all that a float can hold.
BISECTIONS = 16
# Particles have moved enough when they are this little correlated with their starts.
CORRELATION = 0.6
# The first length of a move, and the share of accepted moves that it is steered toward.
FIRST_LENGTH, ACCEPTANCE = 0.6, 0.3
# The share of moves along a whole difference of two particles, which can reach another mode.
JUMPS = 0.15
TINY = 1e-30


def crank_nicolson(U: Array, length: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Moves that keep the uniform law, in normal scores. Many inputs do not slow them down."""
    trial = np.sqrt(1 - length**2) * normal_scores(U) + length * rng.normal(size=U.shape)
    return ndtr(trial), np.zeros(len(U))


def fitted_crank_nicolson(U: Array, length: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Moves that keep the normal law nearest to the particles', and so follow a narrow density."""
    Z = normal_scores(U)
    mean = Z.mean(axis=0)
    _, singular, Vt = np.linalg.svd((Z - mean) / len(Z) ** 0.5, full_matrices=False)
    W = (Z - mean) @ Vt.T / (singular + TINY)
    moved = np.sqrt(1 - length**2) * W + length * rng.normal(size=W.shape)
    trial = mean + (moved * singular) @ Vt
    return ndtr(trial), (moved**2 - W**2 - trial**2 + Z**2).sum(axis=1) / 2


def differential_evolution(
    U: Array, length: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Moves along the difference of two particles. They keep an equality between uniform inputs."""
    n = len(U)
    factors = np.where(rng.random(n) < JUMPS, 1, length * rng.lognormal(size=n))
    return U + factors[:, None] * (U[rng.permutation(n)] - U[rng.permutation(n)]), np.zeros(n)


class Particles:
    """Rows `U` (n, d) that follow the prior at first, and then the last density that was reached.

    Parameters
    ----------
    sweeps : the most times that every particle is moved in one step
    moves : the kinds of move, which take turns
    allowed : whether each row is in the prior's support, if that is not the whole cube
    log_prior : the logarithm of the prior's density at each row, if that is not constant
    populations : equal blocks of rows that are resampled apart, so that they can be compared

    Attributes
    ----------
    measured : (n, ...), the measure at U
    log_evidence : the logarithm of the prior's mean of the last likelihood
    """

    def __init__(
        self,
        U: Array,
        measure: Measure,
        rng: np.random.Generator,
        *,
        sweeps: int,
        moves: Sequence[Move] = (crank_nicolson,),
        allowed: Callable[[Array], Array] | None = None,
        log_prior: Callable[[Array], Array] | None = None,
        populations: int = 1,
    ) -> None:
        self.U, self._measure, self._rng = U.clip(0, 1), measure, rng
        self._sweeps, self._allowed, self._populations = sweeps, allowed, populations
        self._log_prior = log_prior
        self._moves, self._lengths = moves, np.full(len(moves), FIRST_LENGTH)
        self.measured, self.log_evidence = measure(self.U), 0.0
        self._log_likelihood: LogLikelihood = lambda measured: np.zeros(len(measured))

    def advance(self, log_likelihood: LogLikelihood) -> None:
        """Go in one step to the prior times this likelihood."""
        log_weights = log_likelihood(self.measured) - self._log_likelihood(self.measured)
        self.log_evidence += float(logsumexp(log_weights) - np.log(len(log_weights)))
        self._log_likelihood = log_likelihood
        rows = _resampled(log_weights.reshape(self._populations, -1), self._rng)
        self.U, self.measured = self.U[rows], self.measured[rows]
        self.mix()

    def anneal(self, path: Callable[..., Array]) -> Iterator[float]:
        """Follow the log-likelihoods ``path(measured, t)`` to t = 1. Yields t after each step."""
        t = 0.0
        for steps_left in reversed(range(MOST_STEPS)):
            t = self._farthest(path, t) if steps_left else 1.0
            self.advance(partial(path, t=t))
            yield t
            if t == 1:
                return

    def mix(self) -> None:
        """Move the particles under their density, to new rows that follow it as well."""
        start, self.U = self.U, self.U.copy()
        for sweep in range(self._sweeps):
            self._sweep(sweep % len(self._moves))
            # Half the mean squared move, over the variance, is one minus the correlation.
            moved = np.square(self.U - start).mean(axis=0) / 2
            if (moved >= (1 - CORRELATION) * self.U.var(axis=0)).all():
                break

    def _farthest(self, path: Callable[..., Array], t: float) -> float:
        """The greatest t up to 1 at which the weights are still even enough."""
        current = self._log_likelihood(self.measured)

        def is_even(end: float) -> bool:
            weights = softmax(path(self.measured, t=end) - current)
            return bool(1 / np.square(weights).sum() >= KEPT * len(weights))

        if is_even(1.0):
            return 1.0
        short, long = np.log(np.finfo(float).tiny), np.log1p(-t)
        for _ in range(BISECTIONS):
            middle = (short + long) / 2
            short, long = (middle, long) if is_even(t + np.exp(middle)) else (short, middle)
        return float(t + np.exp(short))

    def _sweep(self, kind: int) -> None:
        trial, log_ratio = self._moves[kind](self.U, self._lengths[kind], self._rng)
        rows = np.flatnonzero(((trial >= 0) & (trial <= 1)).all(axis=1))
        if self._allowed is not None:
            rows = rows[self._allowed(trial[rows])]
        if len(rows):
            measured = self._measure(trial[rows])
            gain = self._log_likelihood(measured) - self._log_likelihood(self.measured[rows])
            if self._log_prior is not None:
                gain += self._log_prior(trial[rows]) - self._log_prior(self.U[rows])
            taken = gain + log_ratio[rows] > -self._rng.exponential(size=len(rows))
            rows = rows[taken]
            self.U[rows], self.measured[rows] = trial[rows], measured[taken]
        factor = np.exp(2 * (len(rows) / len(trial) - ACCEPTANCE))
        self._lengths[kind] = min(self._lengths[kind] * factor, 1)


def _resampled(log_weights: Array, rng: np.random.Generator) -> Array:
    """The rows that systematic resampling keeps, for weights of shape (populations, size)."""
    size, rows = log_weights.shape[1], []
    for k, totals in enumerate(softmax(log_weights, axis=1).cumsum(axis=1)):
        levels = (np.arange(size) + rng.random()) / size
        rows.append(k * size + np.searchsorted(totals[:-1], levels))
    return np.concatenate(rows)


def r_hat(records: Array) -> Array:
    """(d,) Gelman and Rubin's statistic of (populations, n, d), in the place or in the spread."""
    both = np.array([records, abs(records - np.median(records, axis=(0, 1)))])
    between, within = both.mean(axis=2).var(axis=1, ddof=1), both.var(axis=2).mean(axis=1)
    return np.asarray(np.sqrt(1 + between / (within + TINY)).max(axis=0))
