"""Kernel ridge regression: a stand-in for a whole fit, to try logarithms in milliseconds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewdim._gp.kernels import Pull, SquaredExponential
from fewdim._gp.process import Covariance
from fewdim._math.arrays import Array

KERNEL = SquaredExponential("z")

#: The kernel's curvature gamma, and the ridge lambda.
Setting = tuple[float, float]

# From nearly a plane to a function that turns within the data, each with ridges from the least that
# it can use to noise that is a third of the signal.
SETTINGS: tuple[Setting, ...] = (
    *((0.003, ridge) for ridge in (1e-8, 1e-4, 0.3)),
    *((0.05, ridge) for ridge in (1e-8, 1e-4, 1e-2, 0.3)),
    *((0.5, ridge) for ridge in (1e-4, 1e-2, 0.3)),
)

# Fewer suffice to tell which inputs are relevant.
ROUGH_SETTINGS: tuple[Setting, ...] = ((0.003, 1e-4), (0.05, 1e-4), (0.5, 1e-4), (0.5, 0.3))

# The additive kernel's length scale, its ridges, and the most inputs that it sums over.
ADDITIVE_LENGTH, ADDITIVE_RIDGES, ADDITIVE_INPUTS = 4.0, (1e-3, 0.05), 16

# A prediction of log(y) is cut off this many standard deviations out, so that it cannot overflow.
FARTHEST = 10

# Below this share of the variance, one error is no better than another.
LEAST_ERROR = 1e-12

# Outputs enough to average the squared slopes over.
ACTIVITY_OUTPUTS = 16


@dataclass(frozen=True)
class Trial:
    """The proxy's best fit with the logarithms of some inputs."""

    #: (d,) and (outputs,): which are logged.
    inputs: Array
    targets: Array
    #: The leave-one-out squared error over the variance, in Y's units, as a mean over the outputs.
    error: float
    #: (d,): the mean squared slope in each standardised input, with the outputs standardised too.
    activity: Array
    relevances: Array
    settings: tuple[Setting, ...]
    #: (d,): those that were logged in the trial, but are left out of `inputs` as they seem idle.
    idle: Array | bool = False


class Proxy:
    """Leave-one-out errors on rows X (n, d) and Y (n, outputs), with weights w (n,).

    On standardised inputs z with relevances r that sum to 1, the kernel is

        K(z, z') = exp(-gamma sum_j r_j (z_j - z'_j)^2 / 2) / gamma.

    Its linear part has variance 1, and its part of degree p about ``gamma^(p - 1)``. With
    ``A = (K + diag(lambda / w))^-1``, the prediction of t_i from the other rows is

        t_i - (A t)_i / A_ii.

    One A serves y and log(y) of every output, so each takes its own best setting and scale.
    `open_inputs` (d,) and `open_targets` (outputs,) mark the columns that may be logged.
    """

    def __init__(
        self, X: Array, Y: Array, weights: Array, open_inputs: Array, open_targets: Array
    ) -> None:
        self.open_inputs, self.open_targets = open_inputs, open_targets
        self.shares, self.n = weights / weights.sum(), len(X)
        # A row heavier than the mean keeps the whole ridge, so that K stays positive definite.
        self._noise = 1 / np.clip(self.n * self.shares, LEAST_ERROR, 1)
        self.Z, self.log_Z = (self._standardized(A)[0] for A in (X, _logged(X, open_inputs)))
        self.T, self.mean, self.spread = self._standardized(np.c_[Y, _logged(Y, open_targets)])

    def fitted(self, inputs: Array, allowance: float = 1) -> Trial:
        """Fit with equal relevances, and again with each as the first fit's root mean square slope.

        An output is logged if its error is then under `allowance` times what it is without.
        """
        first = self.trial(inputs, allowance, np.ones(len(inputs)), ROUGH_SETTINGS)
        return self.trial(inputs, allowance, np.sqrt(first.activity), SETTINGS)

    def trial(
        self, inputs: Array, allowance: float, relevances: Array, settings: Sequence[Setting]
    ) -> Trial:
        Z, m = np.where(inputs, self.log_Z, self.Z), len(self.open_targets)
        r = relevances / (relevances.sum() or 1)
        pulls, weights, residuals = zip(*self._solutions(Z * np.sqrt(r), settings), strict=True)
        errors = self._errors(np.array(residuals))
        as_given, logged = errors.min(axis=0).reshape(2, m)
        targets = self.open_targets & (logged < allowance * as_given)
        columns = np.arange(m) + m * targets
        best = errors[:, columns].argmin(axis=0)
        activity, some = np.zeros(len(r)), slice(None, None, math.ceil(m / ACTIVITY_OUTPUTS))
        for k, column in zip(best[some], columns[some], strict=True):
            slopes = pulls[k](weights[k][:, column])["z"] * np.sqrt(r / settings[k][0])
            activity += self.shares @ np.square(slopes)
        error = max(float(errors[best, columns].mean()), LEAST_ERROR)
        activity /= len(best[some])
        return Trial(inputs, targets, error, activity, r, tuple(settings[k] for k in {*best}))

    def additive(self, plain: Trial, allowance: float) -> Trial:
        """The inputs as given, under the kernel ``sum_j r_j exp(-|z_j - z'_j| / ADDITIVE_LENGTH)``.

        A product of rough functions of single inputs is hard on any scale for the smooth kernel,
        but its logarithm is a sum. The relevances are those of the trial `plain`.
        """
        Z, K = self.Z / ADDITIVE_LENGTH, np.zeros((self.n, self.n))
        for j in np.argsort(-plain.relevances, kind="stable")[:ADDITIVE_INPUTS]:
            K += plain.relevances[j] * np.exp(-np.abs(Z[:, j, None] - Z[:, j]))
        covariances = (Covariance(K, ridge * self._noise) for ridge in ADDITIVE_RIDGES)
        residuals = [each.leave_one_out(each.solve(self.T))[0] for each in covariances]
        as_given, logged = self._errors(np.array(residuals)).min(axis=0).reshape(2, -1)
        targets = self.open_targets & (logged < allowance * as_given)
        return replace(plain, targets=targets, error=np.where(targets, logged, as_given).mean())

    def _solutions(
        self, Z: Array, settings: Sequence[Setting]
    ) -> Iterator[tuple[Pull, Array, Array]]:
        """For each setting: the kernel's derivative, ``A T`` and the leave-one-out residuals."""
        points = {gamma: {"z": Z * gamma**0.5} for gamma in dict(settings)}
        kernels = {gamma: KERNEL.linearize(P, P) for gamma, P in points.items()}
        for gamma, ridge in settings:
            K, pull = kernels[gamma]
            covariance = Covariance(K / gamma, ridge * self._noise)
            weights = covariance.solve(self.T)
            yield pull, weights, covariance.leave_one_out(weights)[0]

    def _errors(self, residuals: Array) -> Array:
        """(settings, 2 outputs): relative errors in Y's units, of the fits of y and of log(y)."""
        m = len(self.open_targets)
        own, logs = np.flatnonzero(self.open_targets), m + np.flatnonzero(self.open_targets)
        t = np.clip((self.T - residuals)[..., logs], -FARTHEST, FARTHEST)
        with np.errstate(over="ignore"):
            y = np.exp(self.mean[logs] + self.spread[logs] * t)
            residuals[..., logs] = self.T[:, own] - (y - self.mean[own]) / self.spread[own]
            return np.asarray(self.shares @ np.square(residuals))

    def _standardized(self, A: Array) -> tuple[Array, Array, Array]:
        """A's columns with mean 0 and variance 1, then their means and spreads. NaN becomes 0."""
        present = ~np.isnan(A)
        low, high = np.fmin.reduce(A), np.fmax.reduce(A)
        unit = np.where(high > low, high - low, 1.0)  # so that no square overflows
        U = np.where(present, (A - low) / unit, 0)
        middle = self.shares @ U / np.maximum(self.shares @ present, LEAST_ERROR)
        U = (U - middle) * present
        spread = np.sqrt(self.shares @ np.square(U))
        spread[spread == 0] = 1
        return U / spread, low + unit * middle, unit * spread


def _logged(A: Array, columns: Array) -> Array:
    return np.asarray(np.log(A, out=A.copy(), where=columns))
