"""How far the directions move when the rows are resampled."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from joblib import delayed, effective_n_jobs, parallel_config
from numpy.typing import ArrayLike
from scipy.linalg import orthogonal_procrustes
from sklearn.base import clone, is_classifier

from fewdim import _progress
from fewdim._encoding.frames import row_index
from fewdim._estimators.arguments import checked_weights, seed_from
from fewdim._estimators.base import MultiIndexModel, fitted_model
from fewdim._estimators.inputs import CheckedRows, input_values
from fewdim._estimators.memory import require_memory
from fewdim._estimators.outputs import checked_targets, class_numbers
from fewdim._inspection import MAX_RESAMPLES
from fewdim._math.angles import principal_angles
from fewdim._math.arrays import Array
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.fit import TrainingSet
from fewdim._selection.process_state import SharedContext, one_thread, restored_filters
from fewdim._selection.workers import parallel_pool, received, sent_once
from fewdim._solvers.devices import TorchDevice
from fewdim._text.wording import listed

# Refits are handed out this many to a worker at a time, and progress is reported in between.
REFITS_A_WORKER = 5
# A resample that cannot be split, such as one of a single group or class, is drawn again.
REDRAWS = 100
# Arrays of the size of its subspace that are kept for each refit.
SUMMARY_COPIES = 2
# Refits take the rows as the model encoded them, so that all speak of the same columns.
ENCODED = {
    "categorical_features": "from_dtype",
    "log_features": None,
    "log_target": False,
    "missing": "error",
}

_no_warnings = SharedContext(
    partial(warnings.catch_warnings, action="ignore", category=UserWarning)
)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """What `bootstrap` found. All of it is on the model's standardised inputs.

    Attributes
    ----------
    angle : float
        A bound, in radians, on the largest angle between the model's subspace and the true one.
    singular_values : (lower, upper)
        Each shaped like ``subspace_.singular_values``.
    loadings : (lower, upper)
        Each shaped like ``loadings_``. Every refit's directions are first turned within their own
        subspace to match the model's, so these show how the subspace moves, not a turn inside it.
    rank_counts : array
        Indexed by rank from 0: how many refits chose it.
    """

    angle: float
    singular_values: tuple[Array, Array]
    loadings: tuple[Array, Array]
    rank_counts: Array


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

    Every refit starts from scratch, with the model's arguments, its choice of `sparse`, and
    ``effort="quick"``. Copies of a row share a fold. Groups are drawn whole, and otherwise a
    classifier's rows class by class. A resample that cannot be split into folds is drawn again.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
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
    folds = model.cv if isinstance(model.cv, Integral) else 5
    # A quick search has one path, and left to itself gates it, which suits a dense model badly.
    search = {"effort": "quick", "sparse": model.best_params_["sparse"], "cv": folds}
    running = {"n_jobs": 1, "verbose": 0, "device": _usable(model.device)}
    blank = type(model)(**model.get_params() | ENCODED | search | running)

    seed, refits = seed_from(random_state), []
    with one_thread(), parallel_pool(n_jobs) as parallel:
        shared, batch = sent_once(data), REFITS_A_WORKER * effective_n_jobs(n_jobs)
        for start in range(0, n_resamples, batch):
            numbers = range(start, min(start + batch, n_resamples))
            refits += parallel(delayed(_refit)(blank, shared, (seed, k)) for k in numbers)
            _progress.report(len(refits) / n_resamples)
    return _summary(model, refits, coverage)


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
    y = checked_targets(model, y, len(values))
    rows = CheckedRows(values, y, checked_weights(weights, len(y)), row_index(X, len(y)))
    if is_classifier(model):
        used = rows.weights > 0
        class_numbers(model, y[used], int(used.sum()))  # refuses unknown labels
    return rows.encoded(encoder, y, groups, gradients)


def _refit(blank: Any, shared: Any, seed: tuple[int, int]) -> tuple[int, ActiveSubspace, Array]:
    """One resample's rank, its subspace, and the scales that the subspace is on."""
    data, rng = received(shared), np.random.default_rng(seed)
    for _ in range(REDRAWS):
        with suppress(ValueError):
            return _fit_resample(blank, data, rng)
    return _fit_resample(blank, data, rng)


def _fit_resample(
    blank: Any, data: TrainingSet, rng: np.random.Generator
) -> tuple[int, ActiveSubspace, Array]:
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
    return model.rank_, model.subspace_, model.scale_


def _resampled(data: TrainingSet, by_class: bool, rng: np.random.Generator) -> Array:
    used = np.flatnonzero(data.weights)
    if data.groups is None:
        strata = [used[data.Y[used] == c] for c in np.unique(data.Y[used])] if by_class else [used]
        return np.concatenate([rng.choice(rows, len(rows)) for rows in strata])
    groups = np.unique(data.groups[used], return_inverse=True)[1]
    count = int(groups.max()) + 1
    return used.repeat(np.bincount(rng.integers(count, size=count), minlength=count)[groups])


def _summary(
    model: MultiIndexModel, refits: list[tuple[int, ActiveSubspace, Array]], coverage: float
) -> Bootstrap:
    rank, own = model.rank_, model.loadings_.T
    sigmas = np.zeros((len(refits), len(model.subspace_.singular_values)))
    loadings, angles = np.zeros((len(refits), *own.T.shape)), np.zeros(len(refits))
    for k, (_, subspace, scale) in enumerate(refits):
        basis = subspace.basis * (model.scale_ / scale)[:, None]
        values = np.linalg.svd(basis * subspace.singular_values, compute_uv=False)
        sigmas[k, : len(values)] = values[: sigmas.shape[1]]
        if rank:
            # A refit of a lower rank lends the next directions of its spectrum.
            found = np.linalg.qr(basis[:, :rank])[0]
            angles[k] = principal_angles(own, found)[-1]
            loadings[k] = (found @ orthogonal_procrustes(found, own)[0]).T

    def ends(values: Array) -> tuple[Array, Array]:
        lower, upper = (np.quantile(values, (1 + side * coverage) / 2, axis=0) for side in (-1, 1))
        return lower, upper

    return Bootstrap(
        angle=float(np.sort(angles)[math.ceil(coverage * len(angles)) - 1]),
        singular_values=ends(sigmas),
        loadings=ends(loadings),
        rank_counts=np.bincount([refit[0] for refit in refits], minlength=rank + 1),
    )
