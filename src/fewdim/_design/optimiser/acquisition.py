"""How much a run promises: its expected improvement, times its chance of meeting every limit."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import log_ndtr

from fewdim._design.optimiser.hypervolume import OpenRegion, hazard_and_gain
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals


class Differentiable(Protocol):
    """What an acquisition reads of a surrogate of m outputs."""

    def posterior(self, U: Array) -> Marginals: ...

    def with_slopes(self, u: Array) -> tuple[Marginals, Array, Array]:
        """At one run, with the slopes (m, p) of the means and deviations in the ordered inputs."""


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
    """``log(deviation h(z)) + sum power log Phi(z)``, where ``h(z) = phi(z) + z Phi(z)``.

    With a `region`, the first outputs are several costs, and the improvement is the volume that
    they take from it. `inflation` is then a factor on their deviations.
    """

    def __init__(
        self,
        processes: Differentiable,
        factors: Sequence[Factor],
        region: OpenRegion | None = None,
        inflation: float = 1.0,
    ) -> None:
        self.processes, self._region, self._inflation = processes, region, inflation
        #: Whether it is a gain, and not only a chance of meeting the limits.
        self.is_gain = region is not None or any(factor.is_goal for factor in factors)
        self.is_empty = region is None and not factors
        fields = zip(*factors, strict=True) if factors else [np.zeros(0, int)] * len(Factor._fields)
        #: Each field is an array, with an entry for each factor.
        self._factors: Any = Factor._make(map(np.array, fields))
        self.extra_deviation = 0.0  #: of every factor's output

    def smoothed(self, deviation: float) -> Self:
        """As if no output were known better than this, so that no limit is a cliff."""
        smooth = copy(self)
        smooth.extra_deviation = deviation
        return smooth

    def __call__(self, U: Array) -> Array:
        posterior = self.processes.posterior(U)
        values = self._logarithms(posterior)[0].sum(axis=1)
        if self._region is not None:
            values += self._region.log_gain(*self._costs(posterior, len(self._region)))
        return np.asarray(values)

    def with_slope(self, u: Array) -> tuple[float, Array]:
        posterior, mean_slopes, deviation_slopes = self.processes.with_slopes(u)
        values, by_mean, by_deviation = self._logarithms(posterior)
        at, value = self._factors.output, float(values.sum())
        slope = by_mean @ mean_slopes[at] + by_deviation @ deviation_slopes[at]
        if self._region is not None:
            k = len(self._region)
            gain, by_mean, by_deviation = self._region.with_slopes(*self._costs(posterior, k))
            slope += (
                by_mean @ mean_slopes[:k] + self._inflation * by_deviation @ deviation_slopes[:k]
            )
            value += gain
        return value, slope

    def _costs(self, posterior: Marginals, k: int) -> tuple[Array, Array]:
        return posterior.mean[..., :k], self._inflation * posterior.deviation[..., :k]

    def _logarithms(self, posterior: Marginals) -> tuple[Array, Array, Array]:
        """Each factor's, and its derivatives in its output's mean and deviation."""
        f = self._factors
        own = f.inflation * posterior.deviation[..., f.output]
        total = np.hypot(
            own, np.hypot(f.is_noisy * posterior.noise[f.output], self.extra_deviation)
        )
        z = f.sign * (f.threshold - posterior.mean[..., f.output]) / total
        hazard, gain = hazard_and_gain(z)  # h = Phi gain
        values = f.power * log_ndtr(z) + np.where(f.is_goal, np.log(total * gain), 0)
        by_z = np.where(f.is_goal, 1 / gain, f.power * hazard)
        by_total = (f.is_goal - by_z * z) / total
        return values, -f.sign * by_z / total, by_total * f.inflation * own / total
