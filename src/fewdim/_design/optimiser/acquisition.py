"""How much a run promises: its expected improvement, times its chance of meeting every limit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from fewdim._design.optimiser.process import Processes
from fewdim._math.arrays import Array

# Below minus this, 1 + z Phi(z) / phi(z) has lost half its digits, and 1 / z^2 is as good.
FAR = 1e4


class Term(NamedTuple):
    """A factor of the acquisition, with the margin ``z = sign (threshold - mean) / deviation``."""

    process: int  #: which of the processes it speaks of
    sign: int  #: 1 to stay below the threshold and -1 to stay above it
    threshold: float
    spread: float = 1.0  #: a factor on the process's deviation
    blur: float = 0.0  #: a deviation that is added in quadrature
    power: float = 1.0
    is_goal: bool = False  #: an expected improvement, and otherwise a chance


class Acquisition:
    """``log(deviation h(z)) + sum power log Phi(z)``, where ``h(z) = phi(z) + z Phi(z)``."""

    def __init__(self, processes: Processes, terms: Sequence[Term]) -> None:
        self.processes = processes
        #: Each field is an array, with an entry for each term.
        self.terms: Any = Term._make(map(np.array, zip(*terms, strict=True)))

    def __call__(self, U: Array) -> Array:
        mean, deviation = self.processes.predict(U)
        return np.asarray(self._parts(mean.T, deviation.T)[0].sum(axis=1))

    def with_slope(self, u: Array) -> tuple[float, Array]:
        """At one run, with the slope in the ordered inputs."""
        mean, deviation, mean_slopes, deviation_slopes = self.processes.with_slopes(u)
        values, by_mean, by_deviation = self._parts(mean, deviation)
        at = self.terms.process
        return float(values.sum()), by_mean @ mean_slopes[at] + by_deviation @ deviation_slopes[at]

    def _parts(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        """Each term, and its derivatives in its process's mean and deviation."""
        terms = self.terms
        own = terms.spread * deviation[..., terms.process]
        total = np.hypot(own, terms.blur)
        z = terms.sign * (terms.threshold - mean[..., terms.process]) / total
        log_chance = log_ndtr(z)
        hazard = np.sqrt(2 / np.pi) / erfcx(-np.minimum(z, 30) / np.sqrt(2))  # phi / Phi
        # h = Phi (z + phi / Phi), and the bracket is the mean improvement given that there is one.
        gain = np.where(z < -FAR, -1 / np.minimum(z, -FAR), z + hazard)
        values = terms.power * log_chance + np.where(terms.is_goal, np.log(total * gain), 0)
        by_z = np.where(terms.is_goal, 1 / gain, terms.power * hazard)
        by_total = (terms.is_goal - by_z * z) / total
        return values, -terms.sign * by_z / total, by_total * terms.spread * own / total
