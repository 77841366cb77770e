"""A fitted model as a list of operations, which every format is written from.

Each value is a row of float64 numbers of a fixed width, and is computed once, from constants and
earlier values. There are four kinds of operation, and no branch or loop.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fewdim._data.encoding.column import level_label
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.imputer import NEAR, Imputer
from fewdim._estimators.outputs import logit_weights
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel

#: As in numpy, except that truth is 1 and falsehood is 0.
Function: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "abs", "hypot", "exp", "log", "equal", "isnan", "where"
]

# The digits of an input's least or greatest value that outlast its logarithm and the way back.
LOGGED_DIGITS = 13


@dataclass(frozen=True)
class Value:
    """A row of numbers. Its name is an identifier, and never holds a user's text."""

    name: str
    width: int


@dataclass(frozen=True, eq=False)
class Map:
    """A function of each entry. An array is a finite constant. An operand of width 1 repeats."""

    function: Function
    operands: tuple[Value | Array, ...]


@dataclass(frozen=True, eq=False)
class MatMul:
    """``row @ matrix``."""

    row: Value
    matrix: Array


@dataclass(frozen=True, eq=False)
class Take:
    """The entries at `positions`, counted from 0 along the `rows` laid end to end."""

    rows: tuple[Value, ...]
    positions: Array

    def entries(self) -> list[tuple[Value, int]]:
        """The row that each one comes from, and its position there."""
        laid = [(row, at) for row in self.rows for at in range(row.width)]
        return [laid[at] for at in self.positions]


@dataclass(frozen=True)
class Greatest:
    """A row's greatest entry."""

    row: Value


Operation: TypeAlias = Map | MatMul | Take | Greatest


class Steps(dict[Value, Operation]):
    """Each value and the operation that gives it, in the order in which they run."""

    def map(self, function: Function, *operands: Value | ArrayLike) -> Value:
        rows = tuple(x if isinstance(x, Value) else np.array(x, float, ndmin=1) for x in operands)
        width = max(x.width if isinstance(x, Value) else len(x) for x in rows)
        return self._add(Map(function, rows), width)

    def matmul(self, row: Value, matrix: Array) -> Value:
        return self._add(MatMul(row, matrix), matrix.shape[1])

    def take(self, *rows: Value, positions: Array) -> Value:
        return self._add(Take(rows, positions), len(positions))

    def greatest(self, row: Value) -> Value:
        return self._add(Greatest(row), 1)

    def leading_to(self, result: Value) -> "Steps":
        """Only the steps that `result` depends on."""
        needed = {result}
        for value, operation in reversed(self.items()):
            match operation if value in needed else None:
                case Map(_, operands) | Take(operands, _):
                    needed.update(x for x in operands if isinstance(x, Value))
                case MatMul(row, _) | Greatest(row):
                    needed.add(row)
        return Steps({value: operation for value, operation in self.items() if value in needed})

    def _add(self, operation: Operation, width: int) -> Value:
        self[value := Value(f"v{len(self)}", width)] = operation
        return value


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """The steps from the row `x` to the `results`, and the names that an export states.

    The results are "prediction", "indices" and, for a classifier, "probabilities". A classifier's
    prediction is a position in `classes`.
    """

    x: Value
    steps: Steps
    results: dict[str, Value]
    inputs: list[str]
    #: The values of each input that is a category. x holds a position in its list, from 0.
    categories: dict[str, list[str]]
    targets: list[str]
    classes: Array | None
    #: Whether `predict` gives each row a number, as against a row of numbers.
    is_scalar: bool
    #: The least and greatest value in training of each input that is not a category.
    ranges: dict[str, tuple[float, float]]
    #: Whether NaN in x is a value to fill in.
    imputes: bool

    @property
    def class_labels(self) -> list[str]:
        return [] if self.classes is None else [*map(level_label, self.classes.tolist())]


def arithmetic(fitted: FittedModel) -> Arithmetic:
    """``y = unit((x - mean) V W^T + b) a + c``, in the targets' own units.

    x holds the user's own inputs. If the model imputes, NaN marks a missing one. A row that
    `predict` would refuse gives NaN. No constant is a training row.
    """
    fitted = fitted.without_rows()
    encoder, numeric, link = fitted.encoder, fitted.numeric, fitted.numeric.link
    steps, x = Steps(), Value("x", len(encoder.inputs))
    # Folded into a bias, the mean would cost inputs with a large offset their digits.
    centred = steps.map("subtract", _encoded(steps, x, encoder), numeric.mean)
    indices = steps.matmul(centred, numeric.components.T)

    a, c = link.a.reshape(len(link.a), link.c.size), link.c.reshape(-1)
    if fitted.classes is not None:
        a, c = logit_weights(link)
    if len(a):
        z = steps.map("add", steps.matmul(indices, link.W.T), link.b)
        root = steps.map("hypot", z, link.softness) if link.softness.any() else steps.map("abs", z)
        weighted = steps.matmul(steps.map("add", z, root), a / 2)
    else:  # a constant goes by way of x, so that no program has to sum over nothing
        weighted = steps.matmul(centred, np.zeros((centred.width, len(c))))
    y = steps.map("add", weighted, c)

    results = {"prediction": y, "indices": indices}
    if fitted.classes is not None:
        results["prediction"], results["probabilities"] = _softmax(steps, y)
    elif any(logged := [column.log_link for column in encoder.targets]):
        results["prediction"] = steps.map("where", logged, steps.map("exp", y), y)
    categories = {column.name: column.labels for column in encoder.inputs if column.levels}
    names = encoder.input_names, categories, encoder.target_names
    is_scalar = fitted.classes is not None or link.c.ndim == 0
    ranges, imputes = _ranges(encoder, numeric.input_range), encoder.imputer is not None
    return Arithmetic(x, steps, results, *names, fitted.classes, is_scalar, ranges, imputes)


def _ranges(encoder: Encoder, encoded: Array) -> dict[str, tuple[float, float]]:
    ranges = {}
    for column, span in encoder.spans():
        if not column.levels:
            ends = column.decode(encoded[:, span]).tolist()
            low, high = (float(f"{end:.{LOGGED_DIGITS}g}") if column.log else end for end in ends)
            ranges[column.name] = low, high
    return ranges


def _softmax(steps: Steps, logits: Value) -> tuple[Value, Value]:
    """The position of the first of the greatest logits, and the probabilities."""
    below = steps.map("subtract", logits, steps.greatest(logits))
    from_end = steps.map("multiply", steps.map("equal", below, 0), np.arange(logits.width)[::-1])
    first = steps.map("subtract", logits.width - 1, steps.greatest(from_end))
    odds = steps.map("exp", below)
    return first, steps.map("divide", odds, _sum(steps, odds))


def _encoded(steps: Steps, x: Value, encoder: Encoder) -> Value:
    """`Encoder.encode`, or all NaN if a logarithm or a category does not exist."""
    inputs, parts, checks = encoder.inputs, [x], []
    places = [[at] for at in range(x.width)]  # of each input's values, along the parts
    if logged := [at for at, column in enumerate(inputs) if column.log]:
        raw = steps.take(x, positions=np.array(logged))
        parts.append(_continued_log(steps, raw, np.array([inputs[at].knot for at in logged])))
        checks.append(steps.map("where", steps.map("isnan", raw), 0, parts[-1]))
        for k, at in enumerate(logged):
            places[at] = [x.width + k]
    if categories := [at for at, column in enumerate(inputs) if column.levels]:
        sizes = np.array([len(inputs[at].levels) for at in categories])
        raw = steps.take(x, positions=np.repeat(categories, sizes))
        codes = np.concatenate([np.arange(size) for size in sizes])
        missing, matches = steps.map("isnan", raw), steps.map("equal", raw, codes)
        parts.append(steps.map("where", missing, raw, matches))
        known = _sum(steps, steps.map("where", missing, codes == 0, matches))
        checks.append(steps.map("log", steps.map("equal", known, len(categories))))
        for at, end in zip(categories, x.width + len(logged) + sizes.cumsum(), strict=True):
            places[at] = list(range(end - len(inputs[at].encoded_names), end))
    if not checks:
        return _completed(steps, x, encoder)
    completed = _completed(steps, steps.take(*parts, positions=np.concatenate(places)), encoder)
    for check in checks:  # 0 times a check is NaN unless that is finite
        completed = steps.map("add", completed, _sum(steps, steps.map("multiply", check, 0)))
    return completed


def _continued_log(steps: Steps, x: Value, knots: Array) -> Value:
    """`continued_log`. At or under a knot of 0, it is not finite."""
    gap = steps.map("subtract", x, knots)
    above = steps.map("where", steps.map("equal", gap, steps.map("abs", gap)), x, knots)
    tangent = steps.map("divide", steps.map("subtract", x, above), above)
    return steps.map("add", steps.map("log", above), tangent)


def _sum(steps: Steps, row: Value) -> Value:
    return steps.matmul(row, np.ones((row.width, 1)))


def _completed(steps: Steps, x: Value, encoder: Encoder) -> Value:
    """`Encoder.completed`: x with its missing cells filled in, and then their indicators."""
    if (imputer := encoder.imputer) is None:
        return x
    missing = steps.map("isnan", x)
    scaled = steps.map("divide", steps.map("subtract", x, imputer.mean), imputer.scale)
    z = steps.map("where", missing, 0, scaled)
    estimate = steps.matmul(steps.matmul(z, imputer.factors), imputer.factors.T * imputer.gain)
    if len(imputer.neighbours):
        estimate = _corrected(steps, estimate, z, steps.map("subtract", 1, missing), imputer)
    estimate = steps.map("add", steps.map("multiply", estimate, imputer.scale), imputer.mean)
    filled = steps.map("where", missing, estimate, x)
    flags = x.width + encoder.starts[list(encoder.flagged)]
    return steps.take(filled, missing, positions=np.r_[np.arange(x.width), flags])


def _corrected(steps: Steps, r: Value, z: Value, has: Value, imputer: Imputer) -> Value:
    """``(r + u Z / prior) / (1 + u H / prior)``, for neighbours Z that have the cells H.

    `Imputer` gives their weights u.
    """
    Z, H = np.nan_to_num(imputer.neighbours), 1.0 - np.isnan(imputer.neighbours)
    terms = steps.take(steps.map("multiply", z, z), has, z, positions=np.arange(3 * z.width))
    squares = steps.matmul(terms, np.c_[H, Z**2 + NEAR * H, -2 * Z].T)
    common = steps.matmul(has, H.T)
    u = steps.map("divide", common, steps.map("add", squares, steps.map("equal", common, 0)))
    for _ in range(2):  # the fourth power
        u = steps.map("multiply", u, u)
    votes, support = (steps.matmul(u, A / imputer.priors) for A in (Z, H))
    return steps.map("divide", steps.map("add", r, votes), steps.map("add", 1, support))
