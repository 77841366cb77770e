"""Optuna's distributions as inputs of a space. They are known by their attributes alone."""

import math
from typing import Any

import numpy as np
from scipy import stats

from fewdim._math.arrays import Array
from fewdim._space.inputs import Input, input_from


class _LogWhole(stats.rv_discrete):  # type: ignore[misc]
    """A variable that is log-uniform between low - 1/2 and high + 1/2, rounded."""

    def _get_support(self, low: Array, high: Array) -> tuple[Array, Array]:
        return low, high

    def _pmf(self, k: Array, low: Array, high: Array) -> Any:
        return np.log((k + 0.5) / (k - 0.5)) / np.log((high + 0.5) / (low - 0.5))

    def _cdf(self, k: Array, low: Array, high: Array) -> Any:
        return np.log((np.floor(k) + 0.5) / (low - 0.5)) / np.log((high + 0.5) / (low - 0.5))

    def _ppf(self, q: Array, low: Array, high: Array) -> Any:
        return np.round((low - 0.5) * ((high + 0.5) / (low - 0.5)) ** q)


_LOG_WHOLE = _LogWhole(name="log-uniform whole")


def input_of(name: str, parameter: Any) -> Input:
    """The input that stands for a parameter. Choices and steps are counted from 0."""
    if hasattr(parameter, "choices"):
        return input_from(name, list(range(len(parameter.choices))))
    low, high, step = parameter.low, parameter.high, parameter.step
    if parameter.log:
        return input_from(name, (_LOG_WHOLE if step else stats.loguniform)(low, high))
    return input_from(name, range(round((high - low) / step) + 1) if step else (low, high))


def number_of(parameter: Any, value: Any) -> float:
    """A parameter's value as its input's."""
    if hasattr(parameter, "choices"):
        try:
            return int(parameter.to_internal_repr(value))
        except ValueError:  # it was chosen when the parameter had other choices
            return math.nan
    if parameter.step and not parameter.log:
        return float(round((value - parameter.low) / parameter.step))
    return float(value)


def parameter_of(parameter: Any, number: float) -> Any:
    """An input's value as its parameter's."""
    if not hasattr(parameter, "choices") and parameter.step and not parameter.log:
        number = min(parameter.low + number * parameter.step, parameter.high)
    return parameter.to_external_repr(float(number))
