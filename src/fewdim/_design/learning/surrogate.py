"""A fitted model, with a Gaussian process for what it still has wrong."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fewdim._design.learning.fits import Fit
from fewdim._design.learning.kernel import Kernel, Points
from fewdim._math.arrays import Array

# Time grows with the cube of the runs. The kernel is learned on the first number of them, and the
# process sees the latest of the second.
LEARNING_RUNS, MOST_RUNS = 160, 1000
# In the rest, an input that the model dropped weighs this share of an average one.
LEAST_WEIGHT = 0.1


class Belief(NamedTuple):
    """The process at m points, on the standardised scale of the model's values."""

    points: Points
    mean: Array
    variance: Array
    #: (runs, m). The runs lower the covariance between two points by the product of their columns.
    explained: Array

    def take(self, rows: list[int]) -> "Belief":
        points, explained = self.points.take(rows), self.explained[:, rows]
        return Belief(points, self.mean[rows], self.variance[rows], explained)


class Surrogate:
    """The process given runs U, with outputs y.

    A run whose output is NaN is taken to come out as predicted: it lowers the variance around it.
    """

    def __init__(self, fit: Fit, U: Array, y: Array) -> None:
        self.fit, numeric = fit, fit.numeric
        y = fit.warped(y)
        known = np.isfinite(y)
        unit = abs(y[known]).max()  # so that no square overflows or vanishes
        self._centre, self._scale = y[known].mean(), unit * (y[known] / unit).std()
        X, y = fit.coordinates(U), (y - self._centre) / self._scale

        self._basis = np.linalg.qr(numeric.loadings.T)[0]
        self._index_scale = numeric.indices(X).std(axis=0)
        strengths = numeric.subspace.singular_values[: fit.rank]
        self._index_weights = np.sqrt(strengths / strengths.sum()) / self._index_scale
        weights = np.sqrt(numeric.importances) + LEAST_WEIGHT / np.sqrt(X.shape[1])
        self._input_weights = np.sqrt(weights / weights.sum())

        points, predicted = self._points(X)
        some = np.random.default_rng(0).permutation(np.flatnonzero(known))[:LEARNING_RUNS]
        self.kernel = Kernel.learn(points.take(some), y[some], fit.error)

        # With the known runs first, the factor's first rows are those of the known runs alone.
        latest = np.arange(len(U))[-MOST_RUNS:]
        rows = latest[np.argsort(~known[latest], kind="stable")]
        self._runs = points.take(rows)
        gram = self.kernel(self._runs, self._runs) + self.kernel.noise * np.eye(len(rows))
        self._factor = np.linalg.cholesky(gram)
        residuals = np.where(known, y - predicted, 0)[rows]
        self._surprises = solve_triangular(self._factor, residuals, lower=True) * known[rows]

    def standardised(self, y: Array) -> Array:
        """Values in the output's own units, on the scale of a `Belief`."""
        return np.asarray((self.fit.warped(y) - self._centre) / self._scale)

    def stretch(self, mean: Array) -> Array:
        """How much an error at these means grows in the output's own units, up to a factor."""
        if not self.fit.log_target:
            return np.ones(len(mean))
        return np.asarray(np.exp(self._scale * (mean - mean.max())))

    def at(self, U: Array) -> Belief:
        points, predicted = self._points(self.fit.coordinates(U))
        explained = solve_triangular(self._factor, self.kernel(self._runs, points), lower=True)
        variance = self.kernel.diagonal(points) - np.square(explained).sum(axis=0)
        least = self.kernel.noise / len(explained)
        mean = predicted + self._surprises @ explained
        return Belief(points, mean, np.maximum(variance, least), explained)

    def covariance(self, first: Belief, second: Belief) -> Array:
        prior = self.kernel(first.points, second.points)
        return np.asarray(prior - first.explained.T @ second.explained)

    def _points(self, X: Array) -> tuple[Points, Array]:
        """Also the model's standardised values."""
        numeric = self.fit.numeric
        Z, inputs = numeric.indices(X), (X - numeric.mean) / numeric.scale
        points = Points(
            Z * self._index_weights,
            numeric.link.gradient(Z) * self._index_scale / self._scale,
            (inputs - inputs @ self._basis @ self._basis.T) / np.sqrt(X.shape[1]),
            inputs * self._input_weights,
        )
        return points, (numeric.link.predict(Z) - self._centre) / self._scale
