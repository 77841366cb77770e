"""The rising values that an input with steps or levels may take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral
from typing import Any, Self

import numpy as np

from fewdim._math.arrays import Array

# Arithmetic such as numpy's `arange` leaves errors below this share of the largest value.
ROUND_OFF = 1e-14
# A value that is within round-off of one with this many digits stands for that one.
DIGITS = 12


@dataclass(frozen=True)
class Steps(Sequence[float]):
    """`first`, and then `size - 1` steps from it. Each value is exact in decimal."""

    first: float
    step: float
    size: int

    @classmethod
    def between(cls, low: float, high: float, step: float) -> Self:
        """From `low`, as far as `high` allows."""
        return cls(low, step, math.floor((high - low) / step * (1 + 10.0**-DIGITS) + 1e-9) + 1)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, k: Any) -> Any:
        return float(self.at(np.array(range(self.size)[k])))

    def at(self, k: Array) -> Array:
        """The values at whole positions."""
        decimals = max(-int(Decimal(repr(x)).as_tuple().exponent) for x in (self.first, self.step))
        return np.asarray(np.round(self.first + self.step * k, max(decimals, 0)) + 0.0)

    def position(self, x: Array) -> Array:
        """The inverse of `at`, continued between the values and past them."""
        return np.asarray((x - self.first) / self.step)


@dataclass(frozen=True, eq=False)
class Levels:
    """Values with any gaps between them. It has the methods of `Steps`."""

    values: Array

    def __len__(self) -> int:
        return len(self.values)

    @property
    def step(self) -> float:
        """The least gap."""
        return float(np.diff(self.values).min())

    def at(self, k: Array) -> Array:
        return np.asarray(self.values[k.astype(int)])

    def position(self, x: Array) -> Array:
        v = self.values
        k = np.clip(np.searchsorted(v, x) - 1, 0, len(v) - 2)
        return np.asarray(k + (x - v[k]) / (v[k + 1] - v[k]))


@dataclass(frozen=True)
class LogSteps:
    """A log-uniform variable, rounded to `steps`. It has the methods of a scipy distribution.

    Each value takes the half step on either side of it. The first starts from no less than half
    of itself, so that the logarithm exists.
    """

    steps: Steps

    def support(self) -> tuple[float, float]:
        return self.steps[0], self.steps[-1]

    def ppf(self, u: Array) -> Array:
        low, high = self._ends()
        k = np.round(self.steps.position(low * (high / low) ** np.asarray(u)))
        return self.steps.at(k.clip(0, len(self.steps) - 1))

    def cdf(self, x: Array) -> Array:
        low, high = self._ends()
        return np.asarray(
            np.log((x + self.steps.step / 2).clip(low, high) / low) / np.log(high / low)
        )

    def pmf(self, x: Array) -> Array:
        return np.asarray(self.cdf(x) - self.cdf(x - self.steps.step))

    def _ends(self) -> tuple[float, float]:
        (first, last), step = self.support(), self.steps.step
        return first - min(first, step) / 2, last + step / 2


def without_round_off(numbers: Sequence[Any]) -> list[Any]:
    """Ints if all are, and else floats: 0.3 for 0.30000000000000004, and 0 for -2e-16."""
    if all(isinstance(x, Integral) for x in numbers):
        return [int(x) for x in numbers]
    values = np.array(numbers, dtype=float)
    error = ROUND_OFF * abs(values).max()
    short = np.array([float(f"{x:.{DIGITS}g}") for x in values])
    if values.min() < -error and values.max() > error:
        short[abs(values) <= error] = 0
    return list(np.where(abs(short - values) <= error, short, values).tolist())
