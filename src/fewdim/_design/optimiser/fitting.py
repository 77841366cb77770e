"""One output's Gaussian process, with all its hyperparameters at their most probable."""

from typing import NamedTuple, Self

import numpy as np

from fewdim._design.optimiser.processes import (
    DEGREE,
    JITTER,
    RADIAL,
    RANK,
    Features,
    OutputProcess,
    warp,
)
from fewdim._gp import priors
from fewdim._gp.evidence import Evidence, quasi_newton
from fewdim._gp.kernels import Pull
from fewdim._math.arrays import Array


class Scalars(NamedTuple):
    """The hyperparameters besides the metric."""

    log_nugget: float
    log_growth: float  #: of the nugget, with the distance from the focus
    output_warp: float
    input_warp: float
    log_additive: float  #: of the variance of the inputs' linear effects
    log_decay: float  #: of the factor on that variance for each higher degree


LOWEST = Scalars(np.log(JITTER), -25, -8, 0, -20, -4)
HIGHEST = Scalars(1, 2, 14, 1, 9, 0)
LOG_INVERSE_LENGTHS = (-9.0, 5.0)
# The bounds and the unit of the logarithm of each variance that a cheap model explains.
LOG_TRUST, TRUST_UNIT = (-15.0, 12.0), 2.0
# A change of one unit in any of these matters about equally.
UNITS = Scalars(3, 3, 1, 0.3, 2, 0.5)
# A fit starts with little noise, and with the best of these warps of the output.
FIRST = Scalars(-9, -6, 0, 0.5, -6, -0.7)
FIRST_WARPS = (0, 3, 7)
# Then the additive part is let in, and the metric's size is shared by its diagonal and directions.
FIRST_LOG_ADDITIVE = -1.0
DIAGONAL_SHARE = 0.3
# Under noise, the nugget's logarithm starts at the first number and may reach the second.
NOISY_FIRST, NOISY_HIGHEST = -3.0, 6.0
# The warp then halves its slope over no fewer than this many of the noise's standard deviations.
STRAIGHT_NOISES = 10
# The step of the differences for the two warps.
STEP = 1e-5


class Fitting(NamedTuple):
    """The search for one output's hyperparameters."""

    density: "HyperparameterDensity"
    start: Array
    bounds: Array
    units: Array

    @classmethod
    def of(
        cls, features: Features, U: Array, y: Array, focus: float, noise: float = 0, output: int = 0
    ) -> Self:
        """For values y that are not all equal. The process is most exact where y is `focus`.

        `noise` is roughly their standard deviation, if they are known to have any. A lucky run
        must then count for no more than its replicates. So the nugget does not grow away from the
        focus, and the warp stays nearly straight across the noise. A guide is told which of the
        goal's outputs this is by `output`.
        """
        density = HyperparameterDensity(features, U, y, focus, output)
        lowest, highest, first = LOWEST, HIGHEST, FIRST
        if noise:
            most = min(np.log1p(density.span / (STRAIGHT_NOISES * noise)), HIGHEST.output_warp)
            lowest = LOWEST._replace(output_warp=-most)
            first = FIRST._replace(log_nugget=NOISY_FIRST)
            highest = HIGHEST._replace(
                log_nugget=NOISY_HIGHEST, log_growth=LOWEST.log_growth, output_warp=most
            )
        free = [(-np.inf, np.inf)] * (density.rank * density.D)
        metric, n_groups = [LOG_INVERSE_LENGTHS] * density.D + free, len(density.groups)
        bounds = np.array([*zip(lowest, highest, strict=True), *[LOG_TRUST] * n_groups, *metric])
        units = np.r_[UNITS, [TRUST_UNIT] * n_groups, np.ones(len(metric))]
        return cls(density, _start(density, first).clip(*bounds.T), bounds, units)

    def process(self, evaluations: int) -> OutputProcess:
        theta = quasi_newton(self.density, self.start, self.bounds, evaluations, self.units)
        return self.density.solve(theta).process


def fit(
    features: Features, U: Array, y: Array, focus: float, evaluations: int, noise: float = 0
) -> OutputProcess:
    """The process that a `Fitting` finds in this many evaluations of the evidence."""
    return Fitting.of(features, U, y, focus, noise).process(evaluations)


def flat(features: Features, U: Array, value: float) -> OutputProcess:
    """The process for an output that has had only this value, and is expected to keep it."""
    D, values = features(U, 0.0)[0].shape[1], np.zeros(len(U))
    shape = np.zeros((D + RANK, D)), 0.0, np.zeros(DEGREE), values, values + 1, 1.0
    return OutputProcess(*shape, scale=JITTER, low=value)


class Solution(NamedTuple):
    value: float  #: minus the log evidence for y
    process: OutputProcess
    evidence: Evidence
    Z: Array  #: the features
    pull: Pull  #: the radial kernel's derivative


class HyperparameterDensity:
    """Minus the log posterior of theta, which holds the `Scalars`, log a, log l and A's rows.

    There is an a for each of `Features.groups`, and so none without a cheap model.

    ``t = warp(y)`` is normal with a constant mean and the covariance ``s^2 K``, where
    ``K = k(U, U) + diag(nugget + growth (t - t_focus)^2)``. This heteroscedastic nugget lets the
    process miss the runs that are far above the best, or far from a limit, rather than spend itself
    on them. The density of y is that of t times the warp's slopes.
    """

    def __init__(
        self, features: Features, U: Array, y: Array, focus: float, output: int = 0
    ) -> None:
        self.features, self.U, both = features, U, np.r_[y, focus]
        self.low, self.span = both.min(), np.ptp(both)
        self.z, self.plain = (both - self.low) / self.span, features(U, 0.0)[0]
        self.warps_inputs, self.D = bool(features.log_ratios.any()), self.plain.shape[1]
        self.rank = min(RANK, self.D)
        # The additive part is linear in w, so each degree's matrix is formed once.
        T = features.polynomials(U)[..., 1:].transpose(2, 0, 1)
        self.grams = (T @ T.mT).reshape(DEGREE, -1)
        self.groups, self.F = features.groups(output), features.guided(U)
        self.trusts = slice(len(FIRST), len(FIRST) + len(self.groups))

    def solve(self, theta: Array) -> Solution:
        scalars, n, D = Scalars(*theta[: len(FIRST)]), len(self.U), self.D
        logs, directions = np.split(theta[self.trusts.stop :], [D])
        projection = np.zeros((D + RANK, D))
        projection.flat[: D * D : D + 1] = np.exp(logs)
        projection[D : D + self.rank] = directions.reshape(-1, D)
        additive = np.exp(scalars.log_additive + scalars.log_decay * np.arange(DEGREE)) / D
        Z = self.features(self.U, scalars.input_warp)[0] if self.warps_inputs else self.plain
        points = {RADIAL.part: Z @ projection.T}
        radial, pull = RADIAL.linearize(points, points)
        trust = np.exp(theta[self.trusts]) @ self.groups
        K = radial + (additive @ self.grams).reshape(n, n) + (self.F * trust) @ self.F.T
        (t, slopes), nugget = warp(self.z, scalars.output_warp), np.exp(scalars.log_nugget)
        noise = nugget + np.exp(scalars.log_growth) * (t[:-1] - t[-1]) ** 2
        evidence = Evidence(
            K, noise + JITTER * K.diagonal(), t[:-1, None], fit_level=True, fit_scale=True
        )
        level, scale = evidence.level, evidence.scale
        shape = projection, scalars.input_warp, additive, (t[:-1] - level) / scale, noise, nugget
        process = OutputProcess(
            *shape, level, scale, self.low, self.span, scalars.output_warp, trust
        )
        return Solution(evidence.value - np.log(slopes[:-1]).sum(), process, evidence, Z, pull)

    def __call__(self, theta: Array) -> tuple[float, Array]:
        """The value and its gradient, through G, the derivative in K."""
        scalars, D = Scalars(*theta[: len(FIRST)]), self.D
        value, process, evidence, Z, pull = self.solve(theta)
        if np.isinf(value):
            return value, np.zeros_like(theta)
        G, P = evidence.by_covariance(), process.projection
        by_projected = 2 * pull(G)[RADIAL.part]
        by_P, by_input_warp = by_projected.T @ Z, 0.0
        if self.warps_inputs:
            moved = (self.features(self.U, scalars.input_warp + STEP)[0] - Z) / STEP
            by_input_warp = np.vdot(by_projected @ P, moved)
        t, slopes = warp(self.z, scalars.output_warp + STEP * np.array([[0], [1], [-1]]))
        gaps, change = t[0, :-1] - t[0, -1], (t[1] - t[2]) / (2 * STEP)
        grown = np.exp(scalars.log_growth) * G.diagonal() * gaps
        by_warp = evidence.weights[:, 0] @ change[:-1] / evidence.scale**2
        by_warp += 2 * grown @ (change[:-1] - change[-1])
        by_warp -= np.log(slopes[1, :-1] / slopes[2, :-1]).sum() / (2 * STEP)
        by_degree = process.additive * (self.grams @ G.ravel())

        A = slice(D, D + self.rank)
        of_metric, by_logs, by_A = priors.metric_prior(P.diagonal(), P[A])
        of_warp, warp_pull = priors.OUTPUT_WARP(scalars.output_warp)
        of_additive, additive_pull = priors.LOG_ADDITIVE(scalars.log_additive)
        by_scalars = Scalars(
            log_nugget=process.nugget * G.trace(),
            log_growth=grown @ gaps,
            output_warp=by_warp + warp_pull,
            input_warp=by_input_warp,
            log_additive=by_degree.sum() + additive_pull,
            log_decay=by_degree @ np.arange(DEGREE),
        )
        by_trust = self.groups @ (process.trust * np.vecdot(self.F.T, self.F.T @ G))
        if len(by_trust):
            of_trust, trust_pull = priors.LOG_TRUST(theta[self.trusts])
            value, by_trust = value + of_trust, by_trust + trust_pull
        by_metric = by_logs + by_P.diagonal() * P.diagonal(), (by_A + by_P[A]).ravel()
        gradient = np.concatenate([by_scalars, by_trust, *by_metric])
        return value + of_metric + of_warp + of_additive, gradient


def _start(density: HyperparameterDensity, first: Scalars) -> Array:
    """The best of a few processes without directions, given the directions of its own gradients."""
    D, rank, size = density.D, density.rank, np.exp(priors.LOG_METRIC_SIZE.centre)
    logs = np.full(D, np.log(size / np.sqrt(D)))
    trusts = priors.LOG_TRUST.centre[: len(density.groups)]
    trials = [first._replace(output_warp=amount) for amount in FIRST_WARPS]
    best = min(
        (density.solve(np.r_[scalars, trusts, logs, np.zeros(rank * D)]) for scalars in trials),
        key=lambda found: found.value + priors.OUTPUT_WARP(found.process.output_warp)[0],
    )
    gradients = best.pull(best.evidence.weights[:, 0])[RADIAL.part][:, :D]
    values, vectors = np.linalg.eigh(gradients.T @ gradients)
    sizes = np.sqrt(np.maximum(values[::-1][:rank], 0) / max(values[-1], np.finfo(float).tiny))
    directions = (1 - DIAGONAL_SHARE) * size * (sizes * vectors[:, ::-1][:, :rank]).T
    scalars = first._replace(output_warp=best.process.output_warp, log_additive=FIRST_LOG_ADDITIVE)
    return np.asarray(np.r_[scalars, trusts, logs + np.log(DIAGONAL_SHARE), directions.ravel()])
