"""What the regressor and the classifier share."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fewdim import _progress
from fewdim._diagnostics.diagnose import diagnose
from fewdim._diagnostics.finding import DataWarning, Finding
from fewdim._encoding.encoder import Encoder
from fewdim._encoding.fingerprint import fingerprint
from fewdim._encoding.frames import column_names, row_index
from fewdim._estimators.arguments import checked_splits, seed_from
from fewdim._estimators.fitted import FittedModel
from fewdim._estimators.inputs import CheckedRows, input_values, learned_encoder
from fewdim._estimators.logarithms import Problem, best_fit
from fewdim._estimators.options import checked_options
from fewdim._estimators.schema import to_document
from fewdim._io import container
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.fit import FitResult, fit_arrays
from fewdim._selection.model import NumericModel, shares
from fewdim._selection.process_state import restored_filters
from fewdim._solvers.losses import Loss, labels_of

Auto = Literal["auto"]
#: Some of a table's columns: their names, their indices, or a mask.
Columns = Sequence[str] | Sequence[int] | Array
Model = TypeVar("Model", bound="MultiIndexModel")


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
    categorical_features : "from_dtype", names, indices, a mask or None, default="from_dtype"
        The inputs that are categories. The default takes a frame's category, text and boolean
        columns, but not text that spells numbers. Each value gets a column of 0 and 1.
    log_features : "auto", names, indices, a mask or None, default=None
        The inputs to fit on a logarithmic scale. They must be positive. "auto" chooses them by
        held-out error, among those that stay clear of zero, in up to three fits. In a list, it
        leaves the other inputs to that choice, unless a column has that name.
    log_target : bool, "auto", names, indices or a mask, default=False
        Whether to fit ``log(y)``, or for which of several outputs. "auto" chooses by held-out
        error in y's units. Predictions come back in y's units, and the held-out scores are those
        of the logarithm. It is for the regressor only.
    missing : {"error", "impute"}, default="error"
        "impute" estimates a missing input from the others in its row. Each input that some
        training row lacked also gets a column that says whether it was missing.
    effort : {"quick", "normal", "thorough"}, default="normal"
        How wide the search over the "auto" settings is.
    cv : int, splitter or list of splits, default=5
        The folds that choose the settings. With an integer, rows with equal inputs share a fold,
        as do near copies and sweeps of one design unless `groups` is given, and a large table
        trains only as many folds as it needs. Splits are used as given.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" trains on a GPU through PyTorch.
    n_jobs : int, default=None
        The number of joblib workers; -1 is all cores. The model does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the starts. None takes a fresh seed.
    verbose : int, default=0
        Above 0, progress is printed to standard error.
    """

    _fitted: FittedModel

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
        categorical_features: Literal["from_dtype"] | Columns | None = "from_dtype",
        log_features: Auto | Columns | None = None,
        log_target: bool | Auto | Columns = False,
        missing: Literal["error", "impute"] = "error",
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
        self.categorical_features = categorical_features
        self.log_features = log_features
        self.log_target = log_target
        self.missing = missing
        self.effort = effort
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _encoder_for(
        self, X: Any, y: Any, weights: Any, **y_checks: bool
    ) -> tuple[Encoder, CheckedRows]:
        arguments = self.get_params()
        # The logarithms of a model from the command line belong to its table. Fitted again on
        # other columns, it starts afresh.
        old = self._fitted.encoder if self.__sklearn_is_fitted__() else Encoder(())
        if (
            old.from_table
            and not set(old.input_names) <= set(column_names(X) or ())
            and all(
                np.asarray(arguments[name]).tolist() == v for name, v in old.log_arguments.items()
            )
        ):
            arguments |= {"log_features": None, "log_target": False}
        return learned_encoder(self, arguments, X, y, weights, **y_checks)

    def _learn(self, given: Problem, loss: Loss, classes: Array | None = None) -> None:
        """Fit the encoded rows. A splitter is shown y and `groups` as the user gave them."""
        X, y = given.data.X, given.rows.y
        options = checked_options(self.get_params(), X.shape[1])
        cv = self.cv.split(X, y, given.groups) if hasattr(self.cv, "split") else self.cv
        fit = partial(
            fit_arrays,
            loss=loss,
            cv=int(cv) if isinstance(cv, Integral) else list(checked_splits(cv, len(y))),
            options=options,
            standardize=self.standardize,
            n_jobs=self.n_jobs,
            device=self.device,
            seed=seed_from(self.random_state),
        )
        with _progress.reporting(_print_progress) if self.verbose > 0 else nullcontext():
            chosen, result = best_fit(given, fit)
            encoder, rows, data = chosen.encoder, chosen.rows, chosen.data
            hashes = fingerprint(data.X, data.weights > 0)
            observed = rows.observed(encoder, data, classes is not None)
            chose_folds = isinstance(cv, Integral) and data.groups is None
            findings, dependences = diagnose(observed, result.model, result.clusters, chose_folds)
            fitted = FittedModel(encoder, result.model, classes, hashes, findings)
            fitted = replace(fitted, dependences=dependences if len(dependences) else None)
            fitted = replace(fitted, support=result.support, posterior=result.posterior)
            with_fitted(self, replace(fitted, row_predictions=result.row_predictions))
            _progress.report(1.0)
        for finding in findings:
            warnings.warn(finding.message, DataWarning, stacklevel=3)
        for message in _warnings(result, len(y), rank_was_free=options.rank is None):
            warnings.warn(message, stacklevel=3)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing == "impute"
        return tags

    @property
    def _numeric(self) -> NumericModel:
        return fitted_model(self).numeric

    def _encoded(self, X: Any) -> Array:
        encoder = fitted_model(self).encoder
        values = input_values(self, encoder, X)
        return encoder.completed(values, row_index(X, len(values)))

    def _indices(self, X: Any) -> Array:
        return self._numeric.indices(self._encoded(X))

    def transform(self, X: ArrayLike) -> Array:
        """The indices ``(X - mean_) @ components_.T`` of the encoded rows: shape (n, rank_)."""
        return self._indices(X)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """A slope for each encoded column: shape (n, d), or (n, outputs, d).

        A regressor's have any logarithms undone. A classifier's are the slopes of ``network_``.
        """
        fitted, encoded = fitted_model(self), self._encoded(X)
        link, Z = fitted.numeric.link, fitted.numeric.indices(encoded)
        slopes = np.asarray(link.gradient(Z) @ fitted.numeric.components)
        if fitted.classes is None:
            by_output = slopes.reshape(len(Z), link.c.size, encoded.shape[1])
            by_output *= fitted.encoder.slope_factors(encoded, link.predict(Z))
        return slopes

    def extrapolates(self, X: ArrayLike) -> Array:
        """A boolean for each row: whether it is unlike the training rows.

        Such a row lies further from them, or further outside an input's range, than nearly all
        held-out rows did. Leaving a dependence among the inputs counts as far.
        """
        return fitted_model(self).extrapolates(self._encoded(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all, for `fewdim.load`."""
        container.write(Path(path), to_document(fitted_model(self), self.get_params(deep=False)))

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Array:
        """The names of `transform`'s columns: ``index_1``, ``index_2`` and so on."""
        encoder = fitted_model(self).encoder
        given = encoder.input_names if input_features is None else list(input_features)
        if given not in (encoder.input_names, encoder.encoded_names):
            if not encoder.numbered:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != len(encoder.inputs):
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({len(encoder.inputs)}), but has {len(given)}."
                )
        return np.array([f"index_{k + 1}" for k in range(self.rank_)], dtype=object)

    @property
    def input_names_(self) -> Array:
        """The user's own columns, which `predict` takes.

        ``feature_names_in_`` names the encoded columns, which label ``components_``. The two are
        equal where nothing is encoded, and both are absent after a fit on a plain array.
        """
        encoder = fitted_model(self).encoder
        if not hasattr(self, "feature_names_in_"):
            raise AttributeError("The model was fitted on an array, so its inputs have no names.")
        return np.array(encoder.input_names, dtype=object)

    @property
    def diagnostics_(self) -> list[Finding]:
        """What may mislead in the training rows. `fit` raises each once, as a `DataWarning`."""
        return list(fitted_model(self).diagnostics)

    @property
    def rank_(self) -> int:
        """The number of directions kept."""
        return len(self._numeric.loadings)

    @property
    def components_(self) -> Array:
        """(rank_, d): the directions in the encoded columns' units, the most important first."""
        return self._numeric.components

    @property
    def loadings_(self) -> Array:
        """(rank_, d): ``components_ * scale_``, with orthonormal rows. Compare inputs by these."""
        return self._numeric.loadings

    @property
    def mean_(self) -> Array:
        """(d,): each input's mean."""
        return self._numeric.mean

    @property
    def scale_(self) -> Array:
        """(d,): what each input was divided by."""
        return self._numeric.scale

    @property
    def cv_score_(self) -> float:
        """The held-out R², or a classifier's held-out accuracy."""
        return float(self._numeric.rank_scores[self.rank_])

    @property
    def cv_predictions_(self) -> Array:
        """Each training row's held-out prediction, or NaN if it was never held out.

        They are shaped like `predict`'s, and a classifier's are objects. A model file lacks them.
        """
        fitted = fitted_model(self)
        if (F := fitted.row_predictions) is None:
            raise AttributeError("A model file does not keep cv_predictions_. Refit to get them.")
        if fitted.classes is None:
            return fitted.encoder.decode_targets(F.reshape(len(F), *fitted.numeric.link.c.shape))
        return np.where(np.isnan(F[:, 0]), np.nan, fitted.classes.astype(object)[labels_of(F)])

    @property
    def rank_scores_(self) -> Array:
        """The held-out score at each rank, from 0 through at least ``min(rank_ + 1, d)``."""
        return self._numeric.rank_scores

    @property
    def rank_scores_se_(self) -> Array:
        """The standard error of each of ``rank_scores_``."""
        return self._numeric.rank_scores_se

    @property
    def feature_importances_(self) -> Array:
        """(d,): each standardised input's share of the mean squared slope: its activity score."""
        return self._numeric.importances

    @property
    def output_scores_(self) -> Array:
        """(outputs,): each output's held-out R². A classifier has its accuracy alone."""
        return self._numeric.output_scores

    @property
    def output_importances_(self) -> Array:
        """(outputs, d): the activity scores of each output, or of each logit."""
        return shares(self._numeric.activity)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings of the best network in the model, for each argument that may be "auto"."""
        return self._numeric.best_params

    @property
    def subspace_(self) -> ActiveSubspace:
        """The active subspace on standardised inputs, before the cut: its first 64 directions."""
        return self._numeric.subspace

    @property
    def network_(self) -> Network:
        """The model as one shallow network on the encoded columns. A classifier's gives logits."""
        link = self._numeric.link
        W = link.W @ self.components_
        return Network(W, link.b - W @ self.mean_, link.a, link.c, softness=link.softness)


def fitted_model(model: Any) -> FittedModel:
    """What an estimator has learned. This is how the layers above read it."""
    if not isinstance(model, MultiIndexModel):
        raise ValueError(f"model must be a fitted fewdim estimator, but is {model!r}.")
    check_is_fitted(model)
    return model._fitted


def with_fitted(model: Model, fitted: FittedModel) -> Model:
    """Give `model` this fit, and the attributes that scikit-learn expects beside it."""
    encoder = fitted.encoder
    model._fitted, model.n_features_in_ = fitted, len(encoder.encoded_names)
    if encoder.from_table or not (encoder.numbered and encoder.is_identity):
        model.feature_names_in_ = np.array(encoder.encoded_names, dtype=object)
    if fitted.classes is not None:
        model.classes_ = fitted.classes
    return model


def of_table(
    model: Model, targets: Sequence[str], notes: Sequence[str] = (), numbered: bool = False
) -> Model:
    """A copy that belongs to a table: it knows its targets' names, and the notes on reading it."""
    fitted = fitted_model(model)
    pairs = zip(fitted.encoder.targets, targets, strict=True)
    encoder = replace(
        fitted.encoder,
        targets=tuple(replace(column, name=name) for column, name in pairs),
        numbered=fitted.encoder.numbered or numbered,
        from_table=True,
    )
    return with_fitted(copy(model), replace(fitted, encoder=encoder, notes=(*fitted.notes, *notes)))


@contextmanager
def whole_or_nothing(model: MultiIndexModel) -> Iterator[None]:
    """If a fit fails or is interrupted, leave the model as it was. Leave the process so too."""
    before = dict(vars(model))
    try:
        with restored_filters:
            yield
    except BaseException:
        model.__dict__ = before
        raise


def _warnings(result: FitResult, n_rows: int, rank_was_free: bool) -> Iterator[str]:
    for output, ratio in result.gradient_ratios.items():
        which = f" of output {output}" if len(result.model.output_scores) > 1 else ""
        cause = "Is their sign reversed?" if ratio < 0 else "Are they in other units?"
        yield (
            f"The gradients{which} disagree with the values: they are about {ratio:.2g} times "
            f"the slopes that the values show. {cause}"
        )
    if rank_was_free and not len(result.model.loadings):
        message = "No direction predicts held-out rows better than a constant, so the rank is 0."
        if 2 * result.n_designs <= n_rows:
            message += (
                f" The rows repeat only {result.n_designs} settings of the inputs, and each has "
                "to be predicted from the others."
            )
        yield message


def _print_progress(fraction: float) -> None:
    print(f"[fewdim] {fraction:4.0%}", file=sys.stderr)
