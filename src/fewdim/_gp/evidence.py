"""The evidence for a covariance, which is its marginal likelihood, and two ways to raise it.

Each of the m columns of Y is normal with the mean `level` and the covariance ``scale^2 K``. With
``A = K^-1 (Y - level)``, minus the log evidence is, up to a constant,

    sum((Y - level) A) / (2 scale^2) + m log det(K) / 2 + n m log(scale),

and its derivative in K is ``(m K^-1 - A A^T / scale^2) / 2``.
"""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy.optimize import minimize

from fewdim._gp.process import Covariance
from fewdim._math.arrays import Array

# A fitted scale is at least this, so that values which the level explains have a finite evidence.
LEAST_SCALE = 1e-11
# Newton's damping is multiplied by the first after a failed step, and divided by the second after
# a good one.
DAMPING_UP, DAMPING_DOWN = 5.0, 3.0
# What L-BFGS is told of a covariance that is not definite. Its line search cannot take infinity.
REFUSED = 1e10


class Evidence:
    """For Y (n, m) and ``K + diag(noise)``. The level is 0 and the scale 1, unless they are fitted.

    `value` is minus the log evidence, and infinite if the covariance is not definite.
    """

    def __init__(
        self,
        K: Array,
        noise: Array | float,
        Y: Array,
        *,
        fit_level: bool = False,
        fit_scale: bool = False,
    ) -> None:
        self.level, self.scale, self.value, self._fit_scale = 0.0, 1.0, np.inf, fit_scale
        try:
            self.covariance = Covariance(K, noise)
        except np.linalg.LinAlgError:
            return
        self.weights = self.covariance.solve(Y)  #: A
        if fit_level:
            of_ones = self.covariance.solve(np.ones(Y.shape))
            self.level = float(self.weights.sum() / of_ones.sum())
            self.weights -= self.level * of_ones
        self._centred = Y - self.level
        misfit = float(np.vdot(self._centred, self.weights))
        if fit_scale:
            self.scale = max(misfit / Y.size, LEAST_SCALE**2) ** 0.5
            misfit = 2 * Y.size * np.log(self.scale)  # the misfit itself is then constant
        self.value = (misfit + Y.shape[1] * self.covariance.log_determinant) / 2

    def by_covariance(self) -> Array:
        """(n, n): the derivative of `value` in K."""
        A = self.weights / self.scale
        return np.asarray((A.shape[1] * self.covariance.inverse - A @ A.T) / 2)

    def information(self, changes: Array) -> Array:
        """(p, p): the curvature of `value`, from `changes` (m, n, p), each parameter's ``dK a``.

        It is the average information, ``sum over A's columns a of (dK_i a)^T K^-1 (dK_j a) / 2``,
        which needs no product of n by n matrices (Gilmour, Thompson and Cullis, 1995).
        """
        W = self.covariance.whitener
        C = np.concatenate(W @ changes) / self.scale
        if self._fit_scale:  # which takes up the part along Y
            white = (W @ self._centred).T.ravel() / self.scale
            C -= np.outer(white, white @ C) / len(white)
        return np.asarray(C.T @ C / 2)


class Hyperparameters(Protocol):
    """A point in the search for the most probable ones."""

    @property
    def value(self) -> float:
        """Minus the log posterior."""

    def derivatives(self) -> tuple[Array, Array]:
        """Its gradient, and a curvature that is not negative."""

    def moved(self, step: Array) -> Self: ...


Point = TypeVar("Point", bound=Hyperparameters)


def newton(
    point: Point, trials: int, tolerance: float, damping: Array | float, longest: Array | float
) -> Point:
    """Damped Newton steps, for at most `trials` evaluations or until one gains under `tolerance`.

    Each parameter starts with its `damping`, and a step changes it by about `longest` at most.
    """
    factor, derivatives = 1.0, None
    for _ in range(trials if np.isfinite(point.value) else 0):
        gradient, information = derivatives = derivatives or point.derivatives()
        system = information + np.diag(factor * damping + np.abs(gradient) / longest)
        trial = point.moved(-np.linalg.solve(system, gradient))
        if not trial.value < point.value:
            factor = DAMPING_UP * factor + 1
            continue
        if point.value - trial.value < tolerance:
            return trial
        point, factor, derivatives = trial, factor / DAMPING_DOWN, None
    return point


def quasi_newton(
    function: Callable[[Array], tuple[float, Array]],
    start: Array,
    bounds: Array,
    evaluations: int,
    units: Array | float = 1.0,
) -> Array:
    """L-BFGS within `bounds` (p, 2), for a function that gives a value and its gradient alone.

    A change of one of the `units` should matter about equally in every parameter.
    """

    def scaled(x: Array) -> tuple[float, Array]:
        value, gradient = function(x * units)
        return min(value, REFUSED), gradient * units

    options = {"maxfun": evaluations, "maxcor": 20, "ftol": 1e-5}
    limits = (bounds.T / units).T
    found = minimize(
        scaled, start / units, jac=True, method="L-BFGS-B", bounds=limits, options=options
    )
    return np.asarray(found.x * units)
