"""Scores, targets and numbers as a reader sees them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fewdim._data.encoding.column import Column
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._text.wording import counted, listed

# Decimals of a score: the fewest, and the most that a nearly perfect one is given.
SCORE_DECIMALS = (3, 8)

# Significant digits of a figure in a table. The model file has them all.
DIGITS = 4

# Cheap runs have helped if they leave at most this share of the held-out error. Less may be luck.
HELPFUL = 0.8


def target_title(target: Column) -> str:
    """What a score is the score of."""
    name = f"column {target.name}" if target.name.isdecimal() else target.name
    return f"log({name})" if target.log else name


def plain_model(model: Any) -> str:
    """What kind of fit the linear score is that of."""
    return "log-linear" if fitted_model(model).encoder.targets[0].counts else "linear"


def too_few(model: Any) -> str:
    """Why a model has no interval."""
    return "too few rows" + ", or too uneven weights," * (
        "weights" in fitted_model(model).numeric.given
    )


def score_decimals(score: float) -> int:
    """Enough to show two digits of what a score lacks from 1."""
    fewest, most = SCORE_DECIMALS
    if not 0 < 1 - score < 1:
        return fewest
    return min(max(1 - math.floor(math.log10(1 - score)), fewest), most)


def score_text(score: float) -> str:
    return f"{score:z.{score_decimals(score)}f}"


def varies(scores: Array) -> Array:
    """Which outputs' held-out scores mean something: a constant output's is exactly 0."""
    return np.asarray(scores != 0)


def score_range(scores: Array) -> str:
    """One score, or the median and the least of several, among the outputs that vary."""
    if not len(scores := scores[varies(scores)]):
        return "constant"
    if len(scores) == 1:
        return score_text(scores[0])
    return f"median {score_text(float(np.median(scores)))}, least {score_text(scores.min())}"


def leading_inputs(shares: Sequence[str]) -> str:
    subject = "input that matters most is" if len(shares) == 1 else "inputs that matter most are"
    return f"the {subject} {listed(shares)}"


def percent(score: float) -> str:
    return f"{score:z.{score_decimals(score) - 2}%}"


def figure(value: float, spread: float | None = None, digits: int = DIGITS) -> str:
    """A number, with digits enough to show a change as small as a hundredth of its `spread`."""
    if spread and abs(value) > spread:
        digits = max(digits, min(math.ceil(math.log10(abs(value) / spread)) + 2, 15))
    text = f"{value:z.{digits}g}"
    return f"{float(text):.0f}" if 10**digits <= abs(value) < 1e7 else text


def limit_text(lower: float, upper: float) -> str:
    if math.isfinite(lower) and math.isfinite(upper):
        return f"from {lower:.12g} to {upper:.12g}"
    if math.isfinite(lower):
        return f"at least {lower:.12g}"
    return f"at most {upper:.12g}" if math.isfinite(upper) else "any number"


def cheap_runs(model: Any) -> list[str]:
    """A sentence on how much the cheap runs helped, if there were any."""
    if (cheap := fitted_model(model).low_fidelity) is None:
        return []
    runs, scope = f"The {counted(cheap.n_rows, 'cheap run')}", "Every score is of the costly rows."
    if cheap.error_ratio > HELPFUL:
        return [f"{runs} did not help: the held-out error is about as low without them. {scope}"]
    times = f"{float(f'{1 / max(cheap.error_ratio, 1e-9):.2g}'):,.10g}"
    gain = f"the held-out squared error is {times} times as large without them"
    return [f"{runs} helped: {gain}. {scope}"]
