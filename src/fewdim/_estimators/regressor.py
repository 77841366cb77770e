"""The estimator for numeric outputs."""

from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from fewdim._estimators.base import MultiIndexModel, fitted_model, whole_or_nothing, with_fitted
from fewdim._estimators.cheap_rows import checked_cheap_rows
from fewdim._estimators.inputs import learned_encoder, seed_from
from fewdim._estimators.learning import learn
from fewdim._estimators.memory import check_memory
from fewdim._estimators.parameters import Auto, Columns, LossName, Parameters
from fewdim._estimators.streamed import sampled_if_dask
from fewdim._fit.losses import regression_rows
from fewdim._math.arrays import Array, checked_integer, finite_array
from fewdim._memory import require_memory

# A drawn function has at most this many random weights, and its values exist in this many copies.
DRAW_WEIGHTS, COPIES_OF_DRAWS = 1024, 4

LOSS_DOC = """
    loss : {"squared_error", "huber", "poisson"}, default="squared_error"
        "huber" limits the pull of large errors in y, and leaves out gross ones, which
        ``diagnostics_`` then lists. Scores and intervals are those of the other values. "poisson"
        is for counts and rates: ``network_`` gives the logarithm of their mean.
    """


class MultiIndexRegressor(RegressorMixin, MultiIndexModel):  # type: ignore[misc]
    """Learn ``y = g(V^T x)``: the few directions V that y depends on, and a predictor g on them.

    It trains shallow networks through extra linear layers with weight decay, which pushes them
    toward low rank, and chooses their settings and the rank by cross-validation. Several outputs
    share one subspace.
    """

    __doc__ = (__doc__ or "") + (Parameters.__doc__ or "").partition("\n")[2].rstrip() + LOSS_DOC

    def __init__(
        self,
        *,
        loss: LossName = "squared_error",
        rank: int | Auto = "auto",
        depth: int | Auto = "auto",
        alpha: float | Auto = "auto",
        width: int | Auto = "auto",
        smoothness: float | Auto = "auto",
        sparse: bool | Auto = "auto",
        standardize: bool = True,
        categorical_features: Literal["from_dtype"] | Columns | None = "from_dtype",
        log_features: Auto | Columns | None = "auto",
        log_target: bool | Auto | Columns = "auto",
        missing: Literal["error", "impute"] = "error",
        effort: Literal["quick", "normal", "thorough"] = "normal",
        cv: Any = 5,
        device: Literal["cpu", "cuda"] = "cpu",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            rank=rank,
            depth=depth,
            alpha=alpha,
            width=width,
            smoothness=smoothness,
            sparse=sparse,
            standardize=standardize,
            categorical_features=categorical_features,
            log_features=log_features,
            log_target=log_target,
            missing=missing,
            effort=effort,
            cv=cv,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.loss = loss

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
        low_fidelity: tuple[Any, Any] | None = None,
    ) -> Self:
        """Find the directions and the predictor.

        Parameters
        ----------
        X : array, or pandas, polars or Dask frame, of shape (n, d)
            A large Dask frame or array is never gathered. The other arguments may be Dask's too.
        y : array of shape (n,) or (n, outputs)
            Outputs count equally, whatever their units.
        sample_weight : array of shape (n,), optional
            A weight of 2 is the same as the row given twice.
        groups : array of shape (n,), optional
            Rows of one group are held out together.
        gradients : array of shape (n, d) or (n, outputs, d), optional
            dy/dx at each row, in the units of X and y, with NaN where it is not known. How far
            to trust them is chosen by cross-validation. Those of a category are ignored.
        low_fidelity : pair (X, y), optional
            Runs of a cheaper model of the same inputs, which may lack some outputs. The rows
            above decide what to learn from them, and scores and intervals speak of those alone.
        """
        X, y, sample_weight, groups = sampled_if_dask(self, X, y, sample_weight, groups, gradients)
        check_memory(X, y, self.width, gradients is not None)
        with whole_or_nothing(self):
            encoder, rows = learned_encoder(
                self, X, y, sample_weight, multi_output=True, y_numeric=True
            )
            Y = finite_array(rows.y, "y", 1, 2)
            given = regression_rows(self.loss, encoder, rows, Y, groups, gradients)
            cheap = None
            if low_fidelity is not None:
                cheap = checked_cheap_rows(low_fidelity, given, self.loss)
            with_fitted(self, learn(self, given, self.loss, cheap=cheap))
        return self

    def link(self, Z: ArrayLike) -> Array:
        """The prediction from indices Z (n, rank_): ``predict(X)`` is ``link(transform(X))``."""
        return fitted_model(self).link(Z)

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictions, of shape (n,) or (n, outputs) as y was.

        They are means in y's own units, also after a logarithm.

        With `return_std`, also the standard deviation of a new observation at each row. That holds
        both the noise and the model's own error, which grows away from the training rows.
        """
        fitted = fitted_model(self)
        if not return_std:
            return fitted.link(self._indices(X))
        encoded = self._encoded(X)
        return fitted.link(fitted.numeric.indices(encoded)), fitted.deviation(encoded)

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, *, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """Lower and upper ends, each shaped like ``predict(X)``, by cross-conformal prediction.

        Their width follows each row's standard deviation. They hold about the share `coverage` of
        new outputs, on average over rows drawn like the training rows, and are infinite if the
        training rows are too few for that coverage. With `simultaneous`, that share of new rows
        has all of its outputs inside at once, so that the band holds whole curves.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, but is {coverage!r}.")
        return fitted_model(self).interval(self._encoded(X), coverage, simultaneous)

    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> Array:
        """Draws of the noise-free function: shape (n, n_samples), or (n, outputs, n_samples).

        One seed gives the same functions at any X. They spread as far as the model is ignorant,
        which includes any detail that it failed to learn.
        """
        count = checked_integer(n_samples, "n_samples", 1)
        fitted, encoded = fitted_model(self), self._encoded(X)
        size = count * len(fitted.encoder.targets) * (COPIES_OF_DRAWS * len(encoded) + DRAW_WEIGHTS)
        require_memory(8 * size, f"Drawing {count:,} functions at {len(encoded):,} rows")
        return fitted.draws(encoded, count, seed_from(random_state))

    def summary(self) -> pd.DataFrame:
        """Each input's slope in the user's units, averaged over rows like the training rows.

        The columns are `estimate`, `std_error`, the 90% interval `lower` and `upper`, and the
        `p_value` of a slope of 0. A category has a row for each level but its first: the mean
        change on moving to it from the first. Several outputs add a level to the index, in
        which those without names are y_1, y_2 and so on.

        The estimates are corrected for the fit's shrinkage, so they differ a little from the means
        of `predict_gradient`. The errors allow for unequal noise, for `groups`, and for rows that
        repeat or drift. An input whose effect rises and then falls may matter greatly, and yet have
        an average slope of 0.
        """
        return fitted_model(self).summary()

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² of the predictions for X, in y's own units, as a mean over the outputs."""
        y = fitted_model(self).encoder.select_targets(y)
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
