"""The mean prediction at each value of one input, and how far off that may be."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from fewdim._data.encoding.column import Column
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._questions.partial_dependence import varied_rows
from fewdim._report.residuals import residuals
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim._report.shares import scored
from fewdim._text.wording import listed

# The square of an input with two values is a line in it, to within this.
COLLINEAR = 1e-6

# A mean is over this many rows, or fewer if they and their outputs would pass the second number.
MEAN_ROWS, MOST_ENTRIES = 512, 2**22
# A band rests on this many rows, which are also the fewest for a mean, and random functions.
BAND_ROWS, DRAWS = 48, 100
# Past this many outputs, drawing functions for all of them takes too long to wait for a band.
BANDED_OUTPUTS = 24


@dataclass(frozen=True, eq=False)
class SharedErrors:
    """The (clusters, n) indicators M of the rows, and each output's correlation within clusters."""

    members: csr_array
    correlations: Array

    @classmethod
    def of(cls, labels: Array, errors: Array) -> "SharedErrors":
        """From errors (n, outputs): the mean product within a cluster, over the mean square."""
        clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
        members = csr_array((np.ones(len(labels)), (clusters, np.arange(len(labels)))))
        squares = np.square(errors).sum(axis=0)
        products = np.square(members @ errors).sum(axis=0) - squares
        most = sizes @ (sizes - 1) * squares / len(labels)
        return cls(members, (products / np.where(most > 0, most, np.inf)).clip(0, 1))

    def design_effect(self, at_values: Array, B: Array) -> Array:
        """(values, outputs) the factor on the variance of ``at_values B^+ y``, for a basis B.

        With the rows' weights h in that estimate, it is ``1 + rho (|M h|^2 / |h|^2 - 1)``.
        """
        A = at_values @ np.linalg.pinv(B.T @ B, rcond=COLLINEAR**2, hermitian=True)
        sums = self.members @ B
        shared, alone = (((A @ (C.T @ C)) * A).sum(axis=1) for C in (sums, B))
        return np.asarray(1 + np.outer(np.maximum(shared / alone - 1, 0), self.correlations))


def has_bands(fitted: FittedModel) -> bool:
    return fitted.uncertainty is not None and len(fitted.encoder.targets) <= BANDED_OUTPUTS


@dataclass(frozen=True, eq=False)
class Dependence:
    """The model's partial dependence on input `at`, at the encoded values `grid`."""

    rows: ReportRows
    at: int
    grid: Array

    @property
    def column(self) -> Column:
        return self.rows.fitted.encoder.inputs[self.at]

    def varied(self, count: int) -> Array:
        """(values * count, d) typical rows, with the input at each value in turn."""
        sample, tie = self.rows.sample, self.rows.shares.tie(self.at)
        encoder = self.rows.fitted.encoder
        return varied_rows(encoder, sample.X, sample.typical(count), self.at, self.grid, tie)

    @cached_property
    def means(self) -> Array:
        """(values, outputs or classes). A logged output's is a geometric mean."""
        fitted = self.rows.fitted
        entries = len(self.grid) * (self.rows.sample.X.shape[1] + len(fitted.encoder.targets))
        count = min(max(MOST_ENTRIES // entries, BAND_ROWS), MEAN_ROWS)
        Z = fitted.numeric.indices(self.varied(count))
        if fitted.classes is None:
            return self._unscored(self._mean(fitted.link(Z)))
        return np.asarray(fitted.probabilities(Z).reshape(len(self.grid), count, -1).mean(axis=1))

    @cached_property
    def band(self) -> Array:
        """(2, values, outputs) a range for the true function's mean.

        The model's plausible functions show its error away from the rows. But their errors cancel
        in a mean, which that of a fitted trend does not, so the two are added in squares.
        """
        fitted, X = self.rows.fitted, self.varied(BAND_ROWS)
        own = self._mean(fitted.link(fitted.numeric.indices(X)))
        drawn = [self._mean(F) for F in np.moveaxis(fitted.draws(X, DRAWS, seed=0), -1, 0)]
        reach = np.quantile(np.abs(drawn - own), COVERAGE, axis=0)
        half = np.hypot(reach, ndtri((1 + COVERAGE) / 2) * self._trend_error())
        middle = scored(fitted, self.means)
        return self._unscored(np.array([middle - half, middle + half]))

    def how(self) -> str:
        """Which other inputs move with this one, as a sentence, if any do."""
        if (tie := self.rows.shares.tie(self.at)) is None:
            return ""
        others = [self.rows.shares.names[at] for at in tie if at != self.at]
        who = listed(others) if len(others) <= 3 else f"{len(others):,} other inputs"
        return f"As in the table, {who} move{'s' * (len(others) == 1)} with it."

    def _trend_error(self) -> Array:
        """(values, outputs) the standard error of a parabola in the input, or of a level's mean.

        Least squares on the basis B weighs the rows by ``H = B(grid) B(X)^+``, so its variance is
        ``H^2 s^2``, for the rows' standard deviations s. Typical rows stand for the training rows.
        """
        fitted, sample = self.rows.fitted, self.rows.sample
        X = sample.X[sample.typical(MEAN_ROWS)]
        at_values, B = self._bases(X)
        H = at_values @ np.linalg.pinv(B, rcond=COLLINEAR)
        s = fitted.deviation(X).reshape(len(X), -1)
        logged = [column.log for column in fitted.encoder.targets]
        s[:, logged] /= fitted.link(fitted.numeric.indices(X)).reshape(s.shape)[:, logged]
        variance = H**2 @ s**2 * len(X) / fitted.numeric.n_distinct_rows
        return np.asarray(np.sqrt(variance * self._design_effect()))

    def _design_effect(self) -> Array | float:
        """The factor on that variance, where the rows of a cluster share their errors."""
        if (clusters := self.rows.clusters) is None:
            return 1.0
        found = residuals(self.rows)
        kept = np.isin(found.at, self.rows.kept)
        shared = SharedErrors.of(clusters[found.at[kept]], found.errors[kept])
        return shared.design_effect(*self._bases(self.rows.encoded[found.at[kept]]))

    def _bases(self, X: Array) -> list[Array]:
        """A constant, the input and its square: at the grid's values, and at the rows X."""
        x = np.r_[self.grid, X[:, list(self.rows.fitted.encoder.spans())[self.at][1]]]
        x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
        return np.split(np.c_[np.ones(len(x)), x, x**2], [len(self.grid)])

    def _mean(self, values: Array) -> Array:
        """(values, outputs) on the scale of the score, from predictions at `varied` rows."""
        values = scored(self.rows.fitted, values)
        return np.asarray(values.reshape(len(self.grid), -1, values.shape[1]).mean(axis=1))

    def _unscored(self, values: Array) -> Array:
        logged = [column.log for column in self.rows.fitted.encoder.targets]
        return np.asarray(np.exp(values, out=values, where=logged))
