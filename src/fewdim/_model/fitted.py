"""A fitted model: an encoder and a numeric model, side by side."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewdim._data.encoding.encoder import Encoder
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._model.finding import Finding
from fewdim._model.likelihood import Counts, Latent, Likelihood, likelihood_of
from fewdim._model.numeric import NumericModel, conformal_quantile
from fewdim._model.slopes import Slopes
from fewdim._model.uncertainty.support import Support, coordinates
from fewdim._model.uncertainty.variance import Uncertainty
from fewdim._solvers.losses import Deviance, class_of, labels_of

Part = TypeVar("Part")


class LowFidelity(NamedTuple):
    """The cheap runs that a fit had, and its held-out squared error over that without them."""

    n_rows: int
    error_ratio: float


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that an estimator has learned, and all that a model file holds besides its arguments.

    Its methods take encoded rows X or their indices Z, and answer in the user's units.
    """

    encoder: Encoder
    numeric: NumericModel
    #: A classifier's labels, and None for a regressor.
    classes: Array | None
    #: A sketch of the encoded training rows, which tells no one of them.
    fingerprint: Array
    diagnostics: tuple[Finding, ...] = ()
    #: What the command line read, assumed and left out.
    notes: tuple[str, ...] = ()
    #: A, of shape (k, d + 1), if ``A @ [x, 1]`` stays within about 1 of 0 on the training rows.
    dependences: Array | None = None
    #: Whether that x is `Encoder.unlogged`, as a mixture's parts sum to 1 in their own units.
    dependences_are_unlogged: bool = False
    #: A model from a file of format 1 has neither of these, and a classifier has no uncertainty.
    support: Support | None = None
    uncertainty: Uncertainty | None = None
    #: Each training row's held-out prediction, as `FitResult` has it. A model file leaves it out.
    row_predictions: Array | None = None
    #: The hash of each of those rows, by which a report finds them in any order.
    row_hashes: Array | None = None
    #: A regressor's average slopes, unless it comes from a file of format 1.
    slopes: Slopes | None = None
    #: If those rows are a sample of a streamed table: their places in it, and its length.
    sampled: tuple[Array, int] | None = None
    #: The likelihood's own parameters, if it has any.
    dispersion: Array | None = None
    #: Whether its anchors and its imputer's neighbours are training rows, as in a file of format 2.
    holds_rows: bool = False
    low_fidelity: LowFidelity | None = None

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.encoder.targets, self.dispersion)

    def has_finding(self, code: str) -> bool:
        return any(finding.code == code for finding in self.diagnostics)

    def without_rows(self) -> "FittedModel":
        """The model with a summary in place of any training rows that it holds."""
        if not self.holds_rows:
            return self
        encoder, support, uncertainty = self.encoder, self.support, self.uncertainty
        if encoder.imputer is not None and len(rows := encoder.imputer.neighbours):
            encoder = replace(encoder, imputer=encoder.imputer.with_neighbours(rows))
        if uncertainty is not None:
            uncertainty = uncertainty.summarised()
        if support is not None:
            support = support.summarised()
        return replace(
            self, encoder=encoder, support=support, uncertainty=uncertainty, holds_rows=False
        )

    def of_output(self, at: int) -> "FittedModel":
        """A regressor of one of its outputs, which answers questions about it with less work."""
        numeric, link, m = self.numeric, self.numeric.link, len(self.encoder.targets)
        a, c = link.a.reshape(len(link.a), m)[:, at], link.c.reshape(m)[at]
        used = a != 0
        link = Network(link.W[used], link.b[used], a[used], c, softness=link.softness[used])
        return replace(
            self,
            encoder=replace(self.encoder, targets=(self.encoder.targets[at],)),
            numeric=replace(numeric, link=link, errors=numeric.errors[:, [at]]),
            uncertainty=_required(self.uncertainty, "ranges").of_outputs([at]),
            dispersion=None if self.dispersion is None else self.dispersion[:, [at]],
        )

    def link(self, Z: ArrayLike) -> Array:
        """The predicted values, or the likeliest labels."""
        if self.classes is not None:
            return np.asarray(self.classes[class_of(self._logits(Z))])
        return self.likelihood.inverse_link(self.numeric.link.predict(Z))

    def probabilities(self, Z: Array) -> Array:
        """A classifier's, of shape (n, classes)."""
        p = Deviance().probabilities(self._logits(Z))
        return np.asarray(np.c_[1 - p, p] if p.shape[1] == 1 else p)

    def decoded(self, F: Array) -> Array:
        """The values or labels that rows of `row_predictions` stand for. NaN stays NaN."""
        if self.classes is None:
            smearing = 0 if self.uncertainty is None else self.uncertainty.smearing
            return self.likelihood.inverse_link(self._like_y(F + smearing))
        return np.where(np.isnan(F[:, 0]), np.nan, self.classes.astype(object)[labels_of(F)])

    def interval(
        self, X: Array, coverage: float, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """A regressor's lower and upper ends at encoded rows, each shaped like the predictions."""
        if self.uncertainty is None and not simultaneous:
            F, inverse_link = self._middle(X), self.likelihood.inverse_link
            half = self.numeric.error_bound(coverage).reshape(F.shape[1:])
            return inverse_link(F - half), inverse_link(F + half)
        uncertainty = _required(self.uncertainty, "simultaneous bands")
        scores = uncertainty.worst_scores[:, None] if simultaneous else uncertainty.scores
        n_rows = self.numeric.n_distinct_rows
        quantile = conformal_quantile(scores, uncertainty.score_weights, n_rows, coverage)
        lower, upper = self.likelihood.interval(self._latent(uncertainty, X), quantile)
        return self._like_y(lower), self._like_y(upper)

    def deviation(self, X: Array) -> Array:
        """The standard deviation of a new observation."""
        latent = self._latent(_required(self.uncertainty, "standard deviations"), X)
        return self._like_y(self.likelihood.deviation(latent))

    def draws(self, X: Array, count: int, seed: int) -> Array:
        """Noise-free functions at encoded rows: the predictions' shape, and then `count`."""
        uncertainty, middle = _required(self.uncertainty, "random functions"), self._middle(X)
        offsets = np.moveaxis(
            uncertainty.draws(self.numeric, X, count, seed, self.holds_rows), 2, 0
        )
        values = self.likelihood.inverse_link(middle + offsets.reshape(count, *middle.shape))
        return np.moveaxis(values, 0, -1)

    def observed(self, X: Array, levels: Array, values: Array, seed: int) -> Array:
        """New observations of a model's only output, at encoded rows and at `levels` (n, 2).

        `values` (n, 1 + count) are the predictions, and then any `draws` of this seed. The levels
        are those of the noise and of the gross errors, between 0 and 1.
        """
        uncertainty, count = _required(self.uncertainty, "noise"), values.shape[1] - 1
        noise, numeric, share = uncertainty.noise, self.numeric, uncertainty.noise_share
        # The estimate takes the greatest fraction, as missed detail spreads the output too.
        fractions = np.r_[noise.fractions[-1], noise.drawn_fractions(count, seed)[0]]
        variances = share * fractions * np.r_[1, noise.drawn_sizes(count, seed) ** 2]
        if isinstance(likelihood := self.likelihood, Counts):
            return likelihood.quantiles(values, variances, levels[:, :1])
        errors = noise.gross_errors(levels[:, 1], numeric.n_distinct_rows, count, seed)
        if variances.any():
            h = uncertainty.typical_errors(numeric, X, coordinates(numeric, X))
            errors = errors + h * np.sqrt(variances) * noise.standard(levels[:, 0], count, seed)
        if not self.encoder.targets[0].log:
            return np.asarray(values + errors)
        return np.asarray(
            values * likelihood.inverse_link(errors - variances * uncertainty.smearing)
        )

    def summary(self) -> pd.DataFrame:
        return _required(self.slopes, "standard errors").table(self.encoder)

    def extrapolates(self, X: Array) -> Array:
        """Which encoded rows are unlike the training rows."""
        support = _required(self.support, "flags for extrapolation")
        is_novel = support.novelty(self.numeric, X, coordinates(self.numeric, X)) > 1
        return np.asarray(is_novel | (self.encoder.knots > X).any(axis=1))

    def _middle(self, X: Array) -> Array:
        return self.numeric.link.predict(self.numeric.indices(X))

    def _latent(self, uncertainty: Uncertainty, X: Array) -> Latent:
        epistemic, noise = uncertainty.deviations(self.numeric, X)
        F = self._middle(X).reshape(noise.shape) - uncertainty.smearing
        return Latent(F, epistemic, noise, uncertainty.noise_share)

    def _like_y(self, values: Array) -> Array:
        """Values (n, outputs), in the shape that y had."""
        return values.reshape(len(values), *self.numeric.link.c.shape)

    def _logits(self, Z: ArrayLike) -> Array:
        return self.numeric.link.predict(Z).reshape(-1, self.numeric.link.c.size)


def _required(part: Part | None, purpose: str) -> Part:
    if part is None:
        raise ValueError(
            f"This model was fitted by the first release, which kept nothing to give {purpose} "
            "from. Refit it on its table."
        )
    return part
