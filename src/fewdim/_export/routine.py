"""A model as a routine from one row of numbers to another, and what an export says about it."""

import textwrap
from collections.abc import Iterable
from importlib.metadata import version
from math import floor, log10
from typing import NamedTuple

import numpy as np

from fewdim._export.arithmetic import Arithmetic, Steps, Value
from fewdim._math.arrays import Array
from fewdim._text.cells import label

LINE_WIDTH = 100


class Routine(NamedTuple):
    """The steps from a model's x to y, and the name of each entry of y.

    A regressor's y holds its predictions. A classifier's holds the position of the likeliest class,
    and then each class's probability. A row that `predict` would refuse gives NaN in all of y.
    """

    steps: Steps
    y: Value
    outputs: list[str]


def routine(model: Arithmetic) -> Routine:
    steps, y, outputs = Steps(model.steps), model.results["prediction"], model.targets
    if (chances := model.results.get("probabilities")) is not None:
        zero_or_nan = steps.matmul(chances, np.zeros((chances.width, 1)))
        likeliest = steps.map("add", y, zero_or_nan)
        y = steps.take(likeliest, chances, positions=np.arange(1 + chances.width))
        outputs = [*(outputs or ["y"]), *(f"probability of {text}" for text in model.class_labels)]
    return Routine(steps.leading_to(y), y, outputs)


def credit() -> str:
    """The first words of a source file, by which a later export knows that it may replace it."""
    return f"A model exported by fewdim {version('fewdim')}."


def legend(model: Arithmetic, x: str, y: str, first: int) -> list[str]:
    """Lines for a comment on the inputs and outputs, whose places are formats such as "x[{}]".

    A user's text appears only as its `repr`, which has no control character and ends in a quote. So
    it can neither end a line nor continue one.
    """
    lines = ["Inputs, with their ranges in training. Outside those, the model extrapolates."]
    for at, name in enumerate(model.inputs, first):
        lines.append(f"  {x.format(at)}  {name!r}: {input_meaning(model, name)}")
        lines += _choices(model.categories.get(name, []))
    lines.append("Outputs.")
    for at, name in enumerate(routine(model).outputs, first):
        classes = model.class_labels if at == first else []
        lines.append(f"  {y.format(at)}  {name!r}{': the likeliest class' if classes else ''}")
        lines += _choices(classes)
    return [*lines, "", *rules(model)]


def input_meaning(model: Arithmetic, name: str) -> str:
    if name in model.categories:
        return "a category, by its number"
    return "from {} to {}".format(*map(label, model.ranges[name]))


def rules(model: Arithmetic) -> list[str]:
    """What becomes of inputs that are missing or impossible."""
    missing = "is filled in from the others" if model.imputes else "gives NaN"
    return [
        f"An input that is missing, as NaN, {missing}.",
        "A value that the model cannot take, such as an unknown category, gives NaN.",
    ]


def start_values(model: Arithmetic) -> list[float]:
    """A row to start from: a round number in the middle of each range, and each first category."""
    return [_middle(*model.ranges[name]) if name in model.ranges else 0 for name in model.inputs]


def literals(values: Array, separator: str = ", ", indent: int = 4) -> str:
    """The entries in row-major order, with all their digits, as indented lines."""
    text, margin = separator.join(map(repr, values.ravel().tolist())), " " * indent
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )


def commented(lines: Iterable[str], mark: str) -> str:
    return "\n".join(f"{mark} {line}".rstrip() for line in lines)


def _choices(labels: list[str]) -> list[str]:
    return [f"      {at} = {text!r}" for at, text in enumerate(labels)]


def _middle(low: float, high: float) -> float:
    """The middle of a range, to two digits of its width."""
    return low if low == high else round(low / 2 + high / 2, 1 - floor(log10(high - low)))
