"""The usual questions about outputs over a space or a table of samples, asked together."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fewdim import _progress
from fewdim._model.finding import DataWarning
from fewdim._questions.answers import COLUMNS, complement, regressor_of, warn
from fewdim._questions.propagation import Propagation, propagate, what_is_included
from fewdim._questions.reliability import reliability
from fewdim._questions.sensitivity import NoIndices, Sensitivity, sensitivity
from fewdim._space.space import Space, domain_of

QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)
SIDES = ("under", "over")


@dataclass(frozen=True)
class Analysis:
    output: str
    spread: Propagation
    quantiles: pd.DataFrame
    #: The chance of breaking each limit, by its side and its value.
    chances: pd.DataFrame
    #: The Sobol indices for independent inputs, and the Shapley effects for dependent ones. There
    #: is neither for a table of samples, or if the prediction is constant.
    indices: Sensitivity | None
    shapley: pd.DataFrame | None
    #: What the mean, the quantiles and the chances describe, as a sentence.
    includes: str

    @classmethod
    def of(
        cls,
        model: Any,
        space: Space | pd.DataFrame,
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
        quantiles, indices, shapley = spread.quantile(QUANTILES), None, None
        _progress.report(2 / 3)
        if isinstance(space, Space):
            try:
                with _without_repeated_warnings():
                    found = sensitivity(model, space, output=at, random_state=seed)
                if domain_of(space).dependent:
                    shapley = found.shapley
                else:
                    indices = found
            except NoIndices as reason:
                warn(str(reason))
        _progress.report(1)
        includes = what_is_included(regressor_of(model), noise, at)
        name = spread.samples.columns[-1]
        return cls(name, spread, quantiles, chances, indices, shapley, includes)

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
            "shapley": None if self.shapley is None else _records(self.shapley),
        }


@dataclass(frozen=True)
class AllLimits:
    """The chance of meeting them all, and that of breaking each."""

    reliability: pd.Series
    #: By the output, the side and the value. The one that is broken most often is the first.
    broken: pd.DataFrame

    @classmethod
    def of(
        cls,
        model: Any,
        space: Space | pd.DataFrame,
        limits: Mapping[int, Any],
        analyses: Sequence[Analysis],
        seed: int,
        noise: bool,
    ) -> Self | None:
        """From the analyses of the outputs at these places. None if none has a limit."""
        if not (limited := [found for found in analyses if len(found.chances)]):
            return None
        names = [found.output for found in limited]
        broken = pd.concat([found.chances for found in limited], keys=names, names=["output"])
        if len(broken) == 1:
            chance = pd.Series(complement(broken.to_numpy()[0]), COLUMNS)
        else:
            with _without_repeated_warnings():
                chance = reliability(model, space, limits, noise, seed)
        return cls(chance, broken.sort_values(["estimate", "upper"], ascending=False))

    @property
    def costliest(self) -> tuple[str, str, float] | None:
        """The limit that is broken most often, if any is broken at all."""
        return self.broken.index[0] if self.broken["estimate"].iloc[0] > 0 else None

    def as_object(self) -> dict[str, Any]:
        """As JSON takes it."""
        costliest = self.costliest and _records(self.broken)[0]
        return _plain(self.reliability) | {"costliest": costliest}


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """`propagate` has given those about the space, and about the cases beyond each limit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model (extrapolates|has no)", DataWarning)
        yield


def chance_of(spread: Propagation, side: str, limits: Any) -> pd.DataFrame:
    """That of a value strictly on one side of each limit."""
    if side == "over":
        return spread.exceedance(limits)
    reached = spread.exceedance(np.nextafter(limits, -np.inf))
    return pd.DataFrame(complement(reached.to_numpy()), limits, COLUMNS)


def _plain(row: pd.Series) -> dict[str, Any]:
    """JSON has no infinity, which a logged output or the range of a quantile can reach."""
    return {key: x if isinstance(x, str) or np.isfinite(x) else None for key, x in row.items()}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [_plain(row) for _, row in frame.reset_index().iterrows()]
