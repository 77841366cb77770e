"""What every solver returns."""

from dataclasses import dataclass
from math import nan
from typing import Literal, TypeAlias

from fewdim._solvers.layers import Layers

#: "converged": the last steps gained less than the tolerance.
#: "stalled": no step lowered the objective, as happens at a kink or at the limit of round-off.
#: "out of steps": the solver took every step that it was allowed, as Adam always does.
StopReason: TypeAlias = Literal["converged", "stalled", "out of steps"]


@dataclass(frozen=True)
class SolverResult:
    """Trained layers, and why the solver stopped."""

    layers: Layers
    reason: StopReason
    #: The final objective. It is NaN from Adam, which never evaluates it on the whole sample.
    objective: float = nan
