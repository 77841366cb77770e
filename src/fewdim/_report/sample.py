"""Enough of a table's rows to average over, and the scale on which values are compared."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._questions.variance_shares import at_quantiles

# More rows than this would not change a share or a mean curve visibly.
SAMPLE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows X, with their targets y in the user's units, and their first indices."""

    X: Array
    y: Array
    weights: Array
    first_index: Array

    def typical(self, count: int) -> Array:
        """The positions of `count` rows that stand for all, evenly along the first index."""
        return at_quantiles(self.first_index, self.weights, (np.arange(count) + 0.5) / count)


def scored(fitted: FittedModel, values: Array) -> Array:
    """Values of the targets as (n, outputs), in logarithms where the model is scored on those."""
    values = np.array(values, dtype=np.float64).reshape(len(values), -1)
    logged, limits = [column.log for column in fitted.encoder.targets], np.finfo(float)
    values[:, logged] = np.log(values[:, logged].clip(limits.tiny, limits.max))
    return values
