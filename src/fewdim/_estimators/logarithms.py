"""`log_features="auto"` and `log_target="auto"`: whole fits decide among the proxy's proposals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.learning import with_imputer
from fewdim._diagnostics.observed import judged_rows
from fewdim._estimators.inputs import CheckedRows
from fewdim._estimators.memory import require_memory
from fewdim._fit.fit import FitResult, HeldOut, TrainingSet
from fewdim._fit.logarithms.proxy import Proxy, Trial
from fewdim._fit.logarithms.search import MOST_PROPOSALS, proposals, proxy_for, that_matter
from fewdim._fit.scaling import mean_and_spread
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread

# The proxy's rows. Its time grows with their cube, and here is a small part of a whole fit's.
PROXY_ROWS = 250

# Logarithms must lower the held-out error by this many standard errors of the difference.
STANDARD_ERRORS = 1


@dataclass(frozen=True)
class Problem:
    """What `fit` was given, under one encoder. Y and the gradients are in the user's units."""

    encoder: Encoder
    rows: CheckedRows
    Y: Array
    groups: Any
    gradients: Any
    data: TrainingSet

    @classmethod
    def of(cls, encoder: Encoder, rows: CheckedRows, Y: Array, groups: Any, gradients: Any) -> Self:
        return cls(encoder, rows, Y, groups, gradients, rows.encoded(encoder, Y, groups, gradients))

    def with_logarithms(self, trial: Trial) -> "Problem":
        """The same rows with more logarithms, which a fit will split into the same folds."""
        old, rows = self.encoder, self.rows
        inputs = zip(old.inputs, trial.inputs[old.starts].tolist(), strict=True)
        # A classifier has one target, however many indicators.
        targets = zip(old.targets, trial.targets.tolist(), strict=False)
        encoder = replace(
            old,
            inputs=tuple(replace(column, log=column.log or log) for column, log in inputs),
            targets=tuple(replace(column, log=column.log or log) for column, log in targets),
        )
        if trial.inputs.any():
            require_memory(8 * rows.values.size, "A copy of the rows in logarithms")
            values = rows.values.astype(np.float64)
            rows = replace(rows, values=np.log(values, out=values, where=trial.inputs))
            if old.imputer is not None:
                encoder = with_imputer(encoder, values, rows.weights)
        new = self.of(encoder, rows, self.Y, self.groups, self.gradients)
        return replace(new, data=replace(new.data, ordered_as=self.data))

    def row_errors(self, held_out: HeldOut) -> Array:
        """Each held-out row's squared error over the variance, in Y's units, over all outputs."""
        Y = self.Y.reshape(len(self.Y), -1)
        spread = mean_and_spread(Y, held_out.rows, held_out.weights)[1]
        residuals = self.encoder.decode_targets(held_out.predictions) - Y[held_out.rows]
        return np.asarray(np.square(residuals / np.where(spread > 0, spread, np.inf)).sum(axis=1))


def best_fit(given: Problem, fit: Callable[[TrainingSet], FitResult]) -> tuple[Problem, FitResult]:
    """The fit of the columns as given, or a clearly better one with the logarithms left to it."""
    if (proxy := _proxy(given)) is None:
        return given, fit(given.data)
    with _progress.part(0, MOST_PROPOSALS + 1):
        first = fit(replace(given.data, whole=None))
    activity = first.model.activity.mean(axis=0)[: len(proxy.open_inputs)]
    matter = that_matter(activity, 1 - first.model.loss_gain, first.model.n_distinct_rows)
    with one_thread():
        trials = proposals(proxy, matter)

    held_out, given_errors = first.held_out, given.row_errors(first.held_out)
    best, least = (given, first), 0.0
    for number, trial in enumerate(trials, 1):
        problem = given.with_logarithms(trial)
        with _progress.part(number, len(trials) + 1):
            result = fit(replace(problem.data, whole=None))
        with np.errstate(over="ignore", invalid="ignore"):  # exp can turn a miss into infinity
            changes = problem.row_errors(result.held_out) - given_errors
            change = held_out.weights @ changes
            terms = np.bincount(held_out.clusters, held_out.weights * (changes - change))
            if change < least and change < -STANDARD_ERRORS * np.linalg.norm(terms):
                best, least = (problem, result), change
    # Of a streamed table the sample decides, and only the winner is trained on all the rows.
    return (best[0], fit(best[0].data)) if given.data.whole else best


def _proxy(given: Problem) -> Proxy | None:
    rows = given.rows
    if not rows.auto_inputs and not rows.auto_targets:
        return None
    return proxy_for(
        given.encoder,
        rows.values,
        given.data.Y.reshape(len(rows.values), -1),
        rows.weights,
        judged_rows(rows.weights),
        n_rows=PROXY_ROWS,
        inputs=rows.auto_inputs,
        targets=rows.auto_targets,
    )
