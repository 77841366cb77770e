"""One output's Gaussian process, with all its hyperparameters at their most probable."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from fewdim._design.optimiser.evidence import BEND_SPREAD, TYPICAL_SIZE, Evidence, Scalars
from fewdim._design.optimiser.features import Features, bend
from fewdim._design.optimiser.process import JITTER, Process
from fewdim._math.arrays import Array

LOWEST = Scalars(np.log(JITTER), -25, -8, 0, -20, -4)
HIGHEST = Scalars(1, 2, 14, 1, 9, 0)
LOG_INVERSE_LENGTHS = (-9.0, 5.0)
# A change of one unit in any of these matters about equally, which L-BFGS needs.
UNITS = Scalars(3, 3, 1, 0.3, 2, 0.5)
# A fit starts with little noise, and with the best of these bends of the output.
FIRST = Scalars(-9, -6, 0, 0.5, -6, -0.7)
FIRST_BENDS = (0, 3, 7)
# Then the additive part is let in, and the metric's size is shared by its diagonal and directions.
FIRST_LOG_ADDITIVE = -1.0
DIAGONAL_SHARE = 0.3


@dataclass(frozen=True)
class Fit:
    """A process for ``t = bend((y - low) / (high - low), output_bend)``."""

    process: Process
    low: float
    high: float
    output_bend: float

    def warped(self, y: float) -> float:
        return float(bend(np.array((y - self.low) / (self.high - self.low)), self.output_bend)[0])


def fit(features: Features, U: Array, y: Array, focus: float, evaluations: int) -> Fit:
    """The process for values y that are not all equal, which is most exact where y is `focus`."""
    low, high = min(y.min(), focus), max(y.max(), focus)
    evidence = Evidence(features, U, (y - low) / (high - low), (focus - low) / (high - low))
    free = [(-np.inf, np.inf)] * (evidence.rank * evidence.D)
    bounds = np.array(
        [*zip(LOWEST, HIGHEST, strict=True), *[LOG_INVERSE_LENGTHS] * evidence.D, *free]
    )
    units = np.r_[UNITS, np.ones(len(bounds) - len(UNITS))]

    def scaled(x: Array) -> tuple[float, Array]:
        value, gradient = evidence(x * units)
        return value, gradient * units

    found = minimize(
        scaled,
        _start(evidence) / units,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds / units[:, None],
        options={"maxfun": evaluations, "maxcor": 20, "ftol": 1e-5},
    )
    theta = found.x * units
    return Fit(evidence.solve(theta)[1], low, high, evidence.unpack(theta)[0].output_bend)


def _start(evidence: Evidence) -> Array:
    """The best of a few processes without directions, given the directions of its own gradients."""
    D, rank = evidence.D, evidence.rank
    log_lengths = np.full(D, np.log(TYPICAL_SIZE / np.sqrt(D)))
    trials = [FIRST._replace(output_bend=amount) for amount in FIRST_BENDS]
    solved = [evidence.solve(np.r_[scalars, log_lengths, np.zeros(rank * D)]) for scalars in trials]
    priors = (np.array(FIRST_BENDS) / BEND_SPREAD) ** 2 / 2
    best = int(np.argmin(priors + [value for value, *_ in solved]))
    _, process, _, radial, Z = solved[best]
    H = radial**2 * process.weights
    gradients = H @ Z - H.sum(axis=1)[:, None] * Z
    values, vectors = np.linalg.eigh(gradients.T @ gradients)
    sizes = np.sqrt(np.maximum(values[::-1][:rank], 0) / max(values[-1], np.finfo(float).tiny))
    directions = (1 - DIAGONAL_SHARE) * TYPICAL_SIZE * (sizes * vectors[:, ::-1][:, :rank]).T
    scalars = trials[best]._replace(log_additive=FIRST_LOG_ADDITIVE)
    return np.asarray(np.r_[scalars, log_lengths + np.log(DIAGONAL_SHARE), directions.ravel()])
