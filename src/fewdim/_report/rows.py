"""The rows that a report shows a model with."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fewdim._encoding.fingerprint import share_seen
from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array


@dataclass(frozen=True)
class ReportRows:
    """A model, and rows of its inputs and targets in the user's own units.

    `notes` are on reading them, where that was not part of the fit. Only a fit's own rows have
    weights, groups and gradients.
    """

    model: Any
    X: pd.DataFrame
    y: Array
    source: str
    notes: tuple[str, ...] = ()
    weights: Array | None = None
    groups: Array | None = None
    gradients: Array | None = None

    @property
    def lacking(self) -> list[str]:
        """Which of weights, groups and gradients the fit had, and these rows do not."""
        return [
            name for name in fitted_model(self.model).numeric.given if getattr(self, name) is None
        ]

    @cached_property
    def encoded(self) -> Array:
        return fitted_model(self.model).encoder.encode(self.X)

    @cached_property
    def seen(self) -> float:
        """About what share of the rows the model was fitted on; NaN if that cannot be told."""
        return share_seen(fitted_model(self.model).fingerprint, self.encoded)

    @cached_property
    def predicted(self) -> Array:
        """The labels, or the values on the scale that they were fitted on."""
        fitted = fitted_model(self.model)
        Z = fitted.numeric.indices(self.encoded)
        return fitted.numeric.link.predict(Z) if fitted.classes is None else fitted.link(Z)

    @cached_property
    def observed(self) -> Array:
        """The true values, on the scale of `predicted`."""
        return fitted_model(self.model).encoder.encode_targets(self.y, self.X.index)

    def score(self) -> float:
        """R² or accuracy, as the model's own held-out score is defined. NaN if y is constant."""
        mean = partial(np.average, axis=0, weights=self.weights)
        if hasattr(self.model, "classes_"):
            return float(mean(self.predicted == self.y))
        Y = self.observed.reshape(len(self.X), -1)
        errors, variances = (
            mean(np.square(Y - F)) for F in (self.predicted.reshape(Y.shape), mean(Y))
        )
        varies = np.ptp(Y, axis=0) > 0
        return float(1 - np.mean(errors[varies] / variances[varies])) if varies.any() else np.nan

    def missed(self, coverage: float) -> float:
        """The share of wrong classes, or else of true values outside their interval."""
        if hasattr(self.model, "classes_"):
            return 1 - self.score()
        lower, upper = fitted_model(self.model).interval(self.encoded, coverage)
        y = self.y.reshape(lower.shape)
        outside = ((y < lower) | (y > upper)).reshape(len(y), -1)
        return float(np.average(outside.mean(axis=1), weights=self.weights))
