"""How much a run promises: its expected improvement, times its chance of meeting every limit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from fewdim._design.optimiser.processes import Processes
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals

# Below minus this, 1 + z Phi(z) / phi(z) has lost half its digits, and 1 / z^2 is as good.
FAR = 1e4


class Factor(NamedTuple):
    """One of the acquisition's, with the margin ``z = sign (threshold - mean) / deviation``."""

    output: int  #: which of the surrogate's outputs it speaks of
    sign: int  #: 1 to stay below the threshold and -1 to stay above it
    threshold: float
    inflation: float = 1.0  #: a factor on the output's deviation
    is_noisy: bool = False  #: whether it speaks of a run, noise included, or of the function
    power: float = 1.0
    is_goal: bool = False  #: an expected improvement, and otherwise a chance


class ExpectedImprovement:
    """``log(deviation h(z)) + sum power log Phi(z)``, where ``h(z) = phi(z) + z Phi(z)``."""

    def __init__(self, processes: Processes, factors: Sequence[Factor]) -> None:
        self._processes = processes
        #: Each field is an array, with an entry for each factor.
        self._factors: Any = Factor._make(map(np.array, zip(*factors, strict=True)))

    def __call__(self, U: Array) -> Array:
        return np.asarray(self._logarithms(self._processes.posterior(U))[0].sum(axis=1))

    def with_slope(self, u: Array) -> tuple[float, Array]:
        posterior, mean_slopes, deviation_slopes = self._processes.with_slopes(u)
        values, by_mean, by_deviation = self._logarithms(posterior)
        at = self._factors.output
        return float(values.sum()), by_mean @ mean_slopes[at] + by_deviation @ deviation_slopes[at]

    def _logarithms(self, posterior: Marginals) -> tuple[Array, Array, Array]:
        """Each factor's, and its derivatives in its output's mean and deviation."""
        f = self._factors
        own = f.inflation * posterior.deviation[..., f.output]
        total = np.hypot(own, f.is_noisy * posterior.noise[f.output])
        z = f.sign * (f.threshold - posterior.mean[..., f.output]) / total
        hazard = np.sqrt(2 / np.pi) / erfcx(-np.minimum(z, 30) / np.sqrt(2))  # phi / Phi
        # h = Phi (z + phi / Phi), and the bracket is the mean improvement given that there is one.
        gain = np.where(z < -FAR, -1 / np.minimum(z, -FAR), z + hazard)
        values = f.power * log_ndtr(z) + np.where(f.is_goal, np.log(total * gain), 0)
        by_z = np.where(f.is_goal, 1 / gain, f.power * hazard)
        by_total = (f.is_goal - by_z * z) / total
        return values, -f.sign * by_z / total, by_total * f.inflation * own / total
