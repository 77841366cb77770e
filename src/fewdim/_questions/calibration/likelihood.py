"""How well values of the unknown inputs explain the measurements.

The residuals ``r = (y - f(settings, u)) / noise`` are taken as normal, of covariance ``I + E E^T``.
The columns of E are the drawn functions' departures from f, also over the noise. So an error that
the model makes at every setting counts once, however many measurements there are.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fewdim._math.arrays import Array, row_blocks
from fewdim._questions.calibration.measurements import Measurements
from fewdim._questions.ranges import POOLED_WIDTH
from fewdim._questions.surrogate import DRAWS, Surrogate

# A residual is cut off here, so that its square is finite where a logged output overflows.
LARGEST = 1e100
# The noise is at least this share of the largest measurement. That is far under any model's error,
# and keeps the whitened residuals above round-off.
LEAST_NOISE = 1e-12


class Residuals:
    """At rows U (n, k) on the cube of the unknown inputs, for the N values that were measured."""

    def __init__(self, surrogate: Surrogate, measured: Measurements) -> None:
        self.surrogate, self._measured = surrogate, measured
        self._seen = ~np.isnan(measured.values)
        largest = np.where(self._seen, abs(measured.values), 0).max(axis=0)
        self._noise = np.maximum(measured.noise, LEAST_NOISE * largest)
        settings, domain = measured.settings, surrogate.domain
        middle = domain.from_unit(np.full((len(settings), domain.dimension), 0.5))
        self._held = {name: cells.iloc[0] for name, cells in settings.items()}
        X = surrogate.encode(self._joined(middle.set_axis(settings.index), settings))
        # Each input is encoded alone, so a row at any setting is that at the first plus a step.
        self._steps, self._repeats = np.unique(X - X[0], axis=0, return_inverse=True)
        self._index_steps = self._steps @ surrogate.fitted.numeric.components.T

    @staticmethod
    def _joined(unknown: pd.DataFrame, settings: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(
            [unknown.drop(columns=settings.columns, errors="ignore"), settings], axis=1
        )

    def _encoded(self, U: Array) -> Array:
        unknown = self.surrogate.domain.from_unit(U)
        return self.surrogate.encode(self._joined(unknown, pd.DataFrame(self._held, unknown.index)))

    def rows(self, U: Array) -> Array:
        """(n * distinct settings, d) the encoded rows of each u at every setting."""
        return np.vstack(list(self._encoded(U)[:, None] + self._steps))

    def __call__(self, U: Array) -> Array:
        """(n, N)"""
        Z, parts = self.surrogate.fitted.numeric.indices(self._encoded(U)), []
        for rows in row_blocks(len(Z), self._seen.size // 16):
            F = self.surrogate.link(np.vstack(list(Z[rows, None] + self._index_steps)))
            parts.append(self._scaled(self._measured.values - self._by_row(F)))
        return np.concatenate(parts)

    def whitener(self, U: Array) -> Callable[[Array], Array]:
        """``r (I + E E^T)^(-1/2)`` as a function of r, for the model's mean error over rows U."""
        X = self.rows(U)
        departures = POOLED_WIDTH * (self.surrogate.draws(X) - self.surrogate.predict(X)[..., None])
        E = np.vstack([self._scaled(self._by_row(F)) for F in np.moveaxis(departures, 2, 0)])
        _, singular, Vt = np.linalg.svd(E / np.sqrt(len(U) * DRAWS), full_matrices=False)
        removed = 1 - 1 / np.hypot(1, singular)
        return lambda R: R - (R @ Vt.T * removed) @ Vt

    def _by_row(self, F: Array) -> Array:
        """From (n * distinct settings, m) to (n, rows, m)."""
        return np.asarray(F.reshape(-1, len(self._steps), F.shape[1])[:, self._repeats.ravel()])

    def _scaled(self, F: Array) -> Array:
        scaled = (F / self._noise)[:, self._seen]
        return np.asarray(np.nan_to_num(scaled, nan=LARGEST).clip(-LARGEST, LARGEST))
