"""A model as a page's script runs it: its `Arithmetic`, continued to the interval and the warning.

The further steps restate `FittedModel.interval` and `FittedModel.extrapolates`, which judge them in
the tests. So the script knows the four kinds of operation, and nothing of the model.
"""

import base64
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fewdim._export.arithmetic import Function, Map, MatMul, Steps, Take, Value, arithmetic
from fewdim._gp.process import Covariance
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._model.likelihood import Counts
from fewdim._model.numeric import NumericModel, conformal_quantile
from fewdim._model.uncertainty.epistemic import KERNEL
from fewdim._model.uncertainty.support import LEAST_VARIANCE, Support
from fewdim._model.uncertainty.variance import POWER, Uncertainty

# A triangular matrix is held in blocks of this many rows, which leave out most of its zeros.
BLOCK = 40

Operand: TypeAlias = "Row | ArrayLike"


@dataclass(frozen=True, eq=False)
class Row:
    """A value of some steps. Arithmetic on it adds steps."""

    steps: Steps
    value: Value

    __array_ufunc__ = None  # so that an array on the left defers to it

    def map(self, function: Function, *operands: Operand) -> "Row":
        values = (x.value if isinstance(x, Row) else x for x in operands)
        return Row(self.steps, self.steps.map(function, *values))

    def __add__(self, other: Operand) -> "Row":
        return self.map("add", self, other)

    def __sub__(self, other: Operand) -> "Row":
        return self.map("subtract", self, other)

    def __rsub__(self, other: ArrayLike) -> "Row":
        return self.map("subtract", other, self)

    def __mul__(self, other: Operand) -> "Row":
        return self.map("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Row":
        return self.map("divide", self, other)

    def __matmul__(self, matrix: Array) -> "Row":
        return Row(self.steps, self.steps.matmul(self.value, matrix))

    def __abs__(self) -> "Row":
        return self.map("abs", self)

    def __pow__(self, power: Operand) -> "Row":
        """For a positive power of a row that is not negative."""
        return (self.log() * power).exp()

    def exp(self) -> "Row":
        return self.map("exp", self)

    def log(self) -> "Row":
        return self.map("log", self)

    def hypot(self, other: Operand) -> "Row":
        return self.map("hypot", self, other)

    def arcsinh(self) -> "Row":
        return (abs(self) + self.hypot(1)).log() * (self.reaches(0) * 2 - 1)

    def reaches(self, other: Operand) -> "Row":
        """``self >= other``"""
        gap = self - other
        return self.map("equal", gap, abs(gap))

    def at_least(self, other: Operand) -> "Row":
        return self.map("where", self.reaches(other), self, other)

    def at_most(self, other: Operand) -> "Row":
        return self.map("where", self.reaches(other), other, self)

    def greatest(self) -> "Row":
        return Row(self.steps, self.steps.greatest(self.value))

    def sum_of_squares(self) -> "Row":
        return (self * self) @ np.ones((self.value.width, 1))

    def take(self, positions: Array) -> "Row":
        return Row(self.steps, self.steps.take(self.value, positions=positions))


def program(fitted: FittedModel, coverage: float) -> dict[str, Any]:
    """The steps as JSON, for a model that holds no rows. It has numbers, and no user's text.

    Its results are "value", which is the prediction or a classifier's probabilities, and where the
    model can give them, the interval's "lower" and "upper" ends, and whether the row is "unlike"
    the training rows.
    """
    model, numeric = arithmetic(fitted), fitted.numeric
    steps, projection = model.steps, model.steps[model.results["indices"]]
    assert isinstance(projection, MatMul)
    centred, indices = Row(steps, projection.row), Row(steps, model.results["indices"])
    results = {"value": Row(steps, model.results.get("probabilities", model.results["prediction"]))}
    if fitted.support is not None:
        C = _coordinates(numeric, centred)
        novelty = _novelty(fitted.support, numeric, centred, C)
        results["unlike"] = 1 - (1 - novelty).reaches(0)
        if len(logged := np.flatnonzero(np.isfinite(knots := fitted.encoder.knots))):
            is_under = 1 - centred.take(logged).reaches((knots - numeric.mean)[logged])
            results["unlike"] = results["unlike"].at_least(is_under.greatest())
    if has_interval(fitted, coverage):
        F, S = _level_and_slope(numeric, indices)
        if (uncertainty := fitted.uncertainty) is None:
            half = numeric.error_bound(coverage)
            ends = _in_own_units(fitted, F - half, F + half)
        else:
            F = F - uncertainty.smearing
            epistemic, noise = _deviations(uncertainty, F, S, C, novelty)
            ends = _interval(fitted, uncertainty, F, epistemic, noise, coverage)
        results["lower"], results["upper"] = ends
    return _as_json(model.x, steps, results)


def has_interval(fitted: FittedModel, coverage: float) -> bool:
    """Whether it is a regressor with rows enough for this coverage."""
    if fitted.classes is not None:
        return False
    return bool(np.isfinite(fitted.interval(fitted.numeric.mean[None], coverage)).all())


def _coordinates(numeric: NumericModel, centred: Row) -> Row:
    basis, scaled = numeric.subspace.basis, centred / numeric.scale
    C = scaled @ basis
    if basis.shape[1] == len(basis):
        return C
    return _joined([C, (scaled - C @ basis.T).sum_of_squares() ** 0.5])


def _novelty(support: Support, numeric: NumericModel, centred: Row, C: Row) -> Row:
    squares = _squared_distances(C @ support.whitener, support.anchors @ support.whitener)
    distance = (0 - (0 - squares).greatest()) ** 0.5
    (low, high), x = numeric.input_range, centred + numeric.mean
    span = np.maximum(high - low, LEAST_VARIANCE**0.5 * np.abs(high) + np.finfo(float).tiny)
    overshoot = ((x - high).at_least(low - x) / span).greatest()
    return (distance / support.reach).at_least(overshoot / support.overshoot)


def _level_and_slope(numeric: NumericModel, indices: Row) -> tuple[Row, Row]:
    """The network's values, and their squared gradients in the indices."""
    link = numeric.link
    if not len(link.b):
        zeros = indices @ np.zeros((indices.value.width, link.c.size))
        return zeros + link.c, zeros
    z = indices @ link.W.T + link.b
    root, a = z.hypot(link.softness), link.a.reshape(len(link.a), link.c.size)
    slopes = root.map("where", root, (z + root) / 2 / root, 0)
    S = _joined([((slopes * weights) @ link.W).sum_of_squares() for weights in a.T])
    return (z + root) @ (a / 2) + link.c, S


def _deviations(uncertainty: Uncertainty, F: Row, S: Row, C: Row, novelty: Row) -> tuple[Row, Row]:
    """`Uncertainty.deviations`: the epistemic standard deviation, and that of the noise."""
    spread, y_scale, share = uncertainty.spread, uncertainty.y_scale, uncertainty.noise_share
    unit, (median, width, flattest) = np.where(y_scale > 0, y_scale, 1), spread.references
    level = ((F / unit - median) / width).arcsinh()
    features = level, level * level, (S / unit / unit + flattest).log(), C @ spread.direction
    terms = [
        feature.at_least(low).at_most(high) * slope
        for feature, (low, high), slope in zip(
            features, spread.limits.transpose(2, 0, 1), spread.coefficients.T[1:], strict=True
        )
    ]
    h = (sum(terms[1:], terms[0]) + spread.coefficients[:, 0]).exp() * y_scale
    relative = _variance(uncertainty, C) / uncertainty.typical_variance
    beyond = novelty.at_least(1).log()
    near, far = h * (relative**POWER * (1 - share)) ** 0.5, beyond * beyond / (beyond + 1) * y_scale
    return near.hypot(far), h * np.sqrt(share)


def _variance(uncertainty: Uncertainty, C: Row) -> Row:
    """`AnchoredProcess.variance`, which is ``1 - |W k(A, x)|^2``."""
    anchors, nugget = uncertainty.support.anchors * uncertainty.metric, uncertainty.nugget
    W = Covariance(KERNEL({"x": anchors}, {"x": anchors}), nugget).whitener
    r = (_squared_distances(C * uncertainty.metric, anchors) * 5) ** 0.5
    k = (r + r * r / 3 + 1) * (0 - r).exp()
    blocks = [W[at : at + BLOCK, : at + BLOCK] for at in range(0, len(W), BLOCK)]
    explained = _joined([k.take(np.arange(block.shape[1])) @ block.T for block in blocks])
    return (1 - explained.sum_of_squares()).at_least(nugget / len(anchors))


def _interval(
    fitted: FittedModel, uncertainty: Uncertainty, F: Row, epistemic: Row, noise: Row, level: float
) -> tuple[Row, Row]:
    """`Likelihood.interval`."""
    scores, weights = uncertainty.scores, uncertainty.score_weights
    quantile = conformal_quantile(scores, weights, fitted.numeric.n_distinct_rows, level)
    if not isinstance(likelihood := fitted.likelihood, Counts):
        half = epistemic.hypot(noise) * quantile
        return _in_own_units(fitted, F - half, F + half)
    phi, kappa, least, _ = np.asarray(likelihood.dispersion)
    mu, c = F.exp(), phi / 2
    V = mu.at_least(least) * (mu.at_least(least) * kappa + phi)
    q = ((mu * kappa + 2 * phi) / (mu * kappa + phi)) / 3
    reach = q * quantile * ((V * uncertainty.noise_share) ** 0.5).hypot(mu * epistemic) / (mu + c)
    lower, upper = ((mu + c) * ((reach * s + 1).at_least(0).log() / q).exp() - c for s in (-1, 1))
    return lower.at_least(0), upper


def _in_own_units(fitted: FittedModel, lower: Row, upper: Row) -> tuple[Row, Row]:
    logged = [column.log_link for column in fitted.encoder.targets]
    lower, upper = (end.map("where", logged, end.exp(), end) for end in (lower, upper))
    return lower, upper


def _squared_distances(point: Row, anchors: Array) -> Row:
    """Measuring from the anchors' middle keeps the cancellation small."""
    point, anchors = point - anchors.mean(axis=0), anchors - anchors.mean(axis=0)
    squares: Row = (
        point @ (-2 * anchors.T) + point.sum_of_squares() + np.square(anchors).sum(axis=1)
    )
    return squares.at_least(0)


def _joined(rows: list[Row]) -> Row:
    steps, values = rows[0].steps, [row.value for row in rows]
    return Row(steps, steps.take(*values, positions=np.arange(sum(v.width for v in values))))


def _as_json(x: Value, steps: Steps, results: dict[str, Row]) -> dict[str, Any]:
    """A step is [name, width, kind, operands]. A constant is its place among the `constants`.

    Those are float64 in base 64, and a matrix is held column by column. A function's operands all
    have its width: a further step repeats one of width 1.
    """
    constants: dict[bytes, int] = {}
    listed: list[list[Any]] = []

    def operand(given: Value | Array, width: int = 1) -> str | int:
        if isinstance(given, Value):
            key: str | int = given.name
        else:
            key = constants.setdefault(given.astype("<f8").tobytes(order="F"), len(constants))
        if (given.width if isinstance(given, Value) else given.size) == 1 < width:
            listed.append([repeated := f"r{len(listed)}", width, "repeat", [key]])
            return repeated
        return key

    for value, step in steps.items():
        if isinstance(step, Map):
            kind, operands = str(step.function), [operand(x, value.width) for x in step.operands]
        elif isinstance(step, MatMul):
            kind, operands = "matmul", [operand(step.row), operand(step.matrix)]
        elif isinstance(step, Take):
            kind, operands = "take", [operand(step.positions), *map(operand, step.rows)]
        else:
            kind, operands = "greatest", [operand(step.row)]
        listed.append([value.name, value.width, kind, operands])
    return {
        "x": x.name,
        "steps": listed,
        "constants": [base64.b64encode(numbers).decode() for numbers in constants],
        "results": {name: row.value.name for name, row in results.items()},
    }
