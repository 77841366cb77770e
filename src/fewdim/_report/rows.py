"""The rows that a report shows a model with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fewdim._data.encoding.fingerprint import row_hashes, share_seen
from fewdim._estimators.base import fitted_model
from fewdim._fit.checked_rows import numbered_groups
from fewdim._fit.fit import TrainingSet
from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._questions.bootstrap import kept_together
from fewdim._report.curves import Curve, find_curves
from fewdim._report.shares import SAMPLE_ROWS, Shares, Subsample, measure, scored

# The share that every range and interval in the report holds.
COVERAGE = 0.9


@dataclass(frozen=True)
class ReportRows:
    """A model, and rows of its inputs and targets in the user's own units.

    `notes` are on reading them, where that was not part of the fit. Only a fit's own rows have
    weights, groups and gradients. `title` is the user's own for the page. `set_aside` holds the
    positions of rows that are to be neither scored nor drawn.
    """

    model: Any
    X: pd.DataFrame
    y: Array
    source: str
    notes: tuple[str, ...] = ()
    weights: Array | None = None
    groups: Array | None = None
    gradients: Array | None = None
    title: str | None = None
    set_aside: tuple[int, ...] = ()
    #: For each column of dates that came with the rows, numbers in their order.
    dates: Mapping[str, Array] = field(default_factory=dict)

    @property
    def fitted(self) -> FittedModel:
        return fitted_model(self.model)

    @property
    def lacking(self) -> list[str]:
        """Which of weights, groups and gradients the fit had, and these rows do not."""
        return [name for name in self.fitted.numeric.given if getattr(self, name) is None]

    @cached_property
    def encoded(self) -> Array:
        return self.fitted.encoder.encode(self.X)

    @cached_property
    def seen(self) -> float:
        """About what share of the rows the model was fitted on; NaN if that cannot be told."""
        fitted = self.fitted
        if fitted.row_hashes is not None:  # a model that was never in a file knows each row
            share = float(np.isin(row_hashes(self.encoded), fitted.row_hashes).mean())
            if share == 1 or not fitted.sampled:
                return share
        return share_seen(fitted.fingerprint, self.encoded)

    @property
    def kind(self) -> str:
        """What the rows are to the model."""
        return {1.0: "training rows", 0.0: "new rows"}.get(self.seen, "rows of this table")

    @cached_property
    def predicted(self) -> Array:
        fitted = self.fitted
        return fitted.link(fitted.numeric.indices(self.encoded))

    @cached_property
    def interval(self) -> tuple[Array, Array]:
        return self.fitted.interval(self.encoded, COVERAGE)

    @cached_property
    def sample(self) -> Subsample:
        fitted, n = self.fitted, len(self.X)
        taken = np.sort(np.random.default_rng(0).choice(n, min(n, SAMPLE_ROWS), replace=False))
        X = fitted.encoder.encode(self.X.iloc[taken])
        weights = np.ones(len(X)) if self.weights is None else self.weights[taken]
        return Subsample(X, self.y[taken], weights, fitted.numeric.indices(X)[:, :1].sum(axis=1))

    @cached_property
    def curves(self) -> list[Curve]:
        fitted = self.fitted
        if len(targets := fitted.encoder.targets) == 1:
            return []
        return find_curves(targets, scored(fitted, self.sample.y))

    @cached_property
    def shares(self) -> Shares:
        """For a model with at least one direction."""
        return measure(self.fitted, self.sample, self.curves)

    @cached_property
    def clusters(self) -> Array | None:
        """Each row's group, block or cluster, if the fit kept rows together."""
        fitted, n = self.fitted, len(self.X)
        Y = scored(fitted, self.y) if fitted.classes is None else self.y
        groups, n_flags = numbered_groups(self.groups, n), len(fitted.encoder.flagged)
        data = TrainingSet(self.encoded, Y, np.ones(n), groups, n_flags=n_flags, dates=self.dates)
        return kept_together(fitted, data)

    @cached_property
    def kept(self) -> Array:
        """The positions of the rows that are not set aside."""
        return np.delete(np.arange(len(self.X)), list(self.set_aside))

    @cached_property
    def _scoring_weights(self) -> Array:
        weights = np.zeros(len(self.X))
        weights[self.kept] = 1 if self.weights is None else self.weights[self.kept]
        return weights

    def score(self) -> float:
        """R² or accuracy, as the model's own held-out score is defined. NaN if y is constant."""
        mean = partial(np.average, axis=0, weights=self._scoring_weights)
        if hasattr(self.model, "classes_"):
            return float(mean(self.predicted == self.y))
        fitted = self.fitted
        fitted.encoder.encode_targets(self.y, self.X.index)  # refuses what the model cannot score
        Y = scored(fitted, self.y)
        errors, variances = (
            mean(np.square(Y - F)) for F in (scored(fitted, self.predicted), mean(Y))
        )
        varies = np.ptp(Y, axis=0) > 0
        return float(1 - np.mean(errors[varies] / variances[varies])) if varies.any() else np.nan

    def missed(self) -> float:
        """The share of wrong classes, or else of true values outside their interval."""
        if hasattr(self.model, "classes_"):
            return 1 - self.score()
        lower, upper = self.interval
        y = self.y.reshape(lower.shape)
        outside = ((y < lower) | (y > upper)).reshape(len(y), -1)
        return float(np.average(outside.mean(axis=1), weights=self._scoring_weights))
