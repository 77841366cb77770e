"""The usual questions about one output over a space, asked together."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim import _progress
from fewdim._model.finding import DataWarning
from fewdim._questions.answers import COLUMNS, regressor_of, warn
from fewdim._questions.propagation import Propagation, propagate, what_is_included
from fewdim._questions.sensitivity import NoIndices, Sensitivity, sensitivity
from fewdim._space.space import Space

QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)
SIDES = ("under", "over")


@dataclass(frozen=True)
class Analysis:
    output: str
    spread: Propagation
    quantiles: pd.DataFrame
    #: The chance of breaking each limit, by its side and its value.
    chances: pd.DataFrame
    #: None if the space has constraints, or the prediction is constant.
    indices: Sensitivity | None
    #: What the mean, the quantiles and the chances describe, as a sentence.
    includes: str

    @classmethod
    def of(
        cls,
        model: Any,
        space: Space,
        at: int,
        limits: tuple[float | None, ...],
        seed: int,
        noise: bool = True,
    ) -> Self:
        """For the output at this place, with its lower and upper limit."""
        spread = propagate(model, space, output=at, noise=noise, random_state=seed)
        _progress.report(1 / 3)
        sides = [(side, x) for side, x in zip(SIDES, limits, strict=True) if x is not None]
        chances = pd.DataFrame(
            [chance_of(spread, side, np.array([x])).iloc[0] for side, x in sides], columns=COLUMNS
        ).set_axis(pd.MultiIndex.from_tuples(sides, names=["side", "limit"]))
        quantiles, indices = spread.quantile(QUANTILES), None
        _progress.report(2 / 3)
        try:
            with warnings.catch_warnings():
                # It would repeat the warnings that `propagate` gave about the space.
                warnings.filterwarnings("ignore", "The model (extrapolates|has no)", DataWarning)
                indices = sensitivity(model, space, output=at, random_state=seed)
        except NoIndices as reason:
            warn(str(reason))
        _progress.report(1)
        includes = what_is_included(regressor_of(model), noise, at)
        return cls(spread.samples.columns[-1], spread, quantiles, chances, indices, includes)

    def as_object(self) -> dict[str, Any]:
        """As JSON takes it."""
        kinds = ("first", "total", "pairs")
        return {
            "name": self.output,
            "includes": self.includes,
            "mean": _plain(self.spread.mean),
            "std": _plain(self.spread.std),
            "quantiles": _records(self.quantiles),
            "limits": _records(self.chances),
            **{k: self.indices and _records(getattr(self.indices, k)) for k in kinds},
        }


def chance_of(spread: Propagation, side: str, limits: Any) -> pd.DataFrame:
    """That of a value strictly on one side of each limit."""
    if side == "over":
        return spread.exceedance(limits)
    reached = spread.exceedance(np.nextafter(limits, -np.inf))
    return pd.DataFrame(1 - reached.to_numpy()[:, [0, 2, 1]], limits, COLUMNS)


def _plain(row: pd.Series) -> dict[str, Any]:
    """JSON has no infinity, which a logged output can reach far from the runs."""
    return {key: x if isinstance(x, str) or np.isfinite(x) else None for key, x in row.items()}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [_plain(row) for _, row in frame.reset_index().iterrows()]
