"""The arguments that both estimators take."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from fewdim._fit.config import EFFORTS, Options
from fewdim._math.arrays import Array

Auto = Literal["auto"]
LossName = Literal["squared_error", "huber", "poisson"]
#: Some of a table's columns: their names, their indices, or a mask.
Columns = Sequence[str] | Sequence[int] | Array


class Parameters(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The arguments of both estimators.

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
    log_features : "auto", names, indices, a mask or None, default="auto"
        The inputs to fit on a logarithmic scale. "auto" takes those that clearly lower the
        held-out error, and ``logarithms_`` names them. Under half its least training value, such a
        logarithm goes on as its tangent, so zero and negative values are predicted too. An input
        that you name must be positive. In a list, "auto" leaves the other inputs to the fit,
        unless a column has that name. None takes no logarithm.
    log_target : "auto", bool, names, indices or a mask, default="auto"
        Whether to fit ``log(y)``, or for which of several outputs. "auto" chooses among positive
        outputs, by held-out error in y's units. Predictions come back in y's units, and the
        held-out scores are those of the logarithm. For a classifier it is always False.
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
        log_features: Auto | Columns | None = "auto",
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
        config=EFFORTS[params["effort"]],
    )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
