"""The part of a page with a slider or a menu for each input, and the predictions that follow them.

A point is a number for each input, as an `Arithmetic` takes it: a category's is its position, and
NaN is a missing value. The page holds the answers at its first point, for a reader without scripts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim._data.encoding.column import Column, level_label
from fewdim._fit.clusters import evenly
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._report.curves import separate_outputs
from fewdim._report.program import has_interval, program
from fewdim._report.rows import COVERAGE, ReportRows
from fewdim._report.shares import LISTED_OUTPUTS, restricted
from fewdim._report.words import figure, limit_text

# The inputs that are shown at first. The others open on request.
FIRST_INPUTS = 12
# A slider has at most this many steps, so that the arrow keys can cross it.
STEPS = 100
# Digits of the first point: few, or many if rounding leaves a dependence among the inputs.
START_DIGITS = (3, 12)
# A prediction has digits to show its interval, down to this share of the output's spread.
FINEST = 1e-3

Limits = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Control:
    """The input at a position: a menu of `options`, or a slider. A `step` of 0 is continuous."""

    at: int
    name: str
    low: float = 0.0
    high: float = 0.0
    log: bool = False
    step: float = 0.0
    options: tuple[tuple[float, str], ...] = ()

    @classmethod
    def of(cls, rows: ReportRows, at: int) -> Self:
        """Over the training range. The rows only tell whether it is a whole number."""
        encoder = rows.fitted.encoder
        column, start = encoder.inputs[at], [encoder.starts[at]]
        if column.levels:
            missing = [(math.nan, "(none)")] * (at in encoder.flagged)
            return cls(at, column.name, options=(*enumerate(column.labels), *missing))
        ends = column.decode(rows.fitted.numeric.input_range[:, start])
        values = np.r_[ends, column.decode(rows.sample.X[:, start])]
        low, high = (float(f"{end:.14g}") for end in ends)
        is_whole = np.allclose(values, values.round(), rtol=1e-12, atol=0)
        return cls(at, column.name, low, high, column.log and low > 0, float(is_whole))

    @property
    def positions(self) -> int:
        return min(round((self.high - self.low) / self.step), STEPS) if self.step else STEPS

    @property
    def ends(self) -> list[str]:
        return [figure(end, self.high - self.low) for end in (self.low, self.high)]


@dataclass(frozen=True)
class Output:
    """What is predicted of one output or class at the first point."""

    name: str
    value: str
    interval: str = ""
    log: bool = False
    limits: tuple[float, float] | None = None
    #: Whether its limits are "met" or "not met" by the whole interval, or else "in doubt".
    standing: str = ""
    finest: float = 0.0

    @property
    def limit(self) -> str:
        return limit_text(*self.limits) if self.limits else ""


@dataclass(frozen=True)
class WhatIf:
    """Models of the same inputs, which hold no rows. The first gives the warning."""

    models: list[FittedModel]
    controls: list[Control]
    start: list[float]
    limits: Limits

    @classmethod
    def of(
        cls,
        modelled: Sequence[ReportRows],
        design: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
    ) -> Self:
        """It starts at the design, or else at the training means. The weightiest inputs lead."""
        first, models = modelled[0], [_shown(rows) for rows in modelled]
        shares = sum(rows.shares.overall for rows in modelled if rows.model.rank_)
        order = np.argsort(-(shares + np.zeros(len(first.fitted.encoder.inputs))), kind="stable")
        controls = [Control.of(first, int(at)) for at in order]
        part = cls(models, controls, _middle(models[0], controls), limits or {})
        return replace(part, start=(design and part.point(design)) or part.start)

    def point(self, design: Mapping[str, Any]) -> list[float] | None:
        """None if the design has a category that the models have not seen."""
        encoder, point = self.models[0].encoder, []
        for at, column in enumerate(encoder.inputs):
            if pd.isna(value := design[column.name]) and at in encoder.flagged:
                point.append(math.nan)
            elif not column.levels:
                point.append(float(value))
            elif level_label(value) in column.labels:
                point.append(column.labels.index(level_label(value)))
            else:
                return None
        return point

    @property
    def groups(self) -> tuple[list[Control], list[Control]]:
        return self.controls[:FIRST_INPUTS], self.controls[FIRST_INPUTS:]

    @property
    def is_classifier(self) -> bool:
        return self.models[0].classes is not None

    @property
    def has_intervals(self) -> bool:
        return all(has_interval(model, COVERAGE) for model in self.models)

    @property
    def can_warn(self) -> bool:
        return self.models[0].support is not None

    @property
    def is_unlike(self) -> bool:
        model = self.models[0]
        return self.can_warn and bool(model.extrapolates(_encoded(model, self.start))[0])

    @property
    def likeliest(self) -> int:
        """The place of a classifier's likeliest class. A regressor's first output leads."""
        return int(np.argmax(self.values)) if self.is_classifier else 0

    @property
    def values(self) -> Array:
        """The predictions at the first point, or a classifier's probabilities."""
        found = []
        for model in self.models:
            Z = model.numeric.indices(_encoded(model, self.start))
            found.append(np.ravel(model.probabilities(Z) if self.is_classifier else model.link(Z)))
        return np.concatenate(found)

    @property
    def outputs(self) -> list[Output]:
        if (classes := self.models[0].classes) is not None:
            pairs = zip(classes.tolist(), self.values, strict=True)
            return [Output(level_label(label), f"{p:.1%}") for label, p in pairs]
        targets = [target for model in self.models for target in model.encoder.targets]
        ends = np.full((2, len(targets)), np.nan)
        if self.has_intervals:
            each = (m.interval(_encoded(m, self.start), COVERAGE) for m in self.models)
            ends = np.hstack([np.reshape(pair, (2, -1)) for pair in each])
        spreads = np.concatenate([_spreads(model) for model in self.models])
        each_output = zip(targets, spreads, self.values, *ends, strict=True)
        return [self._output(*found) for found in each_output]

    def _output(
        self, target: Column, spread: float, y: float, lower: float, upper: float
    ) -> Output:
        finest, limits = (
            FINEST * spread * (y if target.log_link else 1),
            self.limits.get(target.name),
        )
        width = np.maximum(upper - lower, finest)
        interval = f"{figure(lower, width)} to {figure(upper, width)}" * self.has_intervals
        ends = (lower, upper) if self.has_intervals else (y, y)
        standing = _standing(*ends, *limits) if limits else ""
        return Output(target.name, figure(y, width), interval, target.log, limits, standing, finest)

    @property
    def programs(self) -> list[dict[str, Any]]:
        return [program(model, COVERAGE) for model in self.models]


def notes(rows: ReportRows, part: WhatIf) -> list[str]:
    """What this part of a model's report lacks."""
    fitted, found = rows.fitted, []
    if left_out := len(fitted.encoder.targets) - len(part.models[0].encoder.targets):
        found.append(f"This part leaves out {left_out:,} of the outputs.")
    if not part.can_warn:
        found.append("The model's file is too old to tell whether a point is unlike its rows.")
    elif fitted.holds_rows:
        found.append(
            "The model's file holds training rows, and this page does not. So its intervals and "
            "warnings are those that the model gives once it is saved again."
        )
    return found


def _shown(rows: ReportRows) -> FittedModel:
    """The model without rows and, of many outputs, with the first separate ones and a spread."""
    fitted = rows.fitted.without_rows()
    if (count := len(fitted.encoder.targets)) <= LISTED_OUTPUTS:
        return fitted
    separate = np.array(separate_outputs(count, rows.curves)[:LISTED_OUTPUTS], dtype=np.intp)
    return restricted(fitted, np.union1d(separate, evenly(count, LISTED_OUTPUTS)))


def _standing(least: float, most: float, lower: float, upper: float) -> str:
    if lower <= least and most <= upper:
        return "met"
    return "not met" if most < lower or least > upper else "in doubt"


def _spreads(fitted: FittedModel) -> Array:
    """Each output's standard deviation on the network's scale, or 0 in a file of format 1."""
    if fitted.uncertainty is None:
        return np.zeros(len(fitted.encoder.targets))
    return fitted.uncertainty.y_scale


def _middle(fitted: FittedModel, controls: list[Control]) -> list[float]:
    """Each input's training mean, or its commonest value. Such a point is no one's row."""
    means = fitted.encoder.decode(fitted.numeric.mean[None])
    for digits in START_DIGITS:
        point = [0.0] * len(controls)
        for control in controls:
            column, mean = fitted.encoder.inputs[control.at], means.iloc[0, control.at]
            if column.levels:
                point[control.at] = column.levels.index(mean)
            else:
                text = figure(mean, control.high - control.low, digits)
                point[control.at] = float(round(mean) if control.step else text)
        if fitted.support is None or not fitted.extrapolates(_encoded(fitted, point))[0]:
            break
    return point


def _encoded(fitted: FittedModel, point: list[float]) -> Array:
    cells = {
        column.name: [column.levels[int(x)] if column.levels and not math.isnan(x) else x]
        for column, x in zip(fitted.encoder.inputs, point, strict=True)
    }
    return fitted.encoder.encode(pd.DataFrame(cells))
