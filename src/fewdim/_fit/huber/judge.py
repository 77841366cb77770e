"""Which values lie too far from a fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewdim._fit.fit import FitResult
from fewdim._fit.huber.gaps import Gaps
from fewdim._math.arrays import Array
from fewdim._model.numeric import NumericModel
from fewdim._model.uncertainty.spread import TINY
from fewdim._model.uncertainty.support import CALIBRATION_ROWS
from fewdim._model.uncertainty.variance import Uncertainty
from fewdim._solvers.full_table import Block

# In standard deviations. With normal errors, the kink costs 4% of the efficiency, and one value in
# 150,000 is rejected.
KINK, REJECTION = 1.5, 4.5
# The scale is the upper quartile of the errors over a normal's. The median would be 0 in a table
# that is half zeros.
QUARTILE, NORMAL_QUARTILE = 0.75, 1.1503
NORMAL_MEDIAN = 0.6745
# A floor is one value that a share of the rows between these has. Past the second, the other rows
# are too few to be told from outliers.
FLOOR_SHARES = 0.5, 0.9


def robust_scale(errors: Array) -> Array:
    """(m,) the standard deviation of centred errors (n, m), which a few large ones do not move."""
    return np.asarray(np.quantile(np.abs(errors), QUARTILE, axis=0) / NORMAL_QUARTILE)


def off_floor_error(errors: Array, Y: Array) -> Array:
    """(m,) the median error where an output of Y (n, m) is off its floor, or 0 if it has none.

    A floor, such as the zeros under a threshold, is fitted almost exactly. Beside its errors, every
    other value would be an outlier.
    """
    medians, on_floor = np.zeros(Y.shape[1]), np.median(Y, axis=0) == Y
    shares = on_floor.mean(axis=0)
    for k in np.flatnonzero((FLOOR_SHARES[0] < shares) & (shares < FLOOR_SHARES[1])):
        medians[k] = np.median(np.abs(errors[~on_floor[:, k], k]))
    return medians


@dataclass(frozen=True)
class Judge:
    """The residuals of any rows from a fit, and their scales.

    The scale follows the posterior's standard deviation, so neither a noisy region nor a row at the
    edge of the data is taken for an outlier. Its size comes from held-out errors, since a flexible
    fit leaves small residuals on its own rows.
    """

    model: NumericModel
    posterior: Uncertainty
    gaps: Gaps
    #: Each (m,): the median residual, a scale over a deviation, and the least deviation and scale.
    median: Array
    factor: Array
    least_deviation: Array
    least: Array

    @classmethod
    def of(cls, result: FitResult, X: Array, Y: Array, least: Array) -> Self:
        model, posterior = result.model, result.posterior
        assert posterior is not None
        rows, held_out = (
            a[:CALIBRATION_ROWS] for a in (result.held_out.rows, result.held_out.predictions)
        )
        F, errors = model.link.predict(model.indices(X[rows])), Y[rows] - held_out
        gaps = Gaps.of(result, X)
        deviations = posterior.deviation(model, X[rows]) + TINY * gaps.unit
        ratios = (errors - np.median(errors, axis=0)) / deviations
        factor = np.maximum(robust_scale(ratios), off_floor_error(ratios, Y[rows]) / NORMAL_MEDIAN)
        median = np.median(Y[rows] - F.reshape(errors.shape), axis=0)
        return cls(model, posterior, gaps, median, factor, deviations.min(axis=0), least)

    def __call__(self, X: Array, Y: Array, kink: float = KINK) -> tuple[Array, Array, Array]:
        """The predictions, the residuals from their median, and the scale of each: all (n, m)."""
        F = self.model.link.predict(self.model.indices(X)).reshape(Y.shape)
        residuals = Y - F - self.median
        # A deviation is costly, and a residual that is small on any row's scale needs none.
        scale = np.tile(self.factor * self.least_deviation, (len(Y), 1))
        if (large := (np.abs(residuals) > kink * scale).any(axis=1)).any():
            limit = REJECTION * self.factor * self.posterior.deviation(self.model, X[large])
            scale[large] = self.gaps.widened(X[large], limit) / REJECTION
        return F, residuals, np.maximum(scale, self.least)

    def cleaned(self, kink: float, block: Block) -> Block:
        """A block of a streamed table, as a further round would take it."""
        X, Y, weights = block
        F, residuals, scale = self(X, Y, kink)
        gross = np.abs(residuals) > REJECTION * scale
        Y = np.where(gross, F, Y - residuals + residuals.clip(-kink * scale, kink * scale))
        kept = ~gross.all(axis=1)
        return X[kept], Y[kept], weights[kept]
