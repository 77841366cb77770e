"""Check the estimator's arguments that steer the search."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fewdim._fit.config import EFFORTS
from fewdim._fit.options import Options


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
