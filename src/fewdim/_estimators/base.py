"""What the regressor and the classifier share."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fewdim import _progress
from fewdim._columns.fingerprint import fingerprint
from fewdim._estimators.arguments import checked_splits, numbered_groups
from fewdim._estimators.options import checked_options
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.fit import TrainingSet, fit_arrays
from fewdim._selection.model import NumericModel
from fewdim._solvers.losses import Loss

Auto = Literal["auto"]
# Single precision is taken as it is, so that a large table is not copied.
DTYPES = [np.float64, np.float32]


class MultiIndexModel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The arguments, attributes and methods of both estimators.

    Parameters
    ----------
    rank : int or "auto", default="auto"
        The number of directions. "auto" takes the fewest that lose no held-out accuracy beyond
        its noise, 0 included. Fix it in a pipeline, whose next step needs columns.
    depth : int or "auto", default="auto"
        The number of layers L, from 2, which means no linear layer. Deeper networks are pushed
        harder toward low rank.
    alpha : float or "auto", default="auto"
        The weight of the penalty, ``eta`` in ``MSE + eta C_L``, on standardised data.
    width : int or "auto", default="auto"
        The most units in one network. The model is an average of several networks.
    smoothness : float or "auto", default="auto"
        The width of each unit's kink. 0 is the ReLU, and 10 is close to a polynomial.
    sparse : bool or "auto", default="auto"
        Whether diagonal linear layers switch whole inputs off.
    standardize : bool, default=True
        Scale each input to unit variance. False keeps their relative scales.
    effort : {"quick", "normal", "thorough"}, default="normal"
        How wide the search over the "auto" settings is.
    cv : int, splitter or list of splits, default=5
        The folds that choose the settings. With an integer, rows with equal inputs share a fold,
        and folds are trained only until 1,000 rows are held out. Splits are used as given.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" trains on a GPU through PyTorch.
    n_jobs : int, default=None
        The number of joblib workers; -1 is all cores. The model does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the starts. None takes a fresh seed.
    verbose : int, default=0
        Above 0, progress is printed to standard error.
    """

    _fit: NumericModel

    def __init__(
        self,
        *,
        rank: int | Auto = "auto",
        depth: int | Auto = "auto",
        alpha: float | Auto = "auto",
        width: int | Auto = "auto",
        smoothness: float | Auto = "auto",
        sparse: bool | Auto = "auto",
        standardize: bool = True,
        effort: Literal["quick", "normal", "thorough"] = "normal",
        cv: Any = 5,
        device: Literal["cpu", "cuda"] = "cpu",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.rank = rank
        self.depth = depth
        self.alpha = alpha
        self.width = width
        self.smoothness = smoothness
        self.sparse = sparse
        self.standardize = standardize
        self.effort = effort
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _learn(
        self, X: Array, y: Array, Y: Array, loss: Loss, weights: Array, groups: Any, G: Array | None
    ) -> None:
        """Fit the targets Y, of shape (n,) or (n, outputs). A splitter is shown `y`."""
        options = checked_options(self.get_params(), X.shape[1])
        data = TrainingSet(X, Y, weights, numbered_groups(groups, len(X)), G)
        splits = self.cv.split(X, y, groups) if hasattr(self.cv, "split") else self.cv
        with _progress.reporting(_print_progress) if self.verbose > 0 else nullcontext():
            result = fit_arrays(
                data,
                loss,
                int(splits) if isinstance(splits, Integral) else checked_splits(splits, len(X)),
                options,
                standardize=self.standardize,
                n_jobs=self.n_jobs,
                device=self.device,
                seed=seed_from(self.random_state),
            )
            self._fit, self._fingerprint = result.model, fingerprint(X, weights > 0)
            _progress.report(1.0)

        for output, ratio in result.gradient_ratios.items():
            which = f" of output {output}" if Y.size > len(Y) else ""
            cause = "Is their sign reversed?" if ratio < 0 else "Are they in other units?"
            warnings.warn(
                f"The gradients{which} disagree with the values: they are about {ratio:.2g} times "
                f"the slopes that the values show. {cause}",
                stacklevel=3,
            )
        if not self.rank_ and options.rank is None:
            message = (
                "No direction predicts held-out rows better than a constant, so the rank is 0."
            )
            if 2 * (settings := result.n_designs) <= len(X):
                message += (
                    f" The rows repeat only {settings} settings of the inputs, and each has "
                    "to be predicted from the others."
                )
            warnings.warn(message, stacklevel=3)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    @property
    def _fitted(self) -> NumericModel:
        check_is_fitted(self)
        return self._fit

    def _indices(self, X: ArrayLike) -> Array:
        fitted = self._fitted
        return fitted.indices(validate_data(self, X, reset=False, dtype=DTYPES))

    def transform(self, X: ArrayLike) -> Array:
        """The indices ``(X - mean_) @ components_.T``, of shape (n, rank_)."""
        return self._indices(X)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """The slopes of ``network_`` in X's own units: shape (n, d), or (n, outputs, d)."""
        return np.asarray(self._fitted.link.gradient(self._indices(X)) @ self.components_)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all, for `fewdim.load`."""
        from fewdim._files.models import save  # that module needs the estimators

        save(self, path)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Array:
        """The names of `transform`'s columns: ``index_1``, ``index_2`` and so on."""
        names = np.array([f"index_{k + 1}" for k in range(self.rank_)], dtype=object)
        if input_features is not None:
            given = list(input_features)
            if given != list(getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}), but has {len(given)}."
                )
        return names

    @property
    def rank_(self) -> int:
        """The number of directions kept."""
        return len(self._fitted.loadings)

    @property
    def components_(self) -> Array:
        """(rank_, d): the directions in X's own units, the most important first."""
        return self._fitted.components

    @property
    def loadings_(self) -> Array:
        """(rank_, d): ``components_ * scale_``, with orthonormal rows. Compare inputs by these."""
        return self._fitted.loadings

    @property
    def mean_(self) -> Array:
        """(d,): each input's mean."""
        return self._fitted.mean

    @property
    def scale_(self) -> Array:
        """(d,): what each input was divided by."""
        return self._fitted.scale

    @property
    def cv_score_(self) -> float:
        """The held-out R², or a classifier's held-out accuracy."""
        return float(self._fitted.rank_scores[self.rank_])

    @property
    def rank_scores_(self) -> Array:
        """The held-out score at each rank, from 0 through at least ``min(rank_ + 1, d)``."""
        return self._fitted.rank_scores

    @property
    def rank_scores_se_(self) -> Array:
        """The standard error of each of ``rank_scores_``."""
        return self._fitted.rank_scores_se

    @property
    def feature_importances_(self) -> Array:
        """(d,): each standardised input's share of the mean squared slope: its activity score."""
        return _shares(self._fitted.activity.sum(axis=0))

    @property
    def output_scores_(self) -> Array:
        """(outputs,): each output's held-out R². A classifier has its accuracy alone."""
        return self._fitted.output_scores

    @property
    def output_importances_(self) -> Array:
        """(outputs, d): the activity scores of each output, or of each logit."""
        return _shares(self._fitted.activity)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings of the best network in the model, for each argument that may be "auto"."""
        return self._fitted.best_params

    @property
    def subspace_(self) -> ActiveSubspace:
        """The active subspace on standardised inputs, before the cut: its first 64 directions."""
        return self._fitted.subspace

    @property
    def network_(self) -> Network:
        """The model as one shallow network on raw inputs. A classifier's gives logits."""
        link = self._fitted.link
        W = link.W @ self.components_
        return Network(W, link.b - W @ self.mean_, link.a, link.c, softness=link.softness)


@contextmanager
def whole_or_nothing(model: MultiIndexModel) -> Iterator[None]:
    """If a fit fails or is interrupted, leave the model as it was."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise


def seed_from(random_state: int | np.random.RandomState | None) -> int:
    """A seed, without touching numpy's global state, as scikit-learn would for None."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise ValueError(
            "random_state must be None, a whole number from 0 to 2**32 - 1 or a RandomState, but "
            f"is {random_state!r}."
        ) from None


def _shares(activity: Array) -> Array:
    total = activity.sum(axis=-1, keepdims=True)
    return np.asarray(np.divide(activity, total, out=np.zeros_like(activity), where=total > 0))


def _print_progress(fraction: float) -> None:
    print(f"[fewdim] {fraction:4.0%}", file=sys.stderr)
