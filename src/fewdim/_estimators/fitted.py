"""A fitted model: an encoder and a numeric model, side by side."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fewdim._diagnostics.finding import Finding
from fewdim._encoding.encoder import Encoder
from fewdim._math.arrays import Array
from fewdim._selection.model import NumericModel
from fewdim._solvers.losses import Deviance, class_of


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that an estimator has learned, and all that a model file holds besides its arguments.

    Its methods take the indices Z, of shape (n, rank), and answer in the user's units.
    """

    encoder: Encoder
    numeric: NumericModel
    #: A classifier's labels, and None for a regressor.
    classes: Array | None
    #: A sample of the hashes of the encoded training rows.
    fingerprint: Array
    diagnostics: tuple[Finding, ...] = ()
    #: What the command line read, assumed and left out.
    notes: tuple[str, ...] = ()

    def link(self, Z: ArrayLike) -> Array:
        """The predicted values, or the likeliest labels."""
        if self.classes is not None:
            return np.asarray(self.classes[class_of(self._logits(Z))])
        return self.encoder.decode_targets(self.numeric.link.predict(Z))

    def probabilities(self, Z: Array) -> Array:
        """A classifier's, of shape (n, classes)."""
        p = Deviance().probabilities(self._logits(Z))
        return np.asarray(np.c_[1 - p, p] if p.shape[1] == 1 else p)

    def interval(self, Z: Array, coverage: float) -> tuple[Array, Array]:
        """A regressor's lower and upper ends, each shaped like the predictions."""
        link, decode = self.numeric.link, self.encoder.decode_targets
        middle, half = link.predict(Z), self.numeric.error_bound(coverage).reshape(link.c.shape)
        return decode(middle - half), decode(middle + half)

    def _logits(self, Z: ArrayLike) -> Array:
        return self.numeric.link.predict(Z).reshape(-1, self.numeric.link.c.size)
