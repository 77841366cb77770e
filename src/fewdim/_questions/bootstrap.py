"""Refitting a model on resampled rows, and from those refits, ranges for what it found."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import delayed, effective_n_jobs, parallel_config
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone, is_classifier

from fewdim import _progress
from fewdim._data.columns.dates import date_columns, orders
from fewdim._data.encoding.frames import row_index
from fewdim._estimators.base import MultiIndexModel, fitted_model
from fewdim._estimators.inputs import checked_weights, input_values, seed_from
from fewdim._estimators.outputs import checked_targets, class_numbers
from fewdim._fit.checked_rows import CheckedRows
from fewdim._fit.dataset import canonical_order, distinct_rows
from fewdim._fit.fit import TrainingSet, related_rows
from fewdim._fit.workers import parallel_pool, received, sent_once
from fewdim._math.arrays import Array
from fewdim._math.subspace import ActiveSubspace, principal_angles
from fewdim._memory import require_memory
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel
from fewdim._process_state import SharedContext, one_thread, restored_filters
from fewdim._questions import MAX_RESAMPLES
from fewdim._solvers.devices import TorchDevice
from fewdim._text.wording import listed

# Refits are handed out this many to a worker at a time, and progress is reported in between.
REFITS_A_WORKER = 5
# A resample that cannot be split, such as one of a single group or class, is drawn again.
REDRAWS = 100
# Rows that drift are drawn in this many blocks, as many as a fit holds out by default.
BLOCKS = 5
# Arrays of the size of its subspace that are kept for each refit.
SUMMARY_COPIES = 2
# With fewer rows than this for each coordinate of the subspace, only gates can find it.
ROWS_PER_COORDINATE = 3
# Refits take the rows as the model encoded them, so that all speak of the same columns.
ENCODED = {
    "categorical_features": "from_dtype",
    "log_features": None,
    "log_target": False,
    "missing": "error",
}

NO_BOOTSTRAP = (
    "A model that learns from cheap runs cannot be bootstrapped: the refits would see the costly "
    "rows alone, so their ranges would describe another model."
)

_no_warnings = SharedContext(
    partial(warnings.catch_warnings, action="ignore", category=UserWarning)
)


class Refit(NamedTuple):
    """One resample's rank, its subspace, and the scales of the inputs that the subspace is on."""

    rank: int
    subspace: ActiveSubspace
    scale: Array


@dataclass(frozen=True, eq=False)
class Replicates:
    """What each refit found. Every array has a row for each resample.

    Attributes
    ----------
    ranks : array of shape (n_resamples,)
    angles : array of shape (n_resamples, rank_)
        Column k is the largest angle between its first k + 1 directions and the model's.
    singular_values : array of shape (n_resamples, m)
    loadings : array of shape (n_resamples, rank_, d)
        Its directions, in the order and with the signs that best match the model's.
    """

    ranks: Array
    angles: Array
    singular_values: Array
    loadings: Array


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """What `bootstrap` found. All of it is on the model's standardised inputs.

    A range reaches equally far on both sides of the model's own value, as far as it must to hold
    the share `coverage` of the refits. It stops at the values that are possible.

    Attributes
    ----------
    angle : float
        A bound, in radians, on the largest angle between the model's subspace and the true one.
        A model that keeps a direction for every input spans all there is, so it gets the bound of
        its first direction.
    angles : array of shape (rank_,)
        The same bound for the first direction, for the span of the first two, and so on. It is 0
        for a span of all the inputs.
    singular_values : (lower, upper)
        Each shaped like ``subspace_.singular_values``.
    loadings : (lower, upper)
        Each shaped like ``loadings_``. Directions of about equal strength can turn into each
        other, and then have wide ranges even if their span is certain.
    rank_counts : array
        Indexed by rank from 0: how many refits chose it.
    replicates : Replicates
    """

    angle: float
    singular_values: tuple[Array, Array]
    loadings: tuple[Array, Array]
    rank_counts: Array
    angles: Array
    replicates: Replicates = field(repr=False)
    _own_loadings: Array = field(repr=False)
    _names: list[str] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """The loadings' `estimate`, `lower` and `upper`, by direction (from 1) and input."""
        labels = [list(range(1, len(self._own_loadings) + 1)), self._names]
        lower, upper = self.loadings
        columns = {"estimate": self._own_loadings, "lower": lower, "upper": upper}
        return pd.DataFrame(
            {name: values.ravel() for name, values in columns.items()},
            pd.MultiIndex.from_product(labels, names=["direction", "input"]),
        )


def bootstrap(
    model: MultiIndexModel,
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_resamples: int = 50,
    coverage: float = 0.9,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    gradients: ArrayLike | None = None,
) -> Bootstrap:
    """Refit on rows drawn with replacement, and give ranges for what the model found.

    Every refit starts from scratch, with the model's arguments and ``effort="quick"``. Groups are
    drawn whole, as are the clusters of a ``clustered_rows`` finding, and blocks of consecutive rows
    after a ``serial_rows`` finding. Otherwise a classifier's rows are drawn class by class. A
    resample that cannot be split into folds is drawn again.

    A refit switches no input off, since that would put zeros in the range of a real effect. The
    exception is a sparse model with under three rows for each input and direction, which could
    not be found otherwise. A weak input's range may then reach 0.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
        One that was fitted with `low_fidelity` is refused, as the refits would lack the cheap runs.
    X, y, sample_weight, groups, gradients
        What the model was fitted on. If any of the last three is left out, a warning says so.
    n_resamples : int, default=50
    coverage : float, default=0.9
        The share of refits that each range holds.
    n_jobs : int, optional
        The number of joblib workers. The result does not depend on it.
    random_state : int or RandomState, optional
    """
    fitted = fitted_model(model)
    if fitted.low_fidelity is not None:
        raise ValueError(NO_BOOTSTRAP)
    if not isinstance(n_resamples, Integral) or not 2 <= n_resamples <= MAX_RESAMPLES:
        raise ValueError(
            f"n_resamples must be a whole number from 2 to {MAX_RESAMPLES:,}, "
            f"but is {n_resamples!r}."
        )
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, but is {coverage!r}.")
    kept = SUMMARY_COPIES * fitted.numeric.subspace.basis.nbytes * int(n_resamples)
    require_memory(kept, f"A bootstrap of {n_resamples:,} refits")
    data = _checked(model, X, y, sample_weight, groups, gradients)
    passed = {"weights": sample_weight, "groups": groups, "gradients": gradients}
    if lacking := [name for name in fitted.numeric.given if passed[name] is None]:
        warnings.warn(
            f"The model was fitted with {listed(lacking)}, but the bootstrap has none, so its "
            "ranges may mislead.",
            stacklevel=2,
        )
    data = replace(data, groups=kept_together(fitted, data))
    if data.groups is None and fitted.has_finding("serial_rows"):
        warnings.warn(
            "The model's rows drift, but these show no such order, so they are drawn one by one "
            "and the ranges may be too narrow. Give the rows with their dates, or in their order.",
            stacklevel=2,
        )
    folds = model.cv if isinstance(model.cv, Integral) else 5
    search = {"effort": "quick", "sparse": _needs_gates(fitted.numeric), "cv": folds}
    running = {"n_jobs": 1, "verbose": 0, "device": _usable(model.device)}
    blank = type(model)(**model.get_params() | ENCODED | search | running)

    seed, refits = seed_from(random_state), []
    with one_thread(), parallel_pool(n_jobs) as parallel:
        shared, batch = sent_once(data), REFITS_A_WORKER * effective_n_jobs(n_jobs)
        for start in range(0, n_resamples, batch):
            numbers = range(start, min(start + batch, n_resamples))
            refits += parallel(delayed(_refit)(blank, shared, (seed, k)) for k in numbers)
            _progress.report(len(refits) / n_resamples)
    return _ranges(fitted, refits, coverage)


def _needs_gates(numeric: NumericModel) -> bool:
    rank, d = numeric.loadings.shape
    rank = max(rank, 1)
    few = numeric.n_distinct_rows < ROWS_PER_COORDINATE * rank * (d - rank)
    return few and bool(numeric.best_params["sparse"])


def kept_together(fitted: FittedModel, data: TrainingSet) -> Array | None:
    """Each row's group, or else its block or its cluster if the fit found any.

    A fit that chose its own logarithms found them before it took any.
    """
    is_serial, is_clustered = map(fitted.has_finding, ("serial_rows", "clustered_rows"))
    if data.groups is not None or not (is_serial or is_clustered):
        return data.groups
    labels = None if fitted.classes is None else np.unique(data.Y, return_inverse=True)[1]
    Y = data.Y.reshape(len(data.X), -1) if labels is None else np.eye(labels.max() + 1)[labels]
    for X in data.X, np.exp(data.X, out=data.X.copy(), where=fitted.encoder.logged):
        order = canonical_order(X, Y, data.weights, data.n_flags)
        distinct = distinct_rows(X if order is None else X[:, order], [Y], data.weights)
        classes = None if labels is None else labels[distinct.rows]
        rows = replace(data, X=X, Y=Y, owners=fitted.encoder.owners)
        clusters, blocks = related_rows(rows, order, distinct, classes, BLOCKS)
        if is_serial and blocks:
            return blocks.labels
        if is_clustered and clusters:
            return clusters.labels
    return None


def _usable(device: str) -> str:
    """`device`, or the CPU if the model was fitted on a machine with a GPU and this has none."""
    try:
        return device if device == "cpu" else TorchDevice(device).name
    except ValueError:
        warnings.warn("There is no GPU to use here, so the refits run on the CPU.", stacklevel=3)
        return "cpu"


def _checked(model: Any, X: Any, y: Any, weights: Any, groups: Any, gradients: Any) -> TrainingSet:
    """The rows as the model encodes them, with a classifier's labels for Y."""
    encoder = fitted_model(model).encoder
    values = input_values(model, encoder, X)
    places = encoder.target_places(y) if np.ndim(gradients) == 3 else None
    if places and np.shape(gradients)[1] == len(y.columns):  # they follow y's columns, as in `fit`
        gradients = np.asarray(gradients)[:, places]
    y = checked_targets(model, y, len(values))
    rows = CheckedRows(values, y, checked_weights(weights, len(y)), row_index(X, len(y)))
    if is_classifier(model):
        used = rows.weights > 0
        class_numbers(model, y[used], int(used.sum()))  # refuses unknown labels
    dates = orders(X, date_columns(X, encoder.input_names))
    return replace(rows.encoded(encoder, y, groups, gradients), dates=dates)


def _refit(blank: Any, shared: Any, seed: tuple[int, int]) -> Refit:
    data, rng = received(shared), np.random.default_rng(seed)
    for _ in range(REDRAWS):
        with suppress(ValueError):
            return _fit_resample(blank, data, rng)
    return _fit_resample(blank, data, rng)


def _fit_resample(blank: Any, data: TrainingSet, rng: np.random.Generator) -> Refit:
    rows = _resampled(data, is_classifier(blank), rng)
    model = clone(blank).set_params(random_state=int(rng.integers(2**31)))
    groups, gradients = (a if a is None else a[rows] for a in (data.groups, data.gradients))
    # The refit is one task, so it keeps its own stages off the workers.
    with (
        restored_filters,
        _no_warnings,
        parallel_config(backend="sequential"),
        _progress.reporting(None),
    ):
        model.fit(
            data.X[rows], data.Y[rows], data.weights[rows], groups=groups, gradients=gradients
        )
    return Refit(model.rank_, model.subspace_, model.scale_)


def _resampled(data: TrainingSet, by_class: bool, rng: np.random.Generator) -> Array:
    used = np.flatnonzero(data.weights)
    if data.groups is None:
        strata = [used[data.Y[used] == c] for c in np.unique(data.Y[used])] if by_class else [used]
        return np.concatenate([rng.choice(rows, len(rows)) for rows in strata])
    groups = np.unique(data.groups[used], return_inverse=True)[1]
    count = int(groups.max()) + 1
    return used.repeat(np.bincount(rng.integers(count, size=count), minlength=count)[groups])


def _ranges(fitted: FittedModel, refits: list[Refit], coverage: float) -> Bootstrap:
    numeric = fitted.numeric
    (rank, d), replicates = numeric.loadings.shape, _replicates(numeric, refits)

    def around(own: Array, values: Array, least: float, most: float) -> tuple[Array, Array]:
        reach = _bound(np.abs(values - own), coverage)
        return own - np.minimum(reach, abs(own - least)), own + np.minimum(reach, abs(most - own))

    angles, sigmas = _bound(replicates.angles, coverage), numeric.subspace.singular_values
    return Bootstrap(
        angle=float(angles[0 if rank == d else -1]) if rank else 0.0,
        singular_values=around(sigmas, replicates.singular_values, 0, np.inf),
        loadings=around(numeric.loadings, replicates.loadings, -1, 1),
        rank_counts=np.bincount(replicates.ranks, minlength=rank + 1),
        angles=angles,
        replicates=replicates,
        _own_loadings=numeric.loadings,
        _names=fitted.encoder.encoded_names,
    )


def _bound(distances: Array, coverage: float) -> Array:
    """The least of each column's `distances` that the share `coverage` of them stay within."""
    return np.asarray(np.sort(distances, axis=0)[math.ceil(coverage * len(distances)) - 1])


def _replicates(numeric: NumericModel, refits: list[Refit]) -> Replicates:
    """The refits on the model's scales, where ``C = R R^T`` has the root ``R = D V diag(sigma)``.

    D holds the ratios of the scales. A refit of a lower rank lends its next directions.
    """
    own, count, m = numeric.loadings, len(refits), len(numeric.subspace.singular_values)
    sigmas, loadings = np.zeros((count, m)), np.zeros((count, *own.shape))
    angles = np.full((count, len(own)), np.pi / 2)
    for b, (_, subspace, scale) in enumerate(refits):
        root = (numeric.scale / scale)[:, None] * subspace.basis * subspace.singular_values
        basis, values, _ = np.linalg.svd(root, full_matrices=False)
        sigmas[b, : len(values)], found = values[:m], basis[:, : len(own)]
        for k in range(1, found.shape[1] + 1):
            is_all = k == len(found)  # the whole space, where an angle would be round-off
            angles[b, k - 1] = 0 if is_all else principal_angles(own[:k].T, found[:, :k])[-1]
        cosines = own @ found
        mine, theirs = linear_sum_assignment(np.square(cosines), maximize=True)
        loadings[b, mine] = (found[:, theirs] * np.copysign(1, cosines[mine, theirs])).T
    return Replicates(np.array([refit.rank for refit in refits]), angles, sigmas, loadings)
