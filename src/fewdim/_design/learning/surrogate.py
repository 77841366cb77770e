"""A fitted model, with a Gaussian process for what it still has wrong.

The truth differs from the model ``g(V^T x)`` in its link, in its directions, and by a rest that
depends on all the inputs. With the indices z, the link's gradient s and Matérn's kernel m,

    k(x, x') = a m(|z - z'| / l) + t (s . s' + f) (x . x') / d + b m(|x - x'| / h).

The middle term is the model's tangent kernel in V: turning the directions by D changes it by
``s . D^T x``. It grows with the slope and with the distance from the centre, which is why steep
places at the edges of the space tell most about the subspace.
"""

from typing import NamedTuple

import numpy as np

from fewdim._design.learning.model import CubeModel
from fewdim._gp.evidence import Evidence, quasi_newton
from fewdim._gp.kernels import Linear, Matern, Points
from fewdim._gp.process import Prediction, Process
from fewdim._math.arrays import Array
from fewdim._model.surrogate import Marginals

KERNEL = (
    Linear("link") * Matern("indices")
    + Linear("slopes") * Linear("inputs")
    + Linear("rest") * Matern("weighted")
)


class Scales(NamedTuple):
    """The logarithms of the squared factors on these parts, and of the noise's variance."""

    link: float  #: a
    indices: float  #: 1 / l^2
    rest: float  #: b
    weighted: float  #: 1 / h^2
    noise: float

    def applied(self, points: Points) -> Points:
        factors = zip(self._fields[:-1], np.exp(np.divide(self, 2)), strict=False)
        return points | {part: factor * points[part] for part, factor in factors}


# t is a broad prior, not an estimate: the model was fitted to the runs, so they show no turn.
TURN = 0.3
# f, which lets an input have a trend where the link is flat.
LEAST_SQUARED_SLOPE = 0.02
# For outputs and distances of size 1. The rest and the noise start at these shares of the model's
# held-out error, and are at least these: the runs that it was fitted to hardly show them.
FIRST, LEAST = Scales(2, 1 / 9, 1, 1 / 4, 0.5), Scales(0.1, 0.01, 0.1, 0.01, 0.05)
GREATEST, EVALUATIONS = Scales(100, 20, 100, 5, 1), 20
# That error counts as at least this, so that the noise stays far above round-off.
LEAST_ERROR = 2e-6
# Time grows with the cube of the runs. The scales are learned on the first number of them, and the
# process sees the latest of the second.
LEARNING_RUNS, MOST_RUNS = 160, 1000
# In the rest, an input that the model dropped weighs this share of an average one.
LEAST_WEIGHT = 0.1


class ErrorProcess:
    """A `Surrogate` of one output, given runs U with outputs y. Its scale is standardised.

    A run whose output is NaN is taken to come out as predicted: it lowers the variance around it.
    """

    def __init__(self, model: CubeModel, U: Array, y: Array) -> None:
        self.model, numeric = model, model.numeric
        y = model.warped(y)
        known = np.isfinite(y)
        unit = abs(y[known]).max()  # so that no square overflows or vanishes
        self._centre, self._scale = y[known].mean(), unit * (y[known] / unit).std()
        X, y = model.coordinates(U), (y - self._centre) / self._scale

        self._basis = np.linalg.qr(numeric.loadings.T)[0]
        self._index_scale = numeric.indices(X).std(axis=0)
        strengths = numeric.subspace.singular_values[: model.rank]
        self._index_weights = np.sqrt(strengths / strengths.sum()) / self._index_scale
        weights = np.sqrt(numeric.importances) + LEAST_WEIGHT / np.sqrt(X.shape[1])
        self._input_weights = np.sqrt(weights / weights.sum())

        some = np.random.default_rng(0).permutation(np.flatnonzero(known))[:LEARNING_RUNS]
        self._scales = _most_probable(self._points(X[some])[0], y[some], model.error)
        self.noise = float(np.exp(self._scales.noise))  #: a run's variance
        latest = np.arange(len(U))[-MOST_RUNS:]
        rows = latest[np.argsort(~known[latest], kind="stable")]
        points, predicted = self._points(X[rows])
        self.process = Process(
            KERNEL, self._scales.applied(points), self.noise, y[rows] - predicted
        )

    def warp(self, Y: Array) -> Array:
        return np.asarray((self.model.warped(Y) - self._centre) / self._scale)

    def posterior(self, U: Array) -> Marginals:
        found = self.predict(U)
        return Marginals(found.mean[:, None], np.sqrt(found.variance)[:, None], np.sqrt(self.noise))

    def predict(self, U: Array) -> Prediction:
        """The model's values, as the process corrects them."""
        points, predicted = self._points(self.model.coordinates(U))
        found = self.process.predict(self._scales.applied(points))
        variance = np.maximum(found.variance, self.noise / found.explained.shape[1])
        return found._replace(mean=predicted + found.mean, variance=variance)

    def stretch(self, mean: Array) -> Array:
        """How much an error at these means grows in the output's own units, up to a factor."""
        return np.asarray(np.exp(self.model.log_target * self._scale * (mean - mean.max())))

    def _points(self, X: Array) -> tuple[Points, Array]:
        """Parts whose typical distances are 1, and the model's standardised values."""
        numeric, ones = self.model.numeric, np.ones((len(X), 1))
        Z, inputs = numeric.indices(X), (X - numeric.mean) / numeric.scale
        slopes = numeric.link.gradient(Z) * self._index_scale / self._scale
        points = {
            "link": ones,
            "indices": Z * self._index_weights,
            "slopes": TURN**0.5 * np.c_[slopes, LEAST_SQUARED_SLOPE**0.5 * ones],
            "inputs": (inputs - inputs @ self._basis @ self._basis.T) / np.sqrt(X.shape[1]),
            "rest": ones,
            "weighted": inputs * self._input_weights,
        }
        return points, (numeric.link.predict(Z) - self._centre) / self._scale


def _most_probable(points: Points, y: Array, error: float) -> Scales:
    """By the evidence, from standardised outputs and the model's held-out error."""

    def value_and_gradient(logs: Array) -> tuple[float, Array]:
        scales = Scales(*logs)
        scaled, noise = scales.applied(points), np.exp(scales.noise)
        K, pull = KERNEL.linearize(scaled, scaled)
        evidence = Evidence(K, noise, y[:, None])
        by_part = pull(G := evidence.by_covariance())
        gradient = [np.vdot(by_part[part], scaled[part]) for part in Scales._fields[:-1]]
        return evidence.value, np.array([*gradient, noise * G.trace()])

    error = min(max(error, LEAST_ERROR), 1)
    first, least = np.log(np.multiply([FIRST, LEAST], Scales(1, 1, error, 1, error)))
    bounds = np.c_[least, np.log(GREATEST)]
    return Scales(*quasi_newton(value_and_gradient, first, bounds, EVALUATIONS))
