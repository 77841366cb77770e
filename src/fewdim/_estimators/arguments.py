"""Check an estimator's arguments, and what `fit` is given besides X and y."""

from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array
from fewdim._selection.options import EFFORTS, Options


def checked_options(params: dict[str, Any], n_inputs: int) -> Options:
    """The search's options from an estimator's parameters, or a ValueError naming the bad one."""

    def refuse(name: str, wanted: str) -> ValueError:
        return ValueError(f"{name} must be {wanted}, but is {params[name]!r}.")

    def auto(name: str) -> bool:
        return isinstance(params[name], str) and params[name] == "auto"

    def whole(name: str, least: int) -> int | None:
        if auto(name):
            return None
        if not _is(params[name], Integral) or params[name] < least:
            raise refuse(name, f'"auto" or a whole number from {least}')
        return int(params[name])

    def real(name: str, zero_allowed: bool) -> float | None:
        if auto(name):
            return None
        value = params[name]
        if not _is(value, Real) or not 0 <= value < np.inf or not (value or zero_allowed):
            raise refuse(name, f'"auto" or a number {"from" if zero_allowed else "above"} 0')
        return float(value)

    if not isinstance(params["standardize"], bool | np.bool_):
        raise refuse("standardize", "True or False")
    if not auto("sparse") and not isinstance(params["sparse"], bool | np.bool_):
        raise refuse("sparse", '"auto", True or False')
    if not isinstance(params["effort"], str) or params["effort"] not in EFFORTS:
        raise refuse("effort", '"quick", "normal" or "thorough"')
    if not isinstance(params["device"], str) or params["device"] not in ("cpu", "cuda"):
        raise refuse("device", '"cpu" or "cuda"')
    if params["n_jobs"] is not None and not (_is(params["n_jobs"], Integral) and params["n_jobs"]):
        raise refuse("n_jobs", "None or a whole number other than 0")
    if not isinstance(params["verbose"], Integral | np.bool_):
        raise refuse("verbose", "a whole number")
    cv = params["cv"]
    splits = not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__"))
    if not splits and not (_is(cv, Integral) and cv >= 2):
        raise refuse("cv", "a number of folds from 2, a splitter or a list of splits")
    rank = whole("rank", 0)
    if rank is not None and rank > n_inputs:
        raise refuse("rank", f"at most the number of inputs (n_features = {n_inputs})")
    return Options(
        rank=rank,
        depth=whole("depth", 2),
        alpha=real("alpha", zero_allowed=False),
        width=whole("width", 1),
        smoothness=real("smoothness", zero_allowed=True),
        sparse=None if auto("sparse") else bool(params["sparse"]),
        effort=EFFORTS[params["effort"]],
    )


def checked_weights(sample_weight: ArrayLike | None, n: int) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.ndim and weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), but has shape {weights.shape}.")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (weights < 0).any():
        raise ValueError("sample_weight contains a negative weight.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    # Only ratios matter. A power of two keeps them exact, and keeps the sum from overflowing.
    return np.broadcast_to(np.ldexp(weights, -np.frexp(weights.max())[1]), (n,))


def checked_splits(splits: Iterable[Any], n: int) -> Iterator[tuple[Array, Array]]:
    """Each split's training and held-out rows, which it may give by number or as a mask."""
    numbers = np.arange(n)
    for place, split in enumerate(splits):
        try:
            train, test = (numbers[side if hasattr(side, "shape") else [*side]] for side in split)
            if train.ndim != 1 or test.ndim != 1:
                raise ValueError("a side is not a list of rows")
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {place} in cv must be a pair, of training and held-out rows among the "
                f"{n:,} of X: {error}."
            ) from None
        yield train, test


def numbered_groups(groups: ArrayLike | None, n: int) -> Array | None:
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n,):
        raise ValueError(f"groups must have shape ({n},), but has shape {labels.shape}.")
    # NaN is not equal to itself, and pandas' NA is neither equal nor unequal.
    if any(label is None or str(label == label) != "True" for label in set(labels.tolist())):
        raise ValueError("groups contains a missing value.")
    return np.asarray(
        np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
    )


def checked_gradients(gradients: Any, y_shape: tuple[int, ...], d: int, names: Any) -> Array:
    """The gradients with shape (n, outputs, d). A data frame's columns are matched by name."""
    if names is not None and hasattr(gradients, "columns"):
        if missing := [name for name in names if name not in list(gradients.columns)]:
            raise ValueError(f"gradients lacks a column for each of the inputs {missing}.")
        gradients = gradients[list(names)]
    G = np.asarray(gradients, dtype=np.float64)
    n, outputs = y_shape[0], int(np.prod(y_shape[1:]))
    if G.shape != (n, outputs, d) and (G.shape != (n, d) or outputs > 1):
        raise ValueError(
            f"gradients must have shape {(*y_shape, d)}, a row of dy/dx for each row of X, but has "
            f"shape {G.shape}."
        )
    if np.isinf(G).any():
        raise ValueError("gradients contains infinity. Mark a gradient that is missing with NaN.")
    if np.isnan(G).all():
        raise ValueError("gradients contains only NaN.")
    return G.reshape(n, outputs, d)


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def extras_given(weights: Array, groups: object, gradients: object) -> tuple[str, ...]:
    """The names of what a fit has besides X and y. Equal weights count as none."""
    has = {
        "weights": np.ptp(weights) > 0,
        "groups": groups is not None,
        "gradients": gradients is not None,
    }
    return tuple(name for name in has if has[name])
